"""A probe as a search sees it: from the side of its decision, and with a budget."""

import numpy as np
from scipy.special import logit

from llm_explainer.core.classifier import Baseline, Floats, Masks
from llm_explainer.core.example import Removal
from llm_explainer.core.probe import Probe


class Game:
    """Positive favours the decision, so both labels of a binary classifier get the same search."""

    removal: Removal | None = None  # None for the classifier's main one

    def __init__(self, probe: Probe, calls: int) -> None:
        self.probe, self.size, self._limit = probe, probe.size, probe.calls + calls
        self.side = 1 if probe.chooses(probe.original()) else -1
        self.has_gradients = "gradients" in probe.example.classifier.abilities
        self._boundary = logit(probe.threshold or 0.5)

    @property
    def left(self) -> int:
        return 0 if self.probe.closed else max(0, self._limit - self.probe.calls)

    def part(self, calls: int) -> "Game":
        return Game(self.probe, max(0, min(calls, self.left)))

    def logits(self, removed: Masks) -> Floats:
        return self.probe.logits(removed, self.removal)

    def odds(self, removed: Masks) -> Floats:
        return self._odds(self.logits(removed))

    def flips(self, removed: Masks) -> Masks:
        return np.not_equal(self.probe.chooses(self.logits(removed)), self.side > 0)

    def slopes(self, keep: Floats) -> tuple[Floats, Floats]:
        """The log-odds under soft masks, and its gradient. Each row takes two calls."""
        baseline: Baseline = "mask" if self.probe.example.classifier.mask_token else "pad"
        logits, gradients = self.probe.blend(keep, baseline, gradients=True)
        return self._odds(logits), self.side * gradients

    def smallest_flip(self) -> Masks | None:
        """Among all the masks measured so far; at a tie, the one that flips furthest."""
        flipping = (measured := self.probe.measured(self.removal))[self.flips(measured)]
        return flipping[np.lexsort((self.odds(flipping), flipping.sum(axis=1)))[0]] if len(flipping) else None

    def _odds(self, logits: Floats) -> Floats:
        return np.asarray(self.side * (self.probe.log_odds(logits) - self._boundary))
