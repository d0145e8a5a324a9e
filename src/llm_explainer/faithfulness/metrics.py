"""AOPC and its relatives, under each way of removing text, beside a random floor."""

from collections import Counter
from statistics import fmean, median_low

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.example import Removal
from llm_explainer.core.explanation import (
    CURVE_POINTS,
    ByRemoval,
    Curves,
    Explanation,
    Faithfulness,
    Limits,
    Metrics,
    Scores,
)
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.curves import EXACT_UP_TO, GRID_STEPS, Curve, grid
from llm_explainer.faithfulness.draws import generator_for

FLOOR_DRAWS = 3
FEW = 0.15  # of the units: the share whose random removal should seldom change a decision
_FIELDS: dict[Removal, str] = {"mask": "masking", "delete": "deletion"}


def random_scores(probe: Probe, seed: int) -> Floats:
    """FLOOR_DRAWS rows of scores that know nothing of the text."""
    return generator_for("floor", probe, seed).uniform(-1, 1, (FLOOR_DRAWS, probe.size))


def score(
    probe: Probe,
    scores: Scores,
    *,
    exact: bool = False,
    floor_scores: Floats | None = None,
    limits: Limits | None = None,
) -> Faithfulness:
    exact = exact or probe.size <= EXACT_UP_TO
    floor_scores = random_scores(probe, 0) if floor_scores is None else floor_scores
    removals = probe.example.classifier.removals
    own = {_FIELDS[removal]: _Trial(probe, scores, removal, exact) for removal in removals}
    draws = {
        _FIELDS[removal]: [_Trial(probe, draw.tolist(), removal, exact) for draw in floor_scores]
        for removal in removals
    }
    main = _FIELDS[removals[0]]
    floor = {name: _typical([trial.metrics() for trial in trials], probe.size + 1) for name, trials in draws.items()}
    return Faithfulness(
        **{name: trial.metrics() for name, trial in own.items()},
        curves=_curves([own[main]]),
        steps="exact" if exact else "grid",
        random_floor=ByRemoval(**floor, curves=_curves(draws[main])),
        limits=limits,
        after_few={name: Counter(d for t in trials for d in t.after_few()) for name, trials in draws.items()},
    )


def without_signs(figures: Faithfulness) -> Faithfulness:
    """For scores that have no sign. The AOPCs and their curves divide the units by theirs."""
    blank = dict.fromkeys(("aopc", "aopc_positive", "aopc_negative"))
    own = {name: found.model_copy(update=blank) for name in _FIELDS.values() if (found := getattr(figures, name))}
    return figures.model_copy(update=own | {"curves": Curves(all=None, positive=None, negative=None)})


def figures_of(result: Explanation) -> Faithfulness | None:
    """What may be shown. Version 1 of the scorer stored AOPCs even for scores with no sign."""
    return result.faithfulness if result.signed or not result.faithfulness else without_signs(result.faithfulness)


def calls_for_curves(probe: Probe, *, exact: bool) -> int:
    """About how many one explanation takes, its floor aside."""
    steps = probe.size if exact or probe.size <= EXACT_UP_TO else GRID_STEPS + 2
    return 2 * steps * len(probe.example.classifier.removals)


class _Trial:
    """One explanation's units removed from both ends of its order."""

    def __init__(self, probe: Probe, scores: Scores, removal: Removal, exact: bool) -> None:
        values = np.array(scores, dtype=float)  # None becomes NaN, which sorts last in both directions
        positive, negative = int((values > 0).sum()), int((values < 0).sum())

        def curve(keys: Floats, signed: int) -> Curve:
            steps = np.arange(1, probe.size + 1) if exact else np.union1d(grid(probe.size), [max(signed, 1)])
            return Curve(probe, removal, np.argsort(keys, kind="stable"), steps)

        self._probe, self._highest, self._lowest = probe, curve(-values, positive), curve(values, negative)
        self._falls_high, self._falls_low = self._highest.falls(), self._lowest.falls()
        self.positive_falls, self.negative_rises = self._falls_high[:positive], -self._falls_low[:negative]

    def metrics(self) -> Metrics:
        comprehensiveness, sufficiency = float(self._falls_high.mean()), float(self._falls_low.mean())
        return Metrics(
            aopc=_mean(np.concatenate([self.positive_falls, self.negative_rises])),  # equation 2 of Zhou et al.
            aopc_positive=_mean(self.positive_falls),
            aopc_negative=_mean(self.negative_rises),
            comprehensiveness=comprehensiveness,
            sufficiency=sufficiency,
            gap=comprehensiveness - sufficiency,
            flip=(self._highest if self._probe.chooses(self._probe.original()) else self._lowest).flip(),
        )

    def after_few(self) -> list[str]:
        return [curve.decision_near(FEW) for curve in (self._highest, self._lowest)]


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if values.size else None


def _curves(trials: list[_Trial]) -> Curves:
    def resampled(*kinds: str) -> tuple[float, ...] | None:
        """Each side counts by its number of steps, as in the AOPC."""
        sides = [side for trial in trials for kind in kinds if (side := getattr(trial, kind)).size]
        if not sides:
            return None
        shares = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
        lines = [np.interp(shares * len(side), np.arange(len(side) + 1), [0, *side]) for side in sides]
        return tuple(np.average(lines, axis=0, weights=[len(side) for side in sides]).round(5).tolist())

    positive, negative = "positive_falls", "negative_rises"
    return Curves(all=resampled(positive, negative), positive=resampled(positive), negative=resampled(negative))


def _typical(draws: list[Metrics], never: int) -> Metrics:
    """The mean of each metric over the draws that have it; for `flip`, which may be never, the median."""
    means = {}
    for name in Metrics.model_fields.keys() - {"flip"}:
        values = [value for draw in draws if (value := getattr(draw, name)) is not None]
        means[name] = fmean(values) if values else None
    flip = median_low(draw.flip or never for draw in draws)
    return Metrics.model_validate(means | {"flip": None if flip == never else flip})
