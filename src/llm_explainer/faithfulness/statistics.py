"""Means with intervals that take no memory per document, and the agreement between two methods."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from llm_explainer.core.classifier import Floats


class Interval(NamedTuple):
    """A mean and its 95% t-interval. The mean needs one value, and the interval two."""

    mean: float | None
    low: float | None
    high: float | None
    n: int

    @property
    def squares(self) -> float:
        """The sum of squared deviations from the mean, which the width was made from."""
        if self.low is None or self.high is None:
            return 0.0
        return ((self.high - self.low) / 2 / _margin(self.n, 1)) ** 2

    def negated(self) -> "Interval":
        mean, high, low = (None if value is None else -value for value in self[:3])
        return Interval(mean, low, high, self.n)


def interval(count: int, mean: float, squares: float) -> Interval:
    """`squares` is the sum of squared deviations from the mean."""
    if count < 2:
        return Interval(float(mean) if count else None, None, None, int(count))
    margin = _margin(count, squares)
    return Interval(float(mean), float(mean - margin), float(mean + margin), int(count))


def _margin(count: int, squares: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975) * np.sqrt(max(squares, 0) / (count - 1) / count))


def interval_of(values: Iterable[float]) -> Interval:
    moments = Moments(1)
    for value in values:
        moments.add([value])
    return moments[0]


class Moments:
    """Welford's running mean of an array, in which NaN stands for no value."""

    def __init__(self, *shape: int) -> None:
        self._count, self._mean, self._squares = (np.zeros(shape) for _ in range(3))

    def add(self, values: ArrayLike) -> None:
        given = np.asarray(values, dtype=float)
        present = ~np.isnan(given)
        self._count += present
        before = np.where(present, given - self._mean, 0)
        self._mean += before / np.maximum(self._count, 1)
        self._squares += before * np.where(present, given - self._mean, 0)

    def __getitem__(self, place: Any) -> Interval:
        return interval(self._count[place], self._mean[place], self._squares[place])


class Agreement(NamedTuple):
    """A correlation with a constant is None."""

    units: int
    pearson: float | None
    pearson_p: float | None
    spearman: float | None
    spearman_p: float | None
    kendall: float | None
    kendall_p: float | None
    wasserstein: float | None


def both_given(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    both = ~(np.isnan(first) | np.isnan(second))
    return first[both], second[both]


def agreement(first: Floats, second: Floats) -> Agreement:
    from scipy import stats

    first, second = both_given(first, second)
    varies = len(first) > 2 and np.ptp(first) > 0 and np.ptp(second) > 0
    figures: list[Any] = []
    for test in (stats.pearsonr, stats.spearmanr, stats.kendalltau):
        figures += map(float, test(first, second)) if varies else (None, None)
    distance = float(stats.wasserstein_distance(first, second)) if len(first) else None
    return Agreement._make([len(first), *figures, distance])


def disagreement(scores: Floats, signed: Sequence[bool]) -> float | None:
    """One minus the mean Spearman correlation between rows, over the units that all of them scored.

    A row that is not `signed` is set against the sizes of the others' scores.
    """
    from scipy.stats import rankdata

    given = np.flatnonzero(~np.isnan(scores).all(axis=1))
    scores = scores[:, ~np.isnan(scores[given]).any(axis=0)]
    ranks = rankdata([scores, np.abs(scores)], axis=2) - (scores.shape[1] + 1) / 2
    correlations = []
    for a, b in combinations(given.tolist(), 2):
        first, second = ranks[0 if signed[a] and signed[b] else 1, [a, b]]
        if first.any() and second.any():
            correlations.append(first @ second / np.sqrt((first @ first) * (second @ second)))
    return float(1 - np.mean(correlations)) if correlations else None
