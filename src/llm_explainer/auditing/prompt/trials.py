"""Asking about the same texts under changed prompts, and judging each change beside those that say nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_explainer.classifiers.prompted.classifier import PromptClassifier
from llm_explainer.classifiers.prompted.file import Prompt
from llm_explainer.core.classifier import Floats, Masks, log_odds
from llm_explainer.core.example import ClassifierInfo, TextInput
from llm_explainer.core.progress import Progress
from llm_explainer.metering.meter import count_calls

_LEAST_CHANGE = {"probability": 0.5, "label": 0.5, "value": 0.25}  # in log-odds, votes, and points of a rating
_BEYOND_OWN, _BEYOND_USUAL = 2, 3  # times the controls' largest change on this text, and their usual one on all
_TEXTS_AT_A_TIME = 64


@dataclass(frozen=True)
class Answers:
    """A row for each text. `odds` has a column for each label, and is NaN where the answer says nothing of them."""

    odds: Floats
    decisions: Sequence[str]
    on_label: Masks

    def of(self, rows: Sequence[int]) -> "Answers":
        return Answers(self.odds[list(rows)], [self.decisions[row] for row in rows], self.on_label[list(rows)])


def ask(
    classifier: PromptClassifier, prompt: Prompt, info: ClassifierInfo, texts: Sequence[TextInput], progress: Progress
) -> Answers:
    """A rating decides by the nearest point of its scale."""
    answers: list[tuple[Floats, bool]] = []
    for start in range(0, len(texts), _TEXTS_AT_A_TIME):
        progress(f"{start:,} of {len(texts):,} texts")
        count_calls(len(some := texts[start : start + _TEXTS_AT_A_TIME]))
        answers += classifier.with_prompt(prompt).answers(some)
    logits, ratings = np.array([row for row, _ in answers]), classifier.file.ratings
    with np.errstate(invalid="ignore"):
        odds = np.column_stack([log_odds(info, logits, label) for label in range(len(info.labels))])
    chosen = np.abs(logits - ratings).argmin(axis=1) if ratings else logits.argmax(axis=1)
    decisions = ["" if np.isnan(row).any() else classifier.file.names[n] for row, n in zip(logits, chosen, strict=True)]
    return Answers(odds, decisions, np.array([on_label for _, on_label in answers]))


@dataclass(frozen=True)
class Change:
    """What a prompt does beside another. `gains` is in each label's favour, and `sizes` in each text's decision."""

    gains: Floats
    sizes: Floats
    flips: Masks
    off_label: int

    @classmethod
    def between(cls, having: Answers, lacking: Answers) -> "Change":
        """An answer that has lost its form tells nothing of the decision."""
        lost = (having.on_label & ~lacking.on_label) | np.isnan(lacking.odds + having.odds).any(axis=1)
        gains = np.where(lost[:, None], 0, having.odds - lacking.odds)
        sizes = np.abs(gains[range(len(gains)), np.nan_to_num(having.odds).argmax(axis=1)])
        return cls(gains, sizes, np.not_equal(having.decisions, lacking.decisions) & ~lost, int(lost.sum()))


class Controls:
    """How much a change must do before it counts, and on how many texts a control itself does so much."""

    def __init__(self, changes: Sequence[Change], info: ClassifierInfo) -> None:
        self._sizes, self._least = np.array([change.sizes for change in changes]), _LEAST_CHANGE[info.output]
        self.size, self._off_label = float(self._sizes.mean()), max(change.off_label for change in changes)
        self.changed = max(int(change.flips.sum()) for change in changes)
        by_chance = [each.sizes > self._bar(np.delete(self._sizes, n, axis=0)) for n, each in enumerate(changes)]
        self._moved = max(int(moved.sum()) for moved in by_chance)
        self._turned = max(int((moved & each.flips).sum()) for moved, each in zip(by_chance, changes, strict=True))

    def moved(self, change: Change) -> Masks:
        return np.asarray(change.sizes > self._bar(self._sizes))

    def moves(self, change: Change) -> bool:
        return _beyond(int(self.moved(change).sum()), self._moved)

    def decides(self, change: Change) -> bool:
        return _beyond(int((self.moved(change) & change.flips).sum()), self._turned)

    def keeps_form(self, change: Change) -> bool:
        return _beyond(change.off_label, self._off_label)

    def _bar(self, sizes: Floats) -> Floats:
        usual = np.sqrt(np.mean(sizes**2))
        return np.asarray(np.maximum(_BEYOND_OWN * sizes.max(axis=0), max(_BEYOND_USUAL * usual, self._least)))


def _beyond(count: int, by_chance: int) -> bool:
    """By two standard deviations, were it a Poisson count."""
    return bool(count > by_chance + 2 * np.sqrt(by_chance))
