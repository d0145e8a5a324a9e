"""How well scores predict deletions that are drawn once the method has finished, so that none can be fitted to them."""

import numpy as np

from llm_explainer.core.classifier import Masks
from llm_explainer.core.explanation import Scores
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.draws import generator_for

DELETIONS, EXACT_DELETIONS = 16, 64
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.7
_STRETCH_EVERY = 4
_NO_CHANGE = 1e-5  # in log-odds; float32 answers differ by this much with their batch


def fresh_deletions(probe: Probe, seed: int, count: int) -> Masks:
    """Each takes its share of the units from a stratum of its own. Most are scattered, and the rest one stretch."""
    generator, size = generator_for("prediction", probe, seed), probe.size
    shares = _LEAST_SHARE + (_MOST_SHARE - _LEAST_SHARE) * (np.arange(count) + generator.random(count)) / count
    first_units = np.arange(size) < np.round(shares * size).clip(1)[:, None]
    masks: Masks = generator.permuted(first_units, axis=1)
    for row in range(1, count, _STRETCH_EVERY):  # a stretch wraps round, so that the ends are deleted as often
        masks[row] = np.roll(first_units[row], generator.integers(size))
    return masks


def prediction(probe: Probe, scores: Scores, deletions: Masks) -> float | None:
    """Pearson's r between the deleted units' summed scores and the fall in the target's log-odds.

    It is None if there is nothing to predict, and 0 if the scores tell no units apart. A missing score adds nothing.
    """
    log_odds = probe.log_odds(probe.logits(deletions, "delete"))
    if probe.size == 1 or np.ptp(log_odds) < _NO_CHANGE * probe.scale:
        return None
    values = np.array([score or 0.0 for score in scores])
    if values.min() == values.max():
        return 0.0
    sums = deletions @ (values / np.abs(values).max())
    return float(np.corrcoef(sums, -log_odds)[0, 1]) if np.ptp(sums) > 1e-12 else 0.0
