"""A Gaussian process from masks to log-odds: a sum of the units' effects, and a smooth term for their interactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import ThreadpoolController

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.explainers.game import Game

_NEIGHBOURS = np.exp(-1 / 3)  # the correlation of what next-door units have in common
_LATEST = 600  # measurements that a fit reads; its time grows with their cube
_ALIKE = 16  # the variance of what all units together bring merely by being text
_NEARLY_ADDITIVE, _ENOUGH_TO_JUDGE = 1e-4, 40
_TRUST = 3  # the prior's deviation along a guess


_POOLS, _POOLS_TURN = ThreadpoolController(), threading.Lock()


@contextmanager
def _one_thread() -> Iterator[None]:
    """The matrices are small, and BLAS threads that wait for more would take the cores from the classifier."""
    with _POOLS_TURN, _POOLS.limit(limits=1, user_api="blas"):
        yield


def _decayed(rows: Floats, gain: float = 1) -> Floats:
    """Each value also counts at the later places of its row, less at each step."""
    from scipy.signal import lfilter

    return np.asarray(lfilter([gain], [1, -_NEIGHBOURS], rows))


class Prior(NamedTuple):
    neighbour_share: float  # the share of an effect that neighbours have in common
    kernel_variance: float  # the variance of the smooth term
    lengthscale: float  # the share of units over which that term changes
    noise: float
    uniform_share: float  # of the variance, kept for all units alike; the rest moves to those that matter


LONG = Prior(neighbour_share=0.2, kernel_variance=0.5, lengthscale=0.3, noise=0.02, uniform_share=0.1)
SHORT = Prior(neighbour_share=0, kernel_variance=1, lengthscale=0.35, noise=1e-4, uniform_share=1)


class Surrogate:
    """`guess` is a direction in which the effects are likely to lie."""

    def __init__(self, game: Game, prior: Prior, guess: Floats | None = None) -> None:
        self._game, self._prior = game, prior
        self._guess = np.zeros(game.size) if guess is None else _TRUST * guess / (np.linalg.norm(guess) + 1e-12)
        self._learn_relevance(self._guess**2 + 1e-12)

    @_one_thread()
    def fit(self) -> None:
        measured = self._game.probe.measured()
        self.masks = np.vstack([measured[:2], measured[2:][-_LATEST:]])
        self.odds, self._seen = self._game.odds(self.masks), np.where(self.masks, -0.5, 0.5)
        self._scale = np.sqrt(self._relevance)
        self._with_effects = self._covariance(self._seen)
        self._level, additive = self.odds.mean(), self._seen @ self._with_effects.T + 1
        rest = self._radial_kernel(self._seen) + self._prior.noise * np.eye(len(self.odds))
        factors = {share: cho_factor(additive + share * rest) for share in (1.0, _NEARLY_ADDITIVE)}
        # So that a linear classifier gets its own weights; a few measurements would fit a line by chance.
        can_judge = len(self.odds) > _ENOUGH_TO_JUDGE or len(self.odds) == 1 << self._game.size
        self._share = min(factors, key=lambda share: self._neg_log_likelihood(factors[share])) if can_judge else 1.0
        self._factor, self._rest = factors[self._share], 1 + self._share * rest
        self._weights = cho_solve(self._factor, self.odds - self._level)
        self._amplitude = (self.odds - self._level) @ self._weights / len(self.odds) + 1e-12
        self.effects: Floats = self._weights @ self._with_effects
        explained = (self._with_effects * cho_solve(self._factor, self._with_effects)).sum(axis=0)
        variances = np.maximum(4 * self._relevance + self._guess**2 - explained, 1e-12)
        self._learn_relevance(self.effects**2 + self._amplitude * variances)

    @_one_thread()
    def predict(self, masks: Masks) -> tuple[Floats, Floats]:
        """The mean and deviation of the log-odds."""
        asked = np.where(masks, -0.5, 0.5)
        shared = 1 + self._share * self._radial_kernel(asked) + asked @ self._with_effects.T
        prior = 1 + self._share * self._prior.kernel_variance + (self._covariance(asked) * asked).sum(axis=1)
        left = prior - (shared * cho_solve(self._factor, shared.T).T).sum(axis=1)
        return self._level + shared @ self._weights, np.sqrt(self._amplitude * left.clip(0))

    @_one_thread()
    def plausible_effects(self, count: int, generator: np.random.Generator) -> Floats:
        """Draws from the posterior, by correcting draws from the prior."""
        own, common = generator.normal(size=(2, count, self._game.size))
        drifting = _decayed(common, np.sqrt(1 - _NEIGHBOURS**2))
        shared = self._prior.neighbour_share
        prior = 2 * self._scale * (np.sqrt(1 - shared) * own + np.sqrt(shared) * drifting)
        prior += generator.normal(size=(count, 1)) * self._guess
        imagined = self._seen @ prior.T + np.linalg.cholesky(self._rest) @ generator.normal(
            size=(len(self.odds), count)
        )
        return np.asarray(
            self.effects + np.sqrt(self._amplitude) * (prior - cho_solve(self._factor, imagined).T @ self._with_effects)
        )

    def _neg_log_likelihood(self, factor: tuple[Floats, bool]) -> float:
        """Minus the log-likelihood of the measurements, at their best amplitude."""
        misfit = (self.odds - self._level) @ cho_solve(factor, self.odds - self._level)
        return float(len(self.odds) * np.log(misfit + 1e-12) / 2 + np.log(factor[0].diagonal()).sum())

    def _learn_relevance(self, squares: Floats) -> None:
        uniform = self._prior.uniform_share
        self._relevance = (1 - uniform) * squares / squares.sum() + uniform / len(squares)

    def _covariance(self, rows: Floats) -> Floats:
        """Of the rows' sums with each effect. Two filters stand for a matrix of the units' number squared."""
        scaled = rows * self._scale
        forwards, backwards = _decayed(scaled), _decayed(scaled[:, ::-1])
        related = scaled + self._prior.neighbour_share * (forwards + backwards[:, ::-1] - 2 * scaled)
        alike = _ALIKE * rows.mean(axis=1, keepdims=True) / len(self._guess)
        return np.asarray(4 * related * self._scale + np.outer(rows @ self._guess, self._guess) + alike)

    def _radial_kernel(self, asked: Floats) -> Floats:
        distances = 0.5 - 2 * (asked * self._scale**2) @ self._seen.T
        return np.asarray(self._prior.kernel_variance * np.exp(-distances / self._prior.lengthscale))
