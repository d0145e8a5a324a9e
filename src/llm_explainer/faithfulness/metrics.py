"""AOPC and its relatives, under each way of removing text, beside a random floor."""

from statistics import fmean, median_low

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.example import Removal
from llm_explainer.core.explanation import ByRemoval, Faithfulness, Metrics, Scores
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.curves import EXACT_UP_TO, GRID_STEPS, Curve, grid

FLOOR_DRAWS = 3
_FIELDS: dict[Removal, str] = {"mask": "masking", "delete": "deletion"}


def random_scores(size: int, seed: int) -> Floats:
    """FLOOR_DRAWS rows of scores that know nothing of the text."""
    return np.random.default_rng(seed).uniform(-1, 1, (FLOOR_DRAWS, size))


def score(probe: Probe, scores: Scores, *, exact: bool = False, seed: int = 0) -> Faithfulness | None:
    """None if every score is missing, since there is then no order to test."""
    if all(value is None for value in scores):
        return None
    exact = exact or probe.size <= EXACT_UP_TO
    own, floor = {}, {}
    for removal in probe.example.classifier.removals:
        own[_FIELDS[removal]] = measure(probe, scores, removal, exact=exact)
        draws = [measure(probe, draw.tolist(), removal, exact=exact) for draw in random_scores(probe.size, seed)]
        floor[_FIELDS[removal]] = _typical(draws, never=probe.size + 1)
    return Faithfulness(**own, steps="exact" if exact else "grid", random_floor=ByRemoval(**floor))


def calls_to_score(probe: Probe, *, exact: bool) -> int:
    """About how many one explanation takes, its floor aside."""
    steps = probe.size if exact or probe.size <= EXACT_UP_TO else GRID_STEPS + 2
    return 2 * steps * len(probe.example.classifier.removals)


def measure(probe: Probe, scores: Scores, removal: Removal, *, exact: bool) -> Metrics:
    values = np.array(scores, dtype=float)  # None becomes NaN, which sorts last in both directions
    positive, negative = int((values > 0).sum()), int((values < 0).sum())

    def curve(keys: Floats, signed: int) -> Curve:
        steps = np.arange(1, probe.size + 1) if exact else np.union1d(grid(probe.size), [max(signed, 1)])
        return Curve(probe, removal, np.argsort(keys, kind="stable"), steps)

    highest_first, lowest_first = curve(-values, positive), curve(values, negative)
    falls_high, falls_low = highest_first.falls(), lowest_first.falls()
    positive_falls, negative_rises = falls_high[:positive], -falls_low[:negative]
    return Metrics(
        aopc=_mean(np.concatenate([positive_falls, negative_rises])),  # equation 2 of Zhou et al.
        aopc_positive=_mean(positive_falls),
        aopc_negative=_mean(negative_rises),
        comprehensiveness=float(falls_high.mean()),
        sufficiency=float(falls_low.mean()),
        gap=float(falls_high.mean() - falls_low.mean()),
        flip=(highest_first if probe.chooses(probe.original()) else lowest_first).flip(),
    )


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if values.size else None


def _typical(draws: list[Metrics], never: int) -> Metrics:
    """The mean of each metric over the draws that have it; for `flip`, which may be never, the median."""
    means = {}
    for name in Metrics.model_fields.keys() - {"flip"}:
        values = [value for draw in draws if (value := getattr(draw, name)) is not None]
        means[name] = fmean(values) if values else None
    flip = median_low(draw.flip or never for draw in draws)
    return Metrics.model_validate(means | {"flip": None if flip == never else flip})
