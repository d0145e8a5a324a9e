"""How much of the classifier's behaviour some rules predict, on a bank of edits that no proposer has seen.

The bank depends on the documents and the seed alone. The rules' weights are fitted on four fifths of the bank's
documents, and predict the other fifth.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.merging import switches
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.core.classifier import Floats

_FOLDS = 5
_RIDGE = 0.5
_KINDS = ("delete", "insert", "replace") * 3 + ("lower",)


class Bank(NamedTuple):
    pairs: list[tuple[Passage, Passage]]
    changes: Floats
    folds: Floats


def measure_bank(lab: Lab, corpus: Corpus, size: int) -> Bank:
    edits = list(islice(_edits(corpus, corpus.random("bank")), size))
    changes = lab.changes([(edited, text) for _, text, edited in edits])
    kept = np.flatnonzero(~np.isnan(changes).any(axis=1))
    return Bank([(edits[n][2], edits[n][1]) for n in kept], changes[kept], np.array([edits[n][0] for n in kept]))


def explained(bank: Bank, conditions: Sequence[Condition]) -> float | None:
    if not bank.pairs or (total := ((bank.changes - bank.changes.mean(axis=0)) ** 2).sum()) < 1e-6:
        return None
    if not conditions:
        return 0.0
    columns = np.transpose(
        [np.ones(len(bank.pairs)), *(column for each in conditions for column in _columns(each, bank))]
    )
    error = 0.0
    for fold in range(_FOLDS):
        known = bank.folds != fold
        gram = columns[known].T @ columns[known] + _RIDGE * np.eye(columns.shape[1])
        weights = np.linalg.solve(gram, columns[known].T @ bank.changes[known])
        error += ((bank.changes[~known] - columns[~known] @ weights) ** 2).sum()
    return max(0.0, float(1 - error / total))


def _columns(condition: Condition, bank: Bank) -> list[Floats]:
    """Whether an edit switches the rule, and how it changes the number of its words: two may do more than one."""

    def amount(text: Passage) -> float:
        return math.log1p(len(list(condition.occurrences(text)))) if condition.applies_to(text) else 0

    counted = (
        [] if condition.is_length else [np.array([amount(first) - amount(second) for first, second in bank.pairs])]
    )
    return [switches(condition, bank.pairs), *counted]


def _edits(corpus: Corpus, random: Random) -> Iterator[tuple[int, Passage, Passage]]:
    """A stretch of up to half the text is deleted, or one from another document is put in, or both."""
    for number, kind in zip(range(100_000), cycle(_KINDS)):
        text = corpus.texts[place := (number + number // len(corpus.texts)) % len(corpus.texts)]
        start, end = _stretch(text, random)
        if kind == "lower":
            edited = Passage(text.lower())
        else:
            donor = Passage(random.choice(random.choice(corpus.texts).segments))
            edited = text if kind == "insert" else text.without([(start, end)])
            if kind != "delete" and edited.is_readable:
                gap = min(edited.gaps(), key=lambda gap: abs(gap - start))
                edited = edited.inserted(gap, donor[slice(*_stretch(donor, random))])
        if edited != text and edited.is_readable:
            yield place % _FOLDS, text, edited


def _stretch(text: Passage, random: Random) -> tuple[int, int]:
    count = random.randint(1, max(1, len(text.words) // 2))
    first = random.randint(1 - count, len(text.words) - 1)  # it may overhang, so that the ends are edited as often
    return text.words[max(0, first)][0], text.words[min(len(text.words), first + count) - 1][1]
