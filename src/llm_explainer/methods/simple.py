"""The methods that take a few lines each."""

import numpy as np

from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.metrics import random_scores
from llm_explainer.methods.settings import MethodSettings

_LIME_KERNEL_WIDTH = 0.25


def occlusion(probe: Probe, _settings: MethodSettings) -> Attribution:
    """The fall in the target's log-odds when a unit alone is removed."""
    without = probe.log_odds(probe.logits(np.eye(probe.size, dtype=bool)))
    return Attribution((probe.log_odds(probe.original()) - without).tolist())


def lime(probe: Probe, settings: MethodSettings) -> Attribution:
    """Ridge regression of the log-odds on random removals, weighted by closeness (Ribeiro et al. 2016)."""
    from sklearn.linear_model import Ridge

    generator = np.random.default_rng(settings.seed)
    counts = generator.integers(1, probe.size, size=(settings.max_calls, 1), endpoint=True)
    counts[0] = 0
    masks = generator.permuted(np.arange(probe.size) < counts, axis=1)
    kept = (~masks).astype(float)
    cosine_distance = 1 - np.sqrt(kept.mean(axis=1))
    weights = np.exp(-0.5 * (cosine_distance / _LIME_KERNEL_WIDTH) ** 2)
    fit = Ridge(alpha=1).fit(kept, probe.log_odds(probe.logits(masks)), sample_weight=weights)
    return Attribution(fit.coef_.tolist())


def attention(probe: Probe, _settings: MethodSettings) -> Attribution:
    return Attribution(probe.attention().tolist())


def random(probe: Probe, settings: MethodSettings) -> Attribution:
    return Attribution(random_scores(probe.size, settings.seed)[0].tolist())
