"""A probe as a search sees it: from the side of its decision, and with a budget."""

import copy
from typing import Self

import numpy as np

from llm_explainer.core.classifier import Baseline, Floats, Masks
from llm_explainer.core.example import Removal
from llm_explainer.core.probe import Probe


def plainest_removal(probe: Probe) -> Removal:
    """Deletion, which anyone can repeat and which shortens a pass. A closed probe must do with what it has most of."""
    removals = probe.example.classifier.removals[::-1]
    return max(removals, key=lambda removal: len(probe.measured(removal))) if probe.closed else removals[0]


class Game:
    """Positive favours the decision, so both labels of a binary classifier get the same search.

    Its figures are log-odds, or else the output divided by the probe's `scale`.
    """

    def __init__(self, probe: Probe, calls: int, removal: Removal | None = None) -> None:
        self.probe, self.size, self._limit = probe, probe.size, probe.calls + calls
        self.removal = removal or plainest_removal(probe)
        self.side = 1 if probe.chooses(probe.original()) else -1
        self.has_relevance = "relevance" in probe.example.classifier.abilities and not probe.closed
        self._boundary = probe.boundary
        self._smallest_flip: Masks | None = None
        self._masks_judged = 0  # for the smallest flip; the probe lists them in the order of asking

    @property
    def left(self) -> int:
        return 0 if self.probe.closed else max(0, self._limit - self.probe.calls)

    def part(self, calls: int) -> Self:
        """The same game, with at most so many of the calls that are left."""
        part = copy.copy(self)
        part._limit = min(self._limit, self.probe.calls + calls)
        return part

    def measured(self) -> Masks:
        return self.probe.measured(self.removal)

    def logits(self, removed: Masks) -> Floats:
        return self.probe.logits(removed, self.removal)

    def odds(self, removed: Masks) -> Floats:
        return self._odds(self.logits(removed))

    def flips(self, removed: Masks) -> Masks:
        return self._flips(self.logits(removed))

    def relevance(self, removed: Masks) -> Floats:
        """Each unit's share in the log-odds of what is left. Each row takes two calls."""
        return self.side * self.probe.relevance(removed)[1] / self.probe.scale

    def slopes(self, keep: Floats) -> tuple[Floats, Floats]:
        """The log-odds under soft masks, and its gradient. Each row takes two calls."""
        baseline: Baseline = "mask" if self.probe.example.classifier.mask_token else "pad"
        logits, gradients = self.probe.blend(keep, baseline, gradients=True)
        return self._odds(logits), self.side * gradients / self.probe.scale

    def smallest_flip(self) -> Masks | None:
        """Among all the masks measured so far; at a tie, the one that flips furthest."""
        new = self.measured()[self._masks_judged :]
        self._masks_judged += len(new)
        if len(new) and len(flipping := new[self.flips(new)]):
            if self._smallest_flip is not None:
                flipping = np.vstack([self._smallest_flip, flipping])
            self._smallest_flip = flipping[np.lexsort((self.odds(flipping), flipping.sum(axis=1)))[0]]
        return self._smallest_flip

    def _odds(self, logits: Floats) -> Floats:
        return np.asarray(self.side * (self.probe.log_odds(logits) - self._boundary) / self.probe.scale)

    def _flips(self, logits: Floats) -> Masks:
        return np.not_equal(self.probe.chooses(logits), self.side > 0)
