"""The decision that the classifier made on the whole text, whichever label is the target, and what changes it."""

import numpy as np

from llm_explainer.core.classifier import Floats, Masks, probability
from llm_explainer.core.example import Removal
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.game import Game

NOISE_MARGIN = 5  # standard deviations of one answer, which two answers to the same text very seldom differ by


class Decision:
    def __init__(self, probe: Probe) -> None:
        info, original = probe.example.classifier, probe.original()
        self._probe, self.label = probe, probe.decision(original)
        # Otherwise the target is one of several labels that lost, and its scores say little about the winner.
        self.is_about_target = bool(not info.has_rivals or len(info.labels) == 2 or probe.chooses(original))
        self._side = 1 if probe.chooses(original) else -1
        self._winner = info.labels.index(self.label) if info.has_rivals else probe.target
        noise = probe.example.noise_by_label
        self._clearance = NOISE_MARGIN / 2 * max(noise[self._winner], probe.noise) if noise else 0

    def probability(self, logits: Floats) -> Floats:
        info = self._probe.example.classifier
        chance = probability(info, logits, self._winner)
        return chance if info.has_rivals or self._side > 0 else 1 - chance

    def margin(self, logits: Floats) -> Floats:
        """How far, in log-odds, each row is from another decision. It is negative once that is made."""
        probe = self._probe
        from_threshold = self._side * (probe.log_odds(logits) - probe.boundary)
        has_threshold = probe.threshold is not None
        if not probe.example.classifier.has_rivals or (has_threshold and self._side > 0):
            return np.asarray(from_threshold)
        rivals = np.delete(logits, [self._winner, *([probe.target] if has_threshold else [])], axis=-1)
        lead = logits[..., self._winner] - rivals.max(axis=-1, initial=-np.inf)
        return np.asarray(np.minimum(lead, from_threshold) if has_threshold else lead)

    def stands(self, logits: Floats) -> bool:
        """Whether it is made again, beyond the classifier's noise."""
        return self._probe.decision(logits) == self.label and self._is_clear(logits)

    def changes(self, logits: Floats) -> bool:
        """Whether another is made, beyond the classifier's noise."""
        return self._probe.decision(logits) != self.label and self._is_clear(logits)

    def _is_clear(self, logits: Floats) -> bool:
        return not self._clearance or bool(abs(self.margin(logits)) >= self._clearance)


class DecisionGame(Game):
    """A search's view of the decision itself, under one way of removing units, without gradients."""

    def __init__(self, probe: Probe, calls: int, decision: Decision, removal: Removal | None = None) -> None:
        super().__init__(probe, calls, removal)
        self.decision, self.has_relevance = decision, False

    def _odds(self, logits: Floats) -> Floats:
        return self.decision.margin(logits) / self.probe.scale

    def _flips(self, logits: Floats) -> Masks:
        """A decision about the target can change only where the target changes sides, which is quicker to see."""
        flips = super()._flips(logits) if self.decision.is_about_target else np.ones(len(logits), dtype=bool)
        flips[flips] = [self.decision.changes(row) for row in logits[flips]]
        return flips
