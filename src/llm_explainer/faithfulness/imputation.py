"""Estimating the answers that a format 1 cassette lacks, so that today's scorer can run on it."""

from dataclasses import replace

import numpy as np

from llm_explainer.core.classifier import Classifier, Floats, Masks
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.curves import Curve

_MOST_ANSWERS = 2000  # that a fit reads; its time grows with their cube
_RIDGE = 1e-3
_RECORDED_STEPS = 20  # the fewest at which a long text's curves were measured


def imputing(closed: Probe) -> Probe:
    """A probe that gives the closed one's answers, and an estimate wherever that has none."""
    return replace(closed, classifier=_Imputed(closed), closed=False, _answers={}, _asked={})


def as_recorded(closed: Probe, curve: Curve) -> Curve:
    """If the cassette has this curve, then at its own steps, which need no estimate."""
    held = curve.steps[closed.can_answer(curve.masks(curve.steps), curve.removal)]
    return replace(curve, steps=held) if len(held) > _RECORDED_STEPS and held[-1] == closed.size else curve


class _Imputed(Classifier):
    """Kernel ridge regression from masks to logits, with a linear and a radial term."""

    def __init__(self, closed: Probe) -> None:
        self._closed = closed
        self._fits = {removal: self._fit(removal) for removal in closed.example.classifier.removals}

    def encode(self, source: TextInput) -> Example:
        return self._closed.example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        seen, mean, weights = self._fits[removal]
        logits: Floats = mean + _kernel(masks, seen) @ weights
        held = self._closed.can_answer(masks, removal)
        logits[held] = self._closed.logits(masks[held], removal)
        return logits

    def _fit(self, removal: Removal) -> tuple[Masks, Floats, Floats]:
        seen = self._closed.measured(removal)[:_MOST_ANSWERS]
        logits = self._closed.logits(seen, removal)
        mean = logits.mean(axis=0)
        return seen, mean, np.linalg.solve(_kernel(seen, seen) + _RIDGE * np.eye(len(seen)), logits - mean)


def _kernel(first: Masks, second: Masks) -> Floats:
    agreement = np.where(first, -1.0, 1.0) @ np.where(second, -1.0, 1.0).T / first.shape[1]  # from -1 to 1
    return np.asarray(agreement + np.exp(2 * (agreement - 1)))
