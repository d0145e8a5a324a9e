"""From fitted effects to scores that also give the order that was searched for."""

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.faithfulness.curves import Indices

_DECIMALS = 9  # below this is rounding, which must not pass for a sign or break a tie
_TIE_BREAK = 1e-7


def descending(effects: Floats) -> Indices:
    return np.argsort(-effects.round(_DECIMALS), kind="stable")


def head_first(order: Indices, head: Masks | None) -> Indices:
    return order if head is None else order[np.argsort(~head[order], kind="stable")]


def along(effects: Floats, order: Indices) -> Floats:
    """The scores nearest to the effects that never rise along the order: their isotonic regression."""
    from scipy.optimize import isotonic_regression

    fitted = isotonic_regression(effects.round(_DECIMALS)[order], increasing=False).x
    tie_breaks = _TIE_BREAK * np.linspace(1, 0, len(order)) * (fitted != 0)
    return np.asarray((fitted + tie_breaks)[np.argsort(order)])
