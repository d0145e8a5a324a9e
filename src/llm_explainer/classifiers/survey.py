"""Finding out what kind of function a classifier is, with as many calls as the budget can spare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llm_explainer.classifiers.estimator import predicts_several_labels
from llm_explainer.core.classifier import ALMOST_ZERO, Floats
from llm_explainer.core.errors import ClassifierError, reraise_if_fatal
from llm_explainer.core.example import Output, TextInput
from llm_explainer.metering.meter import count_calls

Inputs = Sequence[Sequence[str]]  # each is one text, or the two of a pair
Ask = Callable[[Inputs, int], Floats]  # the number is the draw, by which repeats are cached apart

_SUM_TOLERANCE = 0.02  # remote models often round their answers
_LATER_REPEATS = 2
FLOAT_NOISE = 1e-3  # in log-odds; answers this close differ only by their batch


@dataclass(frozen=True)
class Effort:
    """How often a first text is asked about, and a noisy function's every text; what else is tried."""

    repeats: int = 8
    noisy_repeats: int = 16
    parts: int = 4
    least_texts: Sequence[str] = ("", " ", ".", "a", "the")
    asks_estimator: bool = True

    @classmethod
    def within(cls, calls: int) -> "Effort":
        """A sixteenth of the budget, or an eighth for a noisy function. There is always one repeat."""
        spare = max(1, calls // 16)
        parts = min(cls.parts, spare // 2)
        repeats = min(cls.repeats, 1 + spare - parts)
        noisy_repeats = min(cls.noisy_repeats, max(repeats, calls // 8 - parts))
        if calls < 8:
            return cls(repeats, noisy_repeats, parts, least_texts=("", "a"), asks_estimator=False)
        return cls(repeats, noisy_repeats, parts)


# Of any classifier: a pipeline makes two more, before it is called as a function.
MOST_SETUP_CALLS = 2 + Effort.noisy_repeats + Effort.parts + len(Effort.least_texts) + Effort.asks_estimator


class Survey:
    """The first text teaches it what kind of function it has. A later text can only correct that."""

    def __init__(
        self, name: str, estimator: Any, multi_label: bool | None, output: Output | None, effort: Effort
    ) -> None:
        self.output = output  # None until an answer has shown whether it is a label
        self._name, self._estimator, self._declared, self._effort = name, estimator, multi_label, effort
        self._asks_estimator = effort.asks_estimator and multi_label is None and hasattr(estimator, "classes_")
        self.multi_label = bool(multi_label)
        self.is_done = self.underflows = self._is_noisy = False
        self.least_text, self._refused_texts = "", 0

    def within(self, calls: int) -> "Survey":
        """One that starts afresh, so that what it costs and finds depends on the budget alone."""
        return Survey(self._name, self._estimator, self._declared, self.output, Effort.within(calls))

    @property
    def extra_calls(self) -> int:
        """The most that a text takes, first or not, beyond one answer to it and one to the least text."""
        repeats = self._effort.noisy_repeats if self._is_noisy else self._effort.repeats
        return repeats - 1 + self._effort.parts + self._refused_texts + self._asks_estimator

    def study(self, ask: Ask, source: TextInput) -> tuple[Floats, list[Floats]]:
        """The answers to the whole text, and the one to the least text if that was asked about now.

        One row can sum to 1 by chance, or hold a 0 that is only too small for a float. Parts of the text tell.
        """
        answers = self._repeated(ask, source, _LATER_REPEATS if self.is_done else self._effort.repeats)
        if self.output not in (None, "probability"):
            least = [] if self.is_done else self._find_least_text(ask, len(source.segments))
            self.is_done = True
            return answers, least
        seen = list(answers)
        if self._effort.parts and (not self.is_done or (not answers.all() and not self.underflows)):
            seen += _if_answered(ask, _parts(source)[: self._effort.parts])
        seen += (least := [] if self.is_done else self._find_least_text(ask, len(source.segments)))
        self.underflows |= any(((row > 0) & (row < ALMOST_ZERO)).any() for row in seen)
        if self._declared is None and not self.multi_label:
            self.multi_label = not all(map(sums_to_one, seen)) or self._estimator_says_several(source)
        self.is_done = True
        return answers, least

    def noise(
        self, ask: Ask, source: TextInput, answers: Floats, deviations: Callable[[Floats], Floats]
    ) -> tuple[float, ...]:
        self._is_noisy |= bool(np.ptp(answers, axis=0).any() and deviations(answers).max() > FLOAT_NOISE)
        if not self._is_noisy:
            return ()
        return tuple(deviations(self._repeated(ask, source, self._effort.noisy_repeats, answers)).tolist())

    def _repeated(self, ask: Ask, source: TextInput, count: int, earlier: Floats | None = None) -> Floats:
        """In separate calls, since a function may answer equal texts of one call only once."""
        answers = [] if earlier is None else list(earlier)
        answers += [ask([source.segments], draw)[0] for draw in range(len(answers), count)]
        if len({answer.shape for answer in answers}) > 1:
            raise ClassifierError(f"{self._name} changed its number of labels between calls")
        return np.array(answers)

    def _estimator_says_several(self, source: TextInput) -> bool:
        if self.is_done or not self._asks_estimator:
            return False
        count_calls(1)
        return predicts_several_labels(self._estimator, as_given([source.segments]))

    def _find_least_text(self, ask: Ask, segments: int) -> list[Floats]:
        """Its answer, if there is one. Probabilities that are all 0 are a function's way of giving none."""
        for text in self._effort.least_texts:
            answers = _if_answered(ask, [[text] * segments])
            if np.any(answers) or (answers and self.output in ("value", "margin")):
                self.least_text = text
                return answers
            self._refused_texts += 1
        return []


def _if_answered(ask: Ask, inputs: Inputs) -> list[Floats]:
    """The user did not ask about these texts, so a function may refuse them."""
    try:
        return list(ask(inputs, 0))
    except ClassifierError as error:
        reraise_if_fatal(error)
        return []


def sums_to_one(probabilities: Floats) -> bool:
    return bool((np.abs(probabilities.sum(axis=-1) - 1) <= _SUM_TOLERANCE + 1e-5).all())


def as_given(inputs: Inputs) -> list[Any]:
    return [texts[0] if len(texts) == 1 else tuple(texts) for texts in inputs]


def _parts(source: TextInput) -> Inputs:
    """The two halves, the first eighth and the first word."""

    def of(text: str) -> list[str]:
        words = text.split()
        half, eighth = (max(1, len(words) // share) for share in (2, 8))
        return [" ".join(part) for part in (words[:half], words[-half:], words[:eighth], words[:1])]

    return list(dict.fromkeys(zip(*map(of, source.segments), strict=True)))
