"""The texts that the measuring scripts run on."""

import csv
from pathlib import Path

from llm_explainer.core.example import TextInput


def read_texts(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]


def nearest(classifier, texts, tokens, count):
    """The examples closest to a length, among those that the classifier reads whole."""
    examples = [classifier.encode(TextInput(text=text, unit="token")) for text in texts]
    whole = [example for example in examples if not example.unread]
    return sorted(whole, key=lambda example: abs(example.token_count - tokens))[:count]
