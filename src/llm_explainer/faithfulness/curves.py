"""The classifier's answer as units are removed one after another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.example import Removal
from llm_explainer.core.probe import Probe

EXACT_UP_TO = 64
GRID_STEPS = 20
GRID_POWER = 2.5

Indices = NDArray[np.intp]


def grid(size: int) -> Indices:
    """GRID_STEPS counts from 1 to `size`, closest together at the start, where methods differ most."""
    spare = np.round((size - GRID_STEPS) * np.linspace(0, 1, GRID_STEPS) ** GRID_POWER)
    return np.arange(1, GRID_STEPS + 1) + spare.astype(np.intp)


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
    """Removes units in `order`, and measures after each count in `steps` (which ends with all of them)."""

    probe: Probe
    removal: Removal
    order: Indices
    steps: Indices

    def falls(self) -> Floats:
        """The fall in the target's probability after 1, 2, ... n removals, interpolated between steps."""
        measured = self.probe.probability(self.probe.original()) - self.probe.probability(self._at(self.steps))
        return np.asarray(np.interp(np.arange(1, len(self.order) + 1), self.steps, measured))

    def flip(self) -> int | None:
        """The removals that change the decision: the first such step, narrowed by halving."""
        flipped = np.flatnonzero(self._flipped(self.steps))
        if not flipped.size:
            return None
        low, high = (int(self.steps[flipped[0] - 1]) if flipped[0] else 0), int(self.steps[flipped[0]])
        return bisect(low, high, lambda count: self._flipped(np.array([count]))[0])

    def decision_near(self, share: float) -> str:
        """At the measured step that is nearest to this share of the units."""
        step = np.abs(self.steps - share * len(self.order)).argmin()
        return self.probe.decision(self._at(self.steps[[step]])[0])

    def _flipped(self, counts: Indices) -> Masks:
        return np.not_equal(self.probe.chooses(self._at(counts)), self.probe.chooses(self.probe.original()))

    def _at(self, counts: Indices) -> Floats:
        return self.probe.logits(np.argsort(self.order) < counts[:, None], self.removal)
