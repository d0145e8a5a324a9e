"""Compares the fast path with the plain one on real checkpoints, at their longest input, and watches memory.

A checkpoint without a classification head is given a seeded random one.
"""

import argparse
import resource

import numpy as np
import torch
from provenance import fill_in, save_baseline, table
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from llm_explainer import load_classifier
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe

SENTENCE = "Patients were randomly assigned to the drug or to placebo, and few of them felt worse. "


def peak_megabytes(name, counts):
    classifier = load_classifier(name)
    example = classifier.encode(TextInput(text=SENTENCE * 2, unit="token"))
    for count in counts:
        Probe(classifier, example).logits(np.random.default_rng(count).random((count, len(example.units))) < 0.5)
        yield count, round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def compare(name):
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    classifier = HuggingFaceClassifier(name, model, AutoTokenizer.from_pretrained(name), None, "fp32")
    network, example = classifier.network, classifier.encode(TextInput(text=SENTENCE * 100, unit="token"))
    masks = np.random.default_rng(0).random((2, len(example.units))) < [[0], [0.3]]
    shortcut, answers = type(network.forward).__name__, []
    for forward in (network.forward, network.plain):
        network.forward = forward
        answers.append([classifier.logits(example, masks, removal) for removal in example.classifier.removals])
    return [name, shortcut, example.token_count, f"{np.abs(np.subtract(*answers)).max():.0e}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="the first must be a trained classifier")
    models = parser.parse_args().models
    memory = dict(peak_megabytes(models[0], [500, 5000]))
    header = ["checkpoint", "shortcut", "tokens", "largest difference in a logit"]
    rows = [compare(name) for name in models]
    record = save_baseline("architectures", {"peak_megabytes": memory, "checkpoints": rows})
    peaks = " and ".join(f"{megabytes} MB after {count:,} masks" for count, megabytes in memory.items())
    fill_in(
        "performance.md", "architectures", f"{table(header, rows)}\n\nWith the first, the peak was {peaks}.", record
    )


if __name__ == "__main__":
    main()
