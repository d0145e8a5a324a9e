"""Where edited texts are measured, within each stage's share of the calls."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from llm_explainer.auditing.answers import Answers
from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.toggling import MinimalPair
from llm_explainer.core.classifier import Floats, probability
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import Progress, prefixed

Item = TypeVar("Item")
_AGAINST = 1.5  # a push away from a label names a rule only if it is so much larger than any push towards one


class OutOfCalls(Exception):
    """A stage of the search has used its share."""


@dataclass(frozen=True)
class Evidence:
    """What a condition's minimal pairs did. `changes` has a row for each pair, and a column for each watched label."""

    condition: Condition
    share: float  # of the documents that have it
    documents: Sequence[Passage]
    pairs: Sequence[MinimalPair]
    changes: Floats
    control_changes: Floats | None = None
    wanted_label: int | None = None

    @cached_property
    def label(self) -> int:
        if self.wanted_label is not None or not self.pairs:
            return self.wanted_label or 0
        return leading_label(self.changes.mean(axis=0))

    @property
    def effects(self) -> Floats:
        return self.changes[:, self.label]

    @property
    def controls(self) -> Floats:
        return 0 * self.effects if self.control_changes is None else self.control_changes[:, self.label]

    @property
    def effect(self) -> float:
        return float(self.effects.mean()) if self.pairs else 0.0

    @property
    def strength(self) -> float:
        """The root mean square of the effect over all documents, in most of which it may be 0."""
        return abs(self.effect) * math.sqrt(self.share)


def leading_label(change: Floats) -> int:
    return int(np.maximum(change, -change / _AGAINST).argmax())


class Lab:
    """It watches one label of a binary classifier, the user's target, or else every label."""

    def __init__(self, answers: Answers, probe: Probe, target: int | None, progress: Progress) -> None:
        info = probe.example.classifier
        watched = range(len(info.labels)) if target is None else [target]
        self.answers, self.info = answers, info
        self.labels = [info.labels[label] for label in watched]
        self._probes = [replace(probe, target=label) for label in watched]
        self._progress = self._stage_progress = progress
        self._last_call = math.inf

    @contextmanager
    def stage(self, title: str, calls: float = math.inf) -> Iterator[None]:
        """Work that would take more than so many new calls ends early, with what it has."""
        self._progress(title)
        self._stage_progress, self._last_call = prefixed(self._progress, title), self.answers.calls + calls
        try:
            with suppress(OutOfCalls):
                yield
        finally:
            self._last_call = math.inf

    def gather(self, title: str, calls: float, work: Iterable[Item]) -> list[Item]:
        """What lazy `work` yields within a stage."""
        found = []
        with self.stage(title, calls):
            for item in work:
                found.append(item)
        return found

    @property
    def calls_left(self) -> float:
        return self._last_call - self.answers.calls

    def logits(self, texts: Sequence[str]) -> Floats:
        if len(texts) > self.calls_left and self.answers.unknown(texts) > self.calls_left:
            raise OutOfCalls
        return self.answers.logits(texts, self._stage_progress)

    def scores(self, texts: Sequence[str]) -> Floats:
        """The log-odds of each watched label. They are NaN for a text on which the classifier fails."""
        logits = self.logits(texts)
        with np.errstate(invalid="ignore"):
            return np.stack([probe.log_odds(logits) for probe in self._probes], axis=1)

    def changes(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """Each first text's scores less the second's."""
        scores = self.scores([text for pair in pairs for text in pair])
        return scores[::2] - scores[1::2]

    def decisions(self, texts: Sequence[str], label: int = 0) -> list[str | None]:
        """For a multi-label classifier, they are about the watched `label`."""
        return [None if np.isnan(row).any() else self._probes[label].decision(row) for row in self.logits(texts)]

    def confidences(self, texts: Sequence[str]) -> Floats:
        """The probability of each text's decision."""
        logits, first = np.nan_to_num(self.logits(texts)), self._probes[0]
        if self.info.activation == "sigmoid":
            return np.where(first.chooses(logits), chance := first.probability(logits), 1 - chance)
        if not self.info.has_rivals:
            return first.probability(logits)
        chances = [probability(self.info, logits, label) for label in range(len(self.info.labels))]
        return np.array(chances)[[self.info.labels.index(first.decision(row)) for row in logits], range(len(logits))]

    def measure(
        self,
        corpus: Corpus,
        conditions: Sequence[Condition],
        count: int,
        *,
        controls: bool = False,
        label: int | None = None,
    ) -> list[Evidence]:
        """A pair on which the classifier fails is left out. With no `label`, the one that moves most is taken."""
        made = [corpus.pairs(condition, count) for condition in conditions]
        self.logits([text for pairs in made for _, pair in pairs for text in (pair if controls else pair[:2])])
        found = []
        for condition, pairs in zip(conditions, made, strict=True):
            changes = self.changes([(pair.on, pair.off) for _, pair in pairs])
            others = self.changes([(pair.control_on, pair.control_off) for _, pair in pairs]) if controls else changes
            kept = np.flatnonzero(~np.isnan(changes + others).any(axis=1))
            documents, answered = ([pairs[n][part] for n in kept] for part in (0, 1))
            share, control_changes = corpus.share(condition), others[kept] if controls else None
            found.append(Evidence(condition, share, documents, answered, changes[kept], control_changes, label))  # type: ignore[arg-type]
        return found
