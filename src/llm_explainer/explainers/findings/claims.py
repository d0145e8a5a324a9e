"""Testing claims about phrases on the classifier."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.findings import Claim, Direction
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.span_index import SpanIndex, UnitSet

LEAST_EFFECT = 0.25  # in log-odds: the odds must change by more than a quarter
_LONGEST_PHRASE = 4
_JOINS_FROM = 0.4  # of the score of a phrase's strongest word
_STEM = 6
_COMMON = {"about", "after", "also", "been", "each", "from", "have", "into", "least", "more", "must", "only", "other"}
_COMMON |= {"should", "some", "such", "than", "that", "their", "there", "they", "this", "were", "when", "which", "with"}


@dataclass(frozen=True)
class Hypothesis:
    units: UnitSet
    direction: Direction
    concept: str | None = None
    criterion: int | None = None


def holds(direction: Direction, effect: float) -> bool:
    return (effect if direction == "supports" else -effect) >= LEAST_EFFECT


def tested(probe: Probe, span_index: SpanIndex, hypotheses: Sequence[Hypothesis]) -> list[Claim | None]:
    """A claim needs an effect in its direction, which must not be reversed when the text is removed another way."""
    masks, original = probe.masks([hypothesis.units for hypothesis in hypotheses]), probe.log_odds(probe.original())
    answers = [probe.logits(masks, removal) for removal in probe.example.classifier.removals]
    effects = np.column_stack([original - probe.log_odds(logits) for logits in answers])
    return [
        Claim(
            spans=span_index.spans(hypothesis.units),
            direction=hypothesis.direction,
            effect=found[0],
            probability=float(probe.probability(logits)),
            concept=hypothesis.concept,
            criterion=hypothesis.criterion,
        )
        if holds(hypothesis.direction, found[0]) and found[0] * found[-1] > 0
        else None
        for hypothesis, found, logits in zip(hypotheses, effects, answers[0], strict=True)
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
        units.update(*(span_index.find(span.text) for span in span_index.spans(units)))
        left[[group[0] in units for group in groups]] = 0
        yield Hypothesis(tuple(sorted(units)), direction)


def split_criteria(criteria: str | None) -> list[str]:
    """One a line, without bullets and numbers. A line that ends in a colon is a heading."""
    lines = (re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line).strip() for line in (criteria or "").splitlines())
    return [line for line in lines if line and not line.endswith(":")]


def criteria_naming(phrase: str, criteria: Sequence[str]) -> list[int]:
    """The numbers of those that share the stem of a word with the phrase."""
    wanted = _stems(phrase)
    return [number for number, criterion in enumerate(criteria, 1) if wanted & _stems(criterion)]


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"[^\W\d_]{4,}", text.casefold())) - _COMMON
    return {re.sub(r"(?<=....)(?:ing|ed|s)$", "", word)[:_STEM] for word in words}
