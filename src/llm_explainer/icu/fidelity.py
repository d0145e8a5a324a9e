"""Feng et al.'s Fidelity+ and Fidelity-: what changes when the most, or least, important attributes are replaced."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from llm_explainer.core.classifier import Floats
from llm_explainer.core.records import Record
from llm_explainer.faithfulness.discrimination import auprc, auroc
from llm_explainer.faithfulness.statistics import Interval, interval_of
from llm_explainer.icu.models.preparation import Preparation

COUNTS, HEADLINE = (1, 5, 10, 20, 40, 80), 20
SIDES: dict[Literal["+", "-"], int] = {"+": -1, "-": 1}
_DRAWS, _RESAMPLES = 8, 200

LogOdds = Callable[[Floats], Floats]


class Fidelity(Record):
    """Changes after `count` attributes are replaced. The probability is that of the model's own decision."""

    side: Literal["+", "-"]
    count: int
    auroc: Interval
    auprc: Interval
    probability: Interval
    by_stay: tuple[float, ...]


class Trial:
    """Stays and one model. Every explanation meets the same random values and the same resamples."""

    def __init__(self, log_odds: LogOdds, preparation: Preparation, rows: Floats, prevalence: float, seed: int) -> None:
        generator = np.random.default_rng([seed, 1])  # not the values that a method itself tried
        self._rows, self._seed = rows, seed
        self._excess = lambda rows: log_odds(rows) - logit(prevalence)
        self._substitutes = np.stack([preparation.substitutes(_DRAWS, generator) for _ in rows], axis=1)
        self._before = self._excess(rows)
        self.sides = np.where(self._before >= 0, 1, -1)  # for death, or for survival

    def falls(self, importance: Floats, side: Literal["+", "-"], count: int) -> tuple[Floats, Floats]:
        """Each draw's log-odds, and each stay's mean change in the probability of its decision."""
        replaced = np.argsort(np.argsort(SIDES[side] * importance, axis=1, kind="stable"), axis=1) < count
        changed = np.where(replaced, self._substitutes, self._rows)
        after = self._excess(changed.reshape(-1, changed.shape[2])).reshape(_DRAWS, -1)
        return after, expit(self.sides * after).mean(axis=0) - expit(self.sides * self._before)

    def fidelities(self, importance: Floats, died: Floats) -> Iterator[Fidelity]:
        generator = np.random.default_rng(self._seed)
        groups = [np.flatnonzero(died == outcome) for outcome in (0, 1)]
        resamples = np.hstack([np.vstack([g, generator.choice(g, (_RESAMPLES, len(g)))]) for g in groups])
        outcomes = died[resamples]
        for side in SIDES:
            for count in COUNTS:
                after, by_stay = self.falls(importance, side, count)
                changes = [
                    metric(outcomes, after[:, resamples]).mean(axis=0) - metric(outcomes, self._before[resamples])
                    for metric in (auroc, auprc)
                ]
                first, second = (Interval(c[0], *np.quantile(c[1:], [0.025, 0.975]), len(died)) for c in changes)  # type: ignore[call-arg]
                yield Fidelity(
                    side=side,
                    count=count,
                    auroc=first,
                    auprc=second,
                    probability=interval_of(by_stay),
                    by_stay=tuple(by_stay.round(5)),
                )
