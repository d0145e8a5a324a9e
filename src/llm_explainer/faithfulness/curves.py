"""The classifier's answer as units are removed one after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, log2

import numpy as np
from numpy.typing import NDArray

from llm_explainer.core.classifier import Floats, Masks, from_log_odds
from llm_explainer.core.example import Removal
from llm_explainer.core.probe import Probe

EARLY_COUNTS = (1, 2, 4)  # a flip among the first removals can be undone before the first step
_ROUNDS = 4  # of adding steps; each is one batch
_UNSEEN_CHANGE = 0.02  # a curve may move between two steps at which it is level
_SIGNED_WEIGHT = 0.3  # of an error in an AOPC, beside one in the whole curve's mean

Indices = NDArray[np.intp]


def steps_at(shares: Sequence[float], size: int) -> Indices:
    """The counts nearest to these shares of the units, between none and all."""
    return np.array(sorted({0, size, *(round(share * size) for share in shares)}))


def most_steps(size: int) -> int:
    """Between none and all, for the two curves of an order together. A halving of the error takes a few more."""
    return round(4 + 1.7 * log2(size))


def bisect(
    low: int,
    high: int,
    holds: Callable[[int], bool],
    calls_left: Callable[[], int] = lambda: 1,
    middle_of: Callable[[int, int], int] = lambda low, high: (low + high) // 2,
) -> int:
    """The least count that halving finds to hold, given that `low` does not and `high` does."""
    while high - low > 1 and calls_left():
        middle = middle_of(low, high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


@dataclass(frozen=True)
class Curve:
    """Removes units by their `ranks`, and measures after each count in `steps`, which run from none to all."""

    probe: Probe
    removal: Removal
    ranks: Indices
    signed: int  # how many of its first units an AOPC averages over
    steps: Indices

    def masks(self, counts: Indices) -> Masks:
        return self.ranks < counts[:, None]

    def falls(self) -> Floats:
        """The fall in the target's probability after 1, 2, ... n removals. Between steps, the log-odds are linear."""
        log_odds = np.interp(np.arange(self.probe.size + 1), self.steps, self.probe.log_odds(self._at(self.steps)))
        probability = from_log_odds(self.probe.example.classifier, log_odds)
        return np.asarray(probability[0] - probability[1:])

    def flip(self) -> int | None:
        """The removals that change the decision: the first early count or step that does, narrowed by halving."""
        chosen, low = self.probe.chooses(self._at(self.steps)), 0
        known = dict(zip(self.steps.tolist(), (chosen != chosen[0]).tolist(), strict=True))

        def flips(count: int) -> bool:
            if count in known:
                return bool(known[count])
            return bool(self.probe.chooses(self._at(np.array([count]))[0]) != chosen[0])

        for count in sorted({*known, *EARLY_COUNTS}):
            if count <= self.probe.size and flips(count):
                return bisect(low, count, flips)
            low = count
        return None

    def estimated_flip(self) -> int | None:
        """With the logits taken as linear between steps, so that it asks the classifier nothing."""
        counts = np.arange(self.probe.size + 1)
        logits = np.column_stack([np.interp(counts, self.steps, column) for column in self._at(self.steps).T])
        chosen = self.probe.chooses(logits)
        return int((chosen != chosen[0]).argmax()) or None

    def decision_near(self, share: float) -> str:
        """At the measured step that is nearest to this share of the units."""
        steps = self.steps[1:]
        return self.probe.decision(self._at(steps[[np.abs(steps - share * self.probe.size).argmin()]])[0])

    def doubts(self) -> list[tuple[float, int]]:
        """For each stretch that is not measured, how far it could move the figures, and its middle."""
        starts, widths = self.steps[:-1], np.diff(self.steps)
        change = np.abs(np.diff(self.probe.probability(self._at(self.steps)))) / self.probe.extent + _UNSEEN_CHANGE
        signed_share = (self.signed - starts).clip(0, widths) / widths
        weight = 1 / self.probe.size + _SIGNED_WEIGHT * signed_share / max(self.signed, 1)
        doubts = zip((change * (widths - 1) * weight).tolist(), (starts + widths // 2).tolist(), strict=True)
        return [(doubt, middle) for doubt, middle in doubts if doubt]

    def _at(self, counts: Indices) -> Floats:
        return self.probe.logits(self.masks(counts), self.removal)


def ask_together(curves: Sequence[Curve], *others: Masks) -> None:
    """Gets the answers for curves of one removal in one batch. The probe keeps them."""
    curves[0].probe.logits(np.vstack([*(curve.masks(curve.steps) for curve in curves), *others]), curves[0].removal)


def refined(curves: Sequence[Curve]) -> list[Curve]:
    """With further steps where the doubt is greatest, up to `most_steps`."""
    curves = list(curves)
    for rounds_left in range(_ROUNDS, 0, -1):
        spare = most_steps(curves[0].probe.size) - sum(len(curve.steps) - 2 for curve in curves)
        # Ties go by the order and not by the end, so that reversing an order exactly negates its gap.
        doubts = sorted(
            (-doubt, middle, int(curve.ranks.argmin()), number)
            for number, curve in enumerate(curves)
            for doubt, middle in curve.doubts()
        )
        for _, middle, _, number in doubts[: ceil(spare / rounds_left)]:
            curves[number] = replace(curves[number], steps=np.sort(np.append(curves[number].steps, middle)))
        ask_together(curves)
    return curves
