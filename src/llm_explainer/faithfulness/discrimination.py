"""How well predictions separate two outcomes, along the last axis, so that all resamples take one call."""

import numpy as np

from llm_explainer.core.classifier import Floats


def auroc(truth: Floats, chance: Floats) -> Floats:
    from scipy.stats import rankdata

    positives = truth.sum(axis=-1)
    ranks = (rankdata(chance, axis=-1) * truth).sum(axis=-1)
    return np.asarray((ranks - positives * (positives + 1) / 2) / positives / (truth.shape[-1] - positives))


def auprc(truth: Floats, chance: Floats) -> Floats:
    """The average precision."""
    from scipy.stats import rankdata

    flagged = rankdata(-chance, method="max", axis=-1)
    found = rankdata(np.where(truth > 0, -chance, np.inf), method="max", axis=-1)
    return np.asarray((truth * found / flagged).sum(axis=-1) / truth.sum(axis=-1))
