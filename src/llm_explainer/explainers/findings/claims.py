"""Testing claims about phrases on the classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.findings import Claim, Direction
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.decision import NOISE_MARGIN
from llm_explainer.explainers.findings.span_index import SpanIndex, UnitSet
from llm_explainer.explainers.findings.typed import Typed

LEAST_EFFECT = 0.25  # in log-odds: the odds must change by more than a quarter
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
    return _along(direction, effect) >= LEAST_EFFECT and beyond_noise(probe, _along(direction, effect))


def _along(direction: Direction, effect: float) -> float:
    return effect if direction == "supports" else -effect


def tested(probe: Probe, span_index: SpanIndex, hypotheses: Sequence[Hypothesis]) -> list[Claim | None]:
    """A claim needs an effect in its direction on the edited text. A second answer must agree in sign: that under
    deletion if the first was under masks, and otherwise a repeat."""
    masks, original = probe.masks([hypothesis.units for hypothesis in hypotheses]), probe.log_odds(probe.original())
    typed, removals = Typed.of(probe), probe.example.classifier.removals
    answers, second_answers = typed.probe.logits(masks), probe.logits(masks, removals[-1])
    effects, second_effects = (original - probe.log_odds(logits) for logits in (answers, second_answers))
    return [
        Claim(
            spans=span_index.spans(hypothesis.units),
            direction=hypothesis.direction,
            effect=effects[n],
            probability=float(probe.probability(answers[n])),
            concept=hypothesis.concept,
            criterion=hypothesis.criterion,
            **typed.texts(masks[n], removals[0]),
        )
        if holds(probe, hypothesis.direction, effects[n])
        and beyond_noise(probe, _along(hypothesis.direction, second_effects[n]))
        else None
        for n, hypothesis in enumerate(hypotheses)
    ]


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
