"""Checking that our way of running a model gives the answer of the library that it came from."""

import numpy as np

from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.passes import agree
from llm_explainer.core.classifier import Floats, probability
from llm_explainer.core.example import TextInput

SAMPLE = "A small trial found that it was NOT bad, in 2 of 3 cases!"


def answers_as(classifier: HuggingFaceClassifier, source: TextInput, expected: Floats) -> bool:
    """`expected` has a probability or a value for each label."""
    info, network = classifier.info, classifier.network
    # A lower precision was asked for, and its noise is no disagreement.
    usual, network.forward = network.forward, network.plain
    try:
        logits = classifier.predict(source)
    finally:
        network.forward = usual
    ours = np.array([probability(info, logits, label) for label in range(len(info.labels))])
    return ours.shape == expected.shape and (close if info.gives_probabilities else agree)(ours, expected)


def close(ours: Floats, own: Floats) -> bool:
    """The relative test tells 0.0001 from 0.0002, which lie as far apart in log-odds as 0.5 and 0.67."""
    return bool(np.allclose(ours, own, rtol=0, atol=5e-5) and np.allclose(ours, own, rtol=0.01, atol=1e-6))
