"""Scaling and chained-equation imputation, fitted on training stays and kept as plain arrays."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError
from llm_explainer.icu.data.cohort import HOURS, Attribute, Cohort
from llm_explainer.icu.data.events import STATISTICS
from llm_explainer.icu.models.presets import Preset

SHARES = np.linspace(0, 1, 101)
_FEWEST_VALUES = 10
_ROUNDS, _PREDICTORS = 2, 20


@dataclass
class Preparation:
    """`attributes` starts with the hours of `channels` vital signs. The arrays hold no stay's row.

    `spread` has each attribute's percentiles as measured, and `typical` as prepared.
    """

    attributes: tuple[Attribute, ...]
    arrays: dict[str, Any]

    @property
    def channels(self) -> int:
        return sum(attribute.hour == 1 for attribute in self.attributes)

    @classmethod
    def fitted(cls, cohort: Cohort, preset: Preset, seed: int) -> "Preparation":
        self = cls(_chosen(cohort, preset), {})
        values, hourly = cohort.columns(self.attributes), self.channels * HOURS
        with warnings.catch_warnings(action="ignore"):  # an hour in which nobody was measured has no percentiles
            spread = np.nanquantile(values, SHARES, axis=0)
        knots = spread.copy()
        for start in range(0, hourly, HOURS):
            knots[:, start : start + HOURS] = np.nanquantile(values[:, start : start + HOURS], SHARES)[:, None]
        ranked = preset.scaling == "rank"
        levels = ndtri(SHARES.clip(0.003, 0.997)) if ranked else np.array([0.0, 1.0])
        self.arrays |= {"spread": spread, "knots": knots if ranked else knots[[0, -1]], "levels": levels}
        self.arrays |= _fit_equations(self._for_imputing(self._scaled(values)), seed)
        self.arrays["typical"] = np.quantile(self(cohort), SHARES, axis=0)
        return self

    def __call__(self, cohort: Cohort) -> Floats:
        scaled, hourly = self._scaled(cohort.columns(self.attributes)), self.channels * HOURS
        table, arrays = self._for_imputing(scaled), self.arrays
        missing = np.isnan(table)
        table = np.where(missing, arrays["means"], table)
        for column, predictors, weights, intercept in zip(
            *(arrays[n] for n in ("columns", "predictors", "weights", "intercepts")), strict=True
        ):
            rows = np.flatnonzero(missing[:, column])
            table[rows, column] = (table[np.ix_(rows, predictors)] @ weights + intercept).clip(
                *arrays["levels"][[0, -1]]
            )
        vitals = _carried(scaled[:, :hourly].reshape(len(cohort), -1, HOURS))
        vitals = np.where(np.isnan(vitals), table[:, : self.channels, None], vitals)
        return np.hstack([vitals.reshape(len(cohort), hourly), table[:, self.channels :]])

    def substitutes(self, count: int, generator: np.random.Generator) -> Floats:
        """Rows of random values, each drawn from its attribute's distribution, and together covering it evenly."""
        strata = generator.permuted(np.tile(np.arange(count)[:, None], len(self.attributes)), axis=0)
        places = np.rint((strata + generator.random(strata.shape)) / count * (len(SHARES) - 1)).astype(int)
        return np.asarray(np.take_along_axis(self.arrays["typical"], places, axis=0))

    def _scaled(self, values: Floats) -> Floats:
        levels, columns = self.arrays["levels"], []
        for column, knots in zip(values.T, self.arrays["knots"].T, strict=True):
            distinct, place = np.unique(knots, return_inverse=True)  # tied percentiles share their mean level
            scaled = np.interp(column, distinct, np.bincount(place, levels) / np.bincount(place))
            columns.append(np.where(np.isnan(column), np.nan, scaled))
        return np.column_stack(columns)

    def _for_imputing(self, scaled: Floats) -> Floats:
        """Each vital sign's mean, and then the features."""
        hourly = self.channels * HOURS
        vitals = np.ma.masked_invalid(scaled[:, :hourly].reshape(len(scaled), -1, HOURS))
        return np.hstack([vitals.mean(axis=2).filled(np.nan), scaled[:, hourly:]])


def _chosen(cohort: Cohort, preset: Preset) -> tuple[Attribute, ...]:
    counts = (~np.isnan(cohort.values)).sum(axis=0)
    varies = np.fmax.reduce(cohort.values, axis=0) > np.fmin.reduce(cohort.values, axis=0)
    usable = [
        a for a, count, yes in zip(cohort.attributes, counts, varies, strict=True) if yes and count >= _FEWEST_VALUES
    ]
    vitals = {attribute.variable for attribute in usable if attribute.hour}
    features = [
        a
        for a in usable
        if not a.hour
        and (a.part in preset.statistics or a.part not in STATISTICS)
        and (preset.comorbidities or cohort.variables[a.variable].kind != "comorbidity")
    ]
    if len(vitals) + len(features) < 2:
        raise InputError(
            f"fewer than two variables vary and have {_FEWEST_VALUES} values; there is nothing to learn from"
        )
    return (*(a for a in cohort.attributes if a.hour and a.variable in vitals), *features)


def _fit_equations(table: Floats, seed: int) -> dict[str, Any]:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.linear_model import Ridge

    bounds = {"min_value": np.nanmin(table), "max_value": np.nanmax(table)}
    penalty = 10 * float(np.nanvar(table, axis=0).mean())
    imputer = IterativeImputer(
        Ridge(penalty), max_iter=_ROUNDS, n_nearest_features=_PREDICTORS, random_state=seed, **bounds
    )
    with warnings.catch_warnings(action="ignore"):  # the number of rounds is fixed, so it need not converge
        steps = imputer.fit(table).imputation_sequence_
    return {
        "means": imputer.initial_imputer_.statistics_,
        "columns": np.array([step.feat_idx for step in steps]),
        "predictors": np.array([step.neighbor_feat_idx for step in steps]),
        "weights": np.array([step.estimator.coef_ for step in steps]),
        "intercepts": np.array([step.estimator.intercept_ for step in steps]),
    }


def _carried(vitals: Floats) -> Floats:
    """An hour with no value takes the one before, or failing that the first."""
    measured = ~np.isnan(vitals)
    latest = np.maximum.accumulate(np.where(measured, np.arange(HOURS), 0), axis=2)
    return np.take_along_axis(vitals, np.maximum(latest, measured.argmax(axis=2)[..., None]), axis=2)
