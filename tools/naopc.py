"""Edin et al.'s texts, with the classifier's logits under every mask, as a Classifier."""

import gzip
import json

import numpy as np

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.example import ClassifierInfo, Example, Span, TextInput
from llm_explainer.core.probe import Probe

INFO = ClassifierInfo(name="naopc", labels=("negative", "positive"), activation="softmax", mask_token="[MASK]")


class Table(Classifier):
    def __init__(self, logits):
        self._logits = np.array(logits)

    def encode(self, source):
        units = tuple(Span(text=letter, start=n, end=n + 1) for n, letter in enumerate(source.text))
        return Example(classifier=INFO, source=source, units=units, spellings=tuple(source.text))

    def logits(self, example, masks, removal):
        return self._logits[masks @ (1 << np.arange(masks.shape[1]))]


def texts(path):
    """Each line of the file, with a probe of its positive class."""
    with gzip.open(path, "rt") as lines:
        for text in map(json.loads, lines):
            table = Table(text["logits"])
            yield text, Probe(table, table.encode(TextInput(text="x" * text["n_units"])), target=1)
