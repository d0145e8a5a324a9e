"""A Gaussian process from masks to log-odds: a sum of the units' effects, and a smooth term for their interactions.

It fits what a guess leaves unexplained, and chooses its variances by their likelihood (Rasmussen and Williams 2006,
sections 2.2 and 5.4).
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import ThreadpoolController

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.explainers.game import Game
from llm_explainer.explainers.search.guesses import Guess, same_words, word_numbers

_LATEST = 600  # measurements that a fit reads; its time grows with their cube
_ALIKE = 16  # with no guess, the variance of what all units together bring merely by being text
_ENOUGH_TO_JUDGE = 40  # measurements; fewer would fit a line by chance
_JUDGED_AGAIN = 1.7  # once there are so many times more
_TRUST = 0.3  # the prior's deviation along each view of a guess

_POOLS, _POOLS_TURN = ThreadpoolController(), threading.Lock()

# glibc gives freed memory back to the system above twice the largest block that was freed so far. Each fit would then
# get its matrices' pages anew, which takes longer than its arithmetic. So one large block is freed, never touched.
np.empty(16 << 20, dtype=np.uint8)

Factor = tuple[Floats, bool]


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small, and BLAS threads that wait for more would take the cores from the classifier."""
    with _POOLS_TURN, _POOLS.limit(limits=1, user_api="blas"):
        yield


class Prior(NamedTuple):
    neighbour_share: float  # the share of an effect's variance that it has in common with its neighbours
    word_share: float  # the same, with the other occurrences of its word
    kernel_variance: float  # the variance of the smooth term
    lengthscale: float  # the share of units over which that term changes
    noise: float
    choices: Mapping[str, tuple[float, ...]]  # for each of the Variances; the first holds until it can be judged


class Variances(NamedTuple):
    locality: float  # 1 if the sum fails more, the more of the text is removed; 0 if it fails alike everywhere
    interaction: float  # how far the classifier is from a sum
    freedom: float  # how far each effect may stray from the guess
    uniformity: float  # the share of that freedom which all units have alike; the rest goes to those that matter


_LONG_CHOICES = {
    "locality": (1, 0),
    "interaction": (1, 0.1, 1e-4),
    "freedom": (1, 0.1, 0.01),
    "uniformity": (0.3, 0.05, 1),
}
LONG = Prior(0.06, 0.7, kernel_variance=0.15, lengthscale=0.3, noise=0.2, choices=_LONG_CHOICES)
# Relevance is seldom far off, so more of what it leaves unexplained is put down to interactions.
GUIDED = LONG._replace(kernel_variance=0.35, choices=_LONG_CHOICES | {"freedom": (0.05, 0.5, 0.005)})
# With many measurements for each unit, that term would learn them by heart and leave too little to the effects.
DENSE = LONG._replace(kernel_variance=0.05, noise=0.3, choices=_LONG_CHOICES | {"freedom": (0.2, 0.02, 2)})
_SHORT_CHOICES = {"locality": (0,), "interaction": (1, 1e-4), "freedom": (1,), "uniformity": (1,)}
SHORT = Prior(0, 0, kernel_variance=1, lengthscale=0.35, noise=1e-4, choices=_SHORT_CHOICES)
SHORT_EFFECTS = SHORT._replace(kernel_variance=DENSE.kernel_variance, noise=DENSE.noise)


class Surrogate:
    """After a `fit`, `effects` and their posterior `deviations` are in log-odds."""

    def __init__(self, game: Game, prior: Prior, guess: Guess | None = None) -> None:
        self._game, self._prior = game, prior
        self._variances = Variances(**{name: values[0] for name, values in prior.choices.items()})
        self._judges_above: float = _ENOUGH_TO_JUDGE
        words = same_words(game)
        self._by_word, self._word_starts = np.concatenate(words), np.cumsum([0, *map(len, words[:-1])])
        self._word_of = word_numbers(game)
        self._guess, size = guess or Guess(np.zeros(game.size)), game.size
        views = [_TRUST * view / norm for view in self._guess.views if (norm := np.linalg.norm(view))]
        self._views = np.array(views or [np.full(size, np.sqrt(_ALIKE) / size)])
        self._weigh((self._views**2).sum(axis=0))

    @one_thread()
    def fit(self, masks: Masks) -> None:
        """The first two masks are always read, and of the others the latest."""
        self.masks = np.vstack([masks[:2], masks[2:][-_LATEST:]])
        self.odds, self._seen = self._game.odds(self.masks), np.where(self.masks, -0.5, 0.5)
        guessed = self._guess.effects * (1 if self._guess.in_log_odds else self._best_factor(self._guess.effects))
        self._level = (self.odds - self._seen @ guessed).mean()
        unexplained = self.odds - self._seen @ guessed - self._level
        self._choose_variances(unexplained)
        self._weights = self._solve(unexplained)
        self._amplitude = unexplained @ self._weights / len(self.odds) + 1e-12
        self.effects: Floats = guessed + self._weights @ self._with_effects
        before = 4 * self._variances.freedom * self._scale**2 + (self._views**2).sum(axis=0)
        explained = (self._with_effects * self._solve(self._with_effects)).sum(axis=0)
        self.deviations: Floats = np.sqrt(self._amplitude * np.maximum(before - explained, 1e-12))
        self._weigh(self.effects**2 + self.deviations**2)

    @one_thread()
    def predict(self, masks: Masks) -> tuple[Floats, Floats]:
        """The mean and deviation of the log-odds, under the SHORT prior and with no guess."""
        asked, share = np.where(masks, -0.5, 0.5), self._variances.interaction
        shared = 1 + share * self._radial_kernel(asked, self._scale) + asked @ self._with_effects.T
        covariance = self._own_covariance(asked, self._scale) + asked @ self._views.T @ self._views
        before = 1 + share * self._prior.kernel_variance + (covariance * asked).sum(axis=1)
        left = before - (shared * self._solve(shared.T).T).sum(axis=1)
        return self._level + shared @ self._weights, np.sqrt(self._amplitude * left.clip(0))

    @one_thread()
    def plausible_effects(self, count: int, generator: np.random.Generator) -> Floats:
        """Draws from the posterior, by correcting draws from the prior. Here those take the units as independent."""
        own, views, rest = (
            generator.normal(size=(count, n)) for n in (self._game.size, len(self._views), len(self.odds))
        )
        drawn = 2 * np.sqrt(self._variances.freedom) * self._scale * own + views @ self._views
        imagined = self._seen @ drawn.T + np.linalg.cholesky(1 + self._rest) @ rest.T
        return np.asarray(
            self.effects + np.sqrt(self._amplitude) * (drawn - self._solve(imagined).T @ self._with_effects)
        )

    def _best_factor(self, effects: Floats) -> float:
        predicted = (self._seen - self._seen.mean(axis=0)) @ effects
        return float(abs(predicted @ self.odds) / (predicted @ predicted)) if predicted.any() else 1.0

    def _choose_variances(self, unexplained: Floats) -> None:
        """One at a time, from the last fit's. So a linear classifier gets its own weights."""
        along_views = self._seen @ self._views.T
        of_views, mass = along_views @ along_views.T + 1, np.abs(self._guess.effects) + 1e-12
        distance = 0.3 + (self.masks @ mass / mass.sum() / 0.4) ** 2
        by_distance = np.outer(distance, distance)

        @cache
        def covariances(uniformity: float) -> tuple[Floats, Floats, Floats, Floats]:
            scale = np.sqrt((1 - uniformity) * self._importance + uniformity / self._game.size)
            own, rest = self._own_covariance(self._seen, scale), self._radial_kernel(self._seen, scale)
            np.fill_diagonal(rest, rest.diagonal() + self._prior.noise)
            return scale, own, self._seen @ own.T, rest

        @cache
        def tried(variances: Variances) -> tuple[float, Factor, Floats]:
            _, _, of_own, rest = covariances(variances.uniformity)
            rest = variances.interaction * (rest * by_distance if variances.locality else rest)
            factor = cho_factor(of_views + variances.freedom * of_own + rest, check_finite=False)
            return _neg_log_likelihood(factor, unexplained), factor, rest

        if len(self.odds) > self._judges_above or len(self.odds) == 1 << self._game.size:
            self._judges_above = _JUDGED_AGAIN * len(self.odds)
            for name, values in self._prior.choices.items():
                candidates = [self._variances._replace(**{name: value}) for value in values]
                self._variances = min(candidates, key=lambda each: tried(each)[0])
        _, self._factor, self._rest = tried(self._variances)
        self._scale, own, *_ = covariances(self._variances.uniformity)
        self._with_effects = self._variances.freedom * own + along_views @ self._views

    def _solve(self, values: Floats) -> Floats:
        return np.asarray(cho_solve(self._factor, values, check_finite=False))

    def _weigh(self, squares: Floats) -> None:
        self._importance = (squares + 1e-18) / (squares + 1e-18).sum()

    def _own_covariance(self, rows: Floats, scale: Floats) -> Floats:
        """Of the rows' sums with each effect, without a matrix of the units' number squared."""
        scaled, (neighbours, word, *_) = rows * scale, self._prior
        related = (1 - word) * scaled + word * np.add.reduceat(scaled[:, self._by_word], self._word_starts, 1)[
            :, self._word_of
        ]
        for apart in (1, 2, 3) if neighbours else ():  # a triangular window, which is a valid covariance
            shared = neighbours * (1 - apart / 4) * scaled
            related[:, apart:] += shared[:, :-apart]
            related[:, :-apart] += shared[:, apart:]
        return np.asarray(4 * related * scale)

    def _radial_kernel(self, asked: Floats, scale: Floats) -> Floats:
        """In place, since a new matrix for each step would cost as much as the arithmetic."""
        kernel: Floats = 2 * (asked * scale**2) @ self._seen.T
        kernel -= 0.5  # now minus the weighted share of the units in which two masks differ
        kernel /= self._prior.lengthscale
        np.exp(kernel, out=kernel)
        kernel *= self._prior.kernel_variance
        return kernel


def _neg_log_likelihood(factor: Factor, values: Floats) -> float:
    """Minus the log-likelihood of the values, at their best amplitude."""
    misfit = values @ cho_solve(factor, values, check_finite=False)
    return float(len(values) * np.log(misfit + 1e-12) / 2 + np.log(factor[0].diagonal()).sum())
