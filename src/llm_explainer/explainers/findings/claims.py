"""Testing claims about phrases on the classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.findings import Claim, Direction
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.controls import MEASURED_CONTROLS, Controls, runs_of
from llm_explainer.explainers.findings.decision import NOISE_MARGIN
from llm_explainer.explainers.findings.span_index import SpanIndex, UnitSet
from llm_explainer.explainers.findings.typed import Typed
from llm_explainer.explainers.game import plainest_removal

LEAST_EFFECT = 0.25  # in log-odds: the odds must change by more than a quarter
CALLS_PER_CLAIM = 2 + len(MEASURED_CONTROLS)
_BEYOND_CONTROLS = 2  # times the effect of each measured control, in either direction
# A measured effect scatters more than the predicted ones of its controls, so it is discounted before they are compared.
_BEYOND_SCORES = 3
_LONGEST_PHRASE = 4
_JOINS_FROM = 0.4  # of the score of a phrase's strongest word


@dataclass(frozen=True)
class Hypothesis:
    units: UnitSet
    direction: Direction
    concept: str | None = None
    criterion: int | None = None


def beyond_noise(probe: Probe, change: float) -> bool:
    return change > NOISE_MARGIN * probe.noise


def holds(probe: Probe, direction: Direction, effect: float) -> bool:
    return _along(direction, effect) >= LEAST_EFFECT * probe.scale and beyond_noise(probe, _along(direction, effect))


def _along(direction: Direction, effect: float) -> float:
    return effect if direction == "supports" else -effect


class ClaimTester:
    def __init__(self, probe: Probe, typed: Typed, span_index: SpanIndex, scores: Floats) -> None:
        self._probe, self._span_index, self._scores = probe, span_index, scores
        self._typed, self._strings, self._removal = typed, typed.new_probe(), plainest_removal(probe)

    def can_test(self, hypothesis: Hypothesis) -> bool:
        """Always, unless the probe is closed."""
        return bool(self._probe.can_answer(self._probe.masks([hypothesis.units]), self._removal)[0])

    def promising_part(self, hypothesis: Hypothesis) -> Hypothesis | None:
        """Those occurrences of a phrase that the scores single out, if they do. It takes no call."""
        support, runs = self._support(hypothesis), runs_of(hypothesis.units)
        strongest = max(runs, key=lambda run: support[run].sum())
        strong = [run for run in runs if support[run].sum() >= _JOINS_FROM * support[strongest].sum()]
        for part in (tuple(np.concatenate(chosen).tolist()) for chosen in (strong, [strongest]) if chosen):
            if (controls := Controls(part, support)).stands_out(controls.own_prediction):
                return replace(hypothesis, units=part)
        return None

    def test(self, hypothesis: Hypothesis) -> Claim | None:
        """It needs an effect in its direction on the edited text, which stands out from those of its controls."""
        probe, direction, mask = self._probe, hypothesis.direction, self._probe.masks([hypothesis.units])
        logits = self._strings.logits(mask, self._removal)
        effect, controls = float(self._falls(logits)[0]), Controls(hypothesis.units, self._support(hypothesis))
        along = _along(direction, effect)
        strength = max(along / _BEYOND_SCORES, controls.own_prediction)
        if not (holds(probe, direction, effect) and controls.stands_out(strength)):
            return None
        others = probe.masks(controls.to_measure())
        for fall in self._falls(probe.logits(others[probe.can_answer(others, self._removal)], self._removal)):
            if along - _along(direction, fall) < LEAST_EFFECT * probe.scale or along < _BEYOND_CONTROLS * abs(fall):
                return None
        self._typed.look_for_noise(self._strings, mask[0], self._removal)
        return Claim(
            spans=self._span_index.spans(hypothesis.units),
            direction=direction,
            effect=effect,
            probability=float(probe.probability(logits[0])),
            concept=hypothesis.concept,
            criterion=hypothesis.criterion,
            removal=self._removal,
            **self._typed.texts(mask[0], self._removal),
        )

    def _support(self, hypothesis: Hypothesis) -> Floats:
        return self._scores if hypothesis.direction == "supports" else -self._scores

    def _falls(self, logits: Floats) -> Floats:
        return self._probe.log_odds(self._probe.original()) - self._probe.log_odds(logits)


def strongest_phrases(span_index: SpanIndex, scores: Floats, direction: Direction) -> Iterator[Hypothesis]:
    """The strongest word with its strong neighbours, at every place where that phrase occurs; then the next."""
    groups, example = span_index.groups, span_index.example
    left = np.array([scores[list(group)].sum() for group in groups]) * (1 if direction == "supports" else -1)
    longest = 1 if example.source.unit == "sentence" else _LONGEST_PHRASE
    while left.max() > 0:
        first = last = peak = int(left.argmax())
        while last - first + 1 < longest:
            neighbours = [n for n in (first - 1, last + 1) if 0 <= n < len(groups)]
            best = max(neighbours, key=left.__getitem__, default=None)
            if best is None or left[best] < _JOINS_FROM * left[peak]:
                break
            first, last = min(first, best), max(last, best)
        units = set(range(groups[first][0], groups[last][-1] + 1))
        units.update(*(span_index.find(span.text, parts_too=False) for span in span_index.spans(units)))
        left[[group[0] in units for group in groups]] = 0
        yield Hypothesis(tuple(sorted(units)), direction)
