"""Matched controls: the other spans of a claim's size in the same text, which it must stand out from."""

import numpy as np

from llm_explainer.core.classifier import Floats, masks_from
from llm_explainer.explainers.findings.span_index import UnitSet
from llm_explainer.faithfulness.curves import Indices

# The quantiles, by predicted effect, of the controls that the classifier is asked about.
MEASURED_CONTROLS = (0.5, 0.75)
RIVAL = 0.8  # a control with this share of a claim's effect is its rival
_RIVAL_SHARE, _FEW_RIVALS = 0.025, 2  # of the controls; a short text may still have three things that matter
_PLACEMENTS = 200


def runs_of(units: UnitSet) -> list[Indices]:
    """Each run of neighbours."""
    return np.split(np.array(units), np.flatnonzero(np.diff(units) > 1) + 1)


class Controls:
    """`support` is each unit's score in the claim's direction, which predicts the effects of all the controls."""

    def __init__(self, units: UnitSet, support: Floats) -> None:
        size, own = len(support), np.array(units)
        lengths = [len(run) for run in runs_of(units)]
        self._is_one_span = len(lengths) == 1
        if self._is_one_span:
            placed = np.arange(size - len(own) + 1)[:, None] + np.arange(len(own))
        else:
            generator = np.random.default_rng(units)
            runs = [generator.integers(size - n + 1, size=(_PLACEMENTS, 1)) + np.arange(n) for n in lengths]
            placed = np.sort(np.hstack(runs), axis=1)
        self._placed = placed[(placed != own).any(axis=1)]
        is_repeat = np.diff(self._placed, axis=1, prepend=-1) == 0  # runs that are placed at random can overlap
        self._predicted = np.where(is_repeat, 0, support[self._placed]).sum(axis=1)
        is_own = masks_from([units], size)[0]
        self._overlaps, self.own_prediction = is_own[self._placed].any(axis=1), float(support[own].sum())

    def stands_out(self, effect: float) -> bool:
        """Few controls come near it. None that overlaps it may, or it is their common part that matters."""
        rivals = self._predicted >= RIVAL * effect
        if not self._is_one_span:
            return bool(rivals.sum() <= _RIVAL_SHARE * _PLACEMENTS)
        few = min(max(_FEW_RIVALS, _RIVAL_SHARE * len(rivals)), len(rivals) / 2)
        return bool(rivals.sum() <= few and not (rivals & self._overlaps).any())

    def to_measure(self) -> list[UnitSet]:
        """Ordinary ones. They show whether the classifier moves on any deletion of this size."""
        apart = self._placed[~self._overlaps][np.argsort(self._predicted[~self._overlaps], kind="stable")]
        return [tuple(apart[int(share * (len(apart) - 1))].tolist()) for share in MEASURED_CONTROLS if len(apart) > 2]
