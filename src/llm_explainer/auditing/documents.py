"""The user's documents, each classified once, and split into those for proposing rules and those for proving them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from llm_explainer.auditing.answers import key_of
from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.records import digest
from llm_explainer.runs.intake import Document

FEWEST_TO_AUDIT = 30
_MOST_TO_PROPOSE_ON, _MOST_HELD_OUT = 2000, 1000
_AT_ONCE = 2048


class Classified(NamedTuple):
    """`confidence` is the probability of the `decision`."""

    id: str
    text: str  # a pair is joined, as in a Passage
    truth: str | None
    decision: str
    confidence: float


@dataclass(frozen=True)
class Documents:
    """`classified` are in a random order, which depends on the seed and the texts alone."""

    classified: Sequence[Classified]
    outcomes: tuple[str, ...]  # what a decision can be
    failures: dict[str, str]
    notes: tuple[str, ...]

    def distinct_texts(self, most: int) -> list[Passage]:
        return [Passage(text) for text in list(dict.fromkeys(each.text for each in self.classified))[:most]]

    def split(self, seed: int) -> tuple[Corpus, Corpus]:
        """The documents to propose on, and the held-out ones."""
        texts = self.distinct_texts(_MOST_TO_PROPOSE_ON + _MOST_HELD_OUT)
        check_enough(len(texts))
        held_out = min(len(texts) // 2, max(100, len(texts) // 3))
        return Corpus(texts[held_out:], seed, prefers_short=True), Corpus(texts[:held_out], seed)


def check_enough(count: int) -> None:
    if count < FEWEST_TO_AUDIT:
        raise InputError(
            f"an audit needs at least {FEWEST_TO_AUDIT} different texts, since it proves its rules on texts that it "
            f"has set aside, and there are {count}; to explain each of a few texts, use run"
        )


def in_random_order(documents: Iterable[Document], seed: int) -> list[Document]:
    return sorted(documents, key=lambda document: (digest(seed, document.text, document.pair), document.id))


def joined(document: Document) -> str:
    return str(Passage.of(document.text, document.pair))


def classify(lab: Lab, documents: Sequence[Document]) -> Documents:
    info, target = lab.info, lab.labels[0] if len(lab.labels) == 1 else None
    outcomes = info.labels if info.has_rivals else (f"not {target}", target) if target else ()
    outcomes = () if info.output == "value" else outcomes
    classified, failures = [], {}
    for start in range(0, len(documents), _AT_ONCE):
        some = documents[start : start + _AT_ONCE]
        texts = list(map(joined, some))
        with lab.stage(f"classifying {len(documents):,} documents"):
            decisions, confidences = lab.decisions(texts), lab.confidences(texts)
        for document, text, decision, confidence in zip(some, texts, decisions, confidences, strict=True):
            if decision is None:
                failures[document.id] = lab.answers.failures[key_of(text)]
            else:
                truth = document.label if document.label in outcomes else None
                classified.append(Classified(document.id, text, truth, decision, float(confidence)))
    if len(failures) > len(documents) / 2:
        raise ClassifierError(f"the classifier fails on most of the documents: {next(iter(failures.values()))}")
    has_labels = any(document.label for document in documents)
    notes = []
    if has_labels and not outcomes and info.output != "value":
        notes.append("The errors of a multi-label classifier are counted for one label: give --target.")
    if info.gives_probabilities and sum(each.confidence == 1 for each in classified) > len(classified) / 2:
        notes.append("Most answers are exactly 0 or 1, so the size of an effect means little. Go by the decisions.")
    return Documents(classified, outcomes, failures, tuple(notes))


def mean_words(documents: Sequence[Document]) -> float:
    return float(np.mean([Passage(joined(document)).length("words") for document in documents[:500]]))
