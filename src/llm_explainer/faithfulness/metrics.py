"""AOPC and its relatives, under each way of removing text, beside a random floor."""

from collections import Counter
from statistics import fmean, median_low

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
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
from llm_explainer.faithfulness.curves import EARLY_COUNTS, Curve, Indices, ask_together, most_steps, refined, steps_at
from llm_explainer.faithfulness.draws import generator_for
from llm_explainer.faithfulness.imputation import as_recorded, imputing
from llm_explainer.faithfulness.prediction import prediction

EXACT_UP_TO = 12  # units
FLOOR_DRAWS = 3  # where every step is measured; otherwise the floor is one draw
FEW = 0.15  # of the units: the share whose random removal should seldom change a decision
_FIRST_SHARES = (0.1, 0.85)
_FLOOR_SHARES = (FEW, 0.45, 0.75, 0.92)
_USUAL_CALLS_TO_FLIP = 2
REMOVAL_NAMES: dict[Removal, str] = {"mask": "masking", "delete": "deletion"}


def random_scores(probe: Probe, seed: int) -> Floats:
    """FLOOR_DRAWS rows of scores that know nothing of the text."""
    return generator_for("floor", probe, seed).uniform(-1, 1, (FLOOR_DRAWS, probe.size))


def score(
    probe: Probe,
    scores: Scores,
    *,
    exact: bool = False,
    floor_scores: Floats | None = None,
    deletions: Masks | None = None,
    limits: Limits | None = None,
) -> Faithfulness:
    """The scores are to predict the `deletions`, if there are any."""
    exact = exact or probe.size <= EXACT_UP_TO or probe.closed
    floor_scores = random_scores(probe, 0) if floor_scores is None else floor_scores
    own, draws = {}, {}
    for removal in probe.example.classifier.removals:
        others = [deletions] if deletions is not None and removal == "delete" else []
        name = REMOVAL_NAMES[removal]
        own[name], *draws[name] = _trials(probe, removal, scores, floor_scores, others, exact)
    main = next(iter(own))
    floor = {
        name: _typical([trial.metrics(estimate_flip=True) for trial in trials], probe.size + 1)
        for name, trials in draws.items()
    }
    return Faithfulness(
        **{name: trial.metrics() for name, trial in own.items()},
        curves=_curves([own[main]]),
        prediction=None if deletions is None else prediction(probe, scores, deletions),
        steps="exact" if own[main].is_exact else "grid",
        random_floor=ByRemoval(**floor, curves=_curves(draws[main])),
        limits=limits,
        after_few={name: Counter(d for t in trials for d in t.after_few()) for name, trials in draws.items()},
    )


def _trials(
    probe: Probe, removal: Removal, scores: Scores, floor: Floats, others: list[Masks], exact: bool
) -> list["_Trial"]:
    """That of the scores, and then the floor's. The `others` are asked about in the first batch."""
    asked = imputing(probe) if probe.closed else probe

    def both_ends(scores: Scores | Floats, steps: Indices) -> list[Curve]:
        values = np.array(scores, dtype=float)  # None becomes NaN, which sorts last in both directions
        curves = [
            Curve(asked, removal, np.argsort(np.argsort(keys, kind="stable")), int((keys < 0).sum()), steps)
            for keys in (-values, values)
        ]
        return [as_recorded(probe, curve) for curve in curves] if probe.closed else curves

    if exact:
        return [_Trial(*both_ends(each, np.arange(probe.size + 1))) for each in (scores, *floor)]
    own = both_ends(scores, steps_at(_FIRST_SHARES, probe.size))
    draw = both_ends(floor[0], steps_at(_FLOOR_SHARES, probe.size))
    ask_together(own + draw, *others)
    return [_Trial(*refined(own)), _Trial(*draw)]


def without_signs(figures: Faithfulness) -> Faithfulness:
    """For scores that have no sign. The AOPCs, their curves and the prediction all need one."""
    blank = dict.fromkeys(("aopc", "aopc_positive", "aopc_negative"))
    own = {name: found.model_copy(update=blank) for name in REMOVAL_NAMES.values() if (found := getattr(figures, name))}
    no_curves = Curves(all=None, positive=None, negative=None)
    return figures.model_copy(update=own | {"curves": no_curves, "prediction": None})


def figures_of(result: Explanation) -> Faithfulness | None:
    """What may be shown. Version 1 of the scorer stored AOPCs even for scores with no sign."""
    return result.faithfulness if result.signed or not result.faithfulness else without_signs(result.faithfulness)


def calls_for_curves(probe: Probe, *, exact: bool, at_most: bool) -> tuple[int, int]:
    """Those that each explanation takes, and those that all of a text's share. Neither counts the whole text."""
    size, removals = probe.size, len(probe.example.classifier.removals)
    if exact or size <= EXACT_UP_TO:
        own, floor = 2 * (size - 1), 2 * (size - 1) * FLOOR_DRAWS
    else:
        to_flip = len(EARLY_COUNTS) + size.bit_length() if at_most else _USUAL_CALLS_TO_FLIP
        own, floor = most_steps(size) + to_flip, 2 * len(_FLOOR_SHARES)
    return removals * own, removals * (floor + 1)


class _Trial:
    """One explanation's units removed from both ends of its order."""

    def __init__(self, highest: Curve, lowest: Curve) -> None:
        self._probe, self._highest, self._lowest = highest.probe, highest, lowest
        self.is_exact = min(len(highest.steps), len(lowest.steps)) > highest.probe.size
        self._falls_high, self._falls_low = highest.falls(), lowest.falls()
        self.positive_falls, self.negative_rises = self._falls_high[: highest.signed], -self._falls_low[: lowest.signed]

    def metrics(self, *, estimate_flip: bool = False) -> Metrics:
        against_decision = self._highest if self._probe.chooses(self._probe.original()) else self._lowest
        comprehensiveness, sufficiency = float(self._falls_high.mean()), float(self._falls_low.mean())
        return Metrics(
            aopc=_mean(np.concatenate([self.positive_falls, self.negative_rises])),  # equation 2 of Zhou et al.
            aopc_positive=_mean(self.positive_falls),
            aopc_negative=_mean(self.negative_rises),
            comprehensiveness=comprehensiveness,
            sufficiency=sufficiency,
            gap=comprehensiveness - sufficiency,
            flip=against_decision.estimated_flip() if estimate_flip else against_decision.flip(),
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
