"""The search with fewer calls than different words: each call removes about half the text, and so tests many at once.

This is adaptive compressed sensing (Seeger 2008, "Bayesian inference and optimal design for the sparse linear model").
The log-odds are a sum of weights, of which few are large. The next removal is the one whose answer is least certain.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import softmax

from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.explainers.game import Game
from llm_explainer.explainers.search.flipping import shorten_flip
from llm_explainer.explainers.search.guesses import NO_EFFECT, word_numbers
from llm_explainer.explainers.search.ordering import descending
from llm_explainer.explainers.search.surrogate import one_thread
from llm_explainer.faithfulness.curves import Indices

_MOST_MEASUREMENTS = 1000  # a fit's time grows with their square
_FLIP_FROM, _FOR_FLIP = 72, 0.25  # the flip gets this share of the calls beyond so many

# Variances, as shares of that of the answers.
_OF_WORDS, _OF_SENTENCES, _OF_UNITS, _OF_TEXT, _OF_LEVEL = 1, 0.2, 0.05, 0.2, 4
_USUAL_NOISE, _NOISE_WORTH = 0.04, 4  # what the sum misses, and how many answers that belief is worth
_NOISE_AT_ENDS = 20  # times more for the whole and the empty text, which are far from the removals that teach the sum
_LONG_WORD, _NO_WORD, _REPETITION = 6, 0.1, 0.4  # see `_sources`

# A weight's prior is a mixture of normal distributions, each wider and rarer than the last. Its variance is 1.
_SHARES = softmax(np.log(0.12) * np.arange(4))[:, None]
_WIDTHS = 12.0 ** np.arange(4)[:, None] / (12.0 ** np.arange(4) @ _SHARES)
_SWEEPS, _LAST_SWEEPS = 4, 8

_CANDIDATES, _CLIMBS = 16, 4
_LEAN, _NEARNESS = 0.7, 0.5


def screen(game: Game, seed: int) -> tuple[Floats, Floats]:
    """Each unit's effect, and its standard deviation. All that has been measured before is used."""
    model, generator = _SparseSum(game), np.random.default_rng(seed)

    def measure(part: Game) -> None:
        known = 0
        while part.left and known < (known := len(game.measured())) < _MOST_MEASUREMENTS:
            model.fit(_SWEEPS)
            batch = 1 + known // 16 + (known // 64) ** 2  # later answers change the fit less, and it takes longer
            part.odds(np.array([model.next_mask(generator) for _ in range(min(batch, part.left))]))

    if for_flip := int(_FOR_FLIP * max(0, game.left - _FLIP_FROM)):
        measure(game.part(game.left - for_flip))
        model.fit(_SWEEPS)
        shorten_flip(game, descending(model.effects))
    measure(game)
    model.fit(_LAST_SWEEPS)
    return model.effects, model.deviations


class _SparseSum:
    """(odds - their mean) / their deviation = level + signs @ sources @ weights + noise, with a sign of -1 if removed.

    Expectation propagation puts a normal distribution, a site, in the place of each weight's prior.
    """

    def __init__(self, game: Game) -> None:
        self._game, self._sources = game, _sources(game)
        self._gather = self._sources.T.tocsr()
        self._means, self._variances = np.zeros(self._sources.shape[1]), np.ones(self._sources.shape[1])
        self._noise = _USUAL_NOISE

    @one_thread()
    def fit(self, sweeps: int) -> None:
        """It goes on from the sites of the last fit."""
        masks = self._game.measured()[-_MOST_MEASUREMENTS:]
        odds, signs = self._game.odds(masks), np.where(masks, -1.0, 1.0)
        self._centre, self._scale = odds.mean(), max(odds.std(), NO_EFFECT)
        answers, design, shape = (odds - self._centre) / self._scale, (self._gather @ signs.T).T, _noise_shape(signs)
        for sweeps_left in range(sweeps, -1, -1):
            noise = self._noise * shape
            factor = np.linalg.cholesky((design * self._variances) @ design.T + _OF_LEVEL + np.diag(noise))
            whiten = solve_triangular(factor, np.eye(len(odds)), lower=True, check_finite=False)
            self._seen, surprises = whiten @ design, whiten @ (answers - design @ self._means)
            pulls = surprises @ self._seen
            if sweeps_left:
                self._update_sites(pulls, (self._seen**2).sum(axis=0) + 1e-12)
                # The squared residuals over the degrees of freedom that the fit leaves (MacKay 1992).
                misfit, freedom = (noise * (surprises @ whiten)) ** 2 / shape, noise * (whiten**2).sum(axis=0)
                self._noise = (misfit.sum() + _NOISE_WORTH * _USUAL_NOISE) / (freedom.sum() + _NOISE_WORTH)
        # The posterior's covariance is the sites', less the products of these rows: for the units, and for the level.
        self._learnt = (self._sources @ (self._seen * self._variances).T).T
        self._learnt_of_level = _OF_LEVEL * whiten.sum(axis=1)
        self._slopes = self._sources @ (self._means + self._variances * pulls)
        self._level = self._learnt_of_level @ surprises
        self._doubts = np.sqrt((self._sources**2 @ self._variances - (self._learnt**2).sum(axis=0)).clip(1e-12))
        self.effects: Floats = 2 * self._scale * self._slopes
        self.deviations: Floats = 2 * self._scale * self._doubts

    @one_thread()
    def next_mask(self, generator: np.random.Generator) -> Masks:
        """Candidates start from draws of the posterior, and climb towards a larger variance by power iteration.

        They lean to either side by different amounts, so that one lies near the decision's boundary, where a
        classifier does not saturate. The chosen one then counts as seen, so that the next of a batch differs from it.
        """
        drawn = np.sqrt(self._variances)[:, None] * generator.normal(size=(len(self._variances), _CANDIDATES))
        directions = self._sources @ drawn - self._learnt[: len(self._seen)].T @ (self._seen @ drawn)
        lean = np.outer((self._slopes / self._doubts).clip(-2, 2), np.linspace(-_LEAN, _LEAN, _CANDIDATES))
        for _ in range(1 + _CLIMBS):
            directions /= self._doubts[:, None]
            signs = np.where(directions + lean * directions.std(axis=0) > 0, 1.0, -1.0)
            before = self._sources @ (self._variances[:, None] * (self._gather @ signs))
            known = self._learnt @ signs + self._learnt_of_level[:, None]
            directions = before - self._learnt.T @ known  # each unit's covariance with each candidate's answer
        variances = ((signs * before).sum(axis=0) + _OF_LEVEL - (known**2).sum(axis=0)).clip(0)
        noise = self._noise * _noise_shape(signs.T)
        expected = self._centre + self._scale * (self._level + self._slopes @ signs)
        best = np.argmax(variances / noise / (1 + _NEARNESS * expected**2))
        deviation, of_level = np.sqrt(variances[best] + noise[best]), _OF_LEVEL - self._learnt_of_level @ known[:, best]
        self._learnt = np.vstack([self._learnt, directions[:, best] / deviation])
        self._learnt_of_level = np.append(self._learnt_of_level, of_level / deviation)
        return np.asarray(signs[:, best] < 0)

    def _update_sites(self, pulls: Floats, precisions: Floats) -> None:
        """Each site moves halfway to the one that gives its weight the mean and variance that the true prior would."""
        # What the answers and the other sites say of each weight: the cavity.
        centre, spread = self._means + pulls / precisions, (1 / precisions - self._variances).clip(1e-9)
        totals = _WIDTHS + spread
        chances, kept = softmax(np.log(_SHARES) - (centre**2 / totals + np.log(totals)) / 2, axis=0), _WIDTHS / totals
        mean = (chances * kept * centre).sum(axis=0)
        variance = (chances * (kept * spread + (kept * centre - mean) ** 2)).sum(axis=0)
        precision = (1 / variance - 1 / spread).clip(1 / _WIDTHS.max())
        weighted = mean * precision + (mean - centre) / spread + self._means / self._variances
        precision += 1 / self._variances
        self._means, self._variances = weighted / precision, 2 / precision


def _noise_shape(signs: Floats) -> Floats:
    return np.asarray(1 + _NOISE_AT_ENDS * signs.mean(axis=1) ** 2)


def _sources(game: Game) -> sparse.csr_array:
    """A column for each different word, each sentence, each unit and the whole text: its weight's share for each unit.

    Less is expected of a short word, of one without letters, and of each occurrence of a frequent one.
    """
    words, texts = word_numbers(game), [unit.text for unit in game.probe.example.units]
    lengths = [np.sqrt(min(1, len(text) / _LONG_WORD)) if any(map(str.isalpha, text)) else _NO_WORD for text in texts]
    promise, units = np.array(lengths) / np.bincount(words)[words] ** _REPETITION, np.arange(game.size)

    def columns(groups: Indices, variance: float) -> sparse.csr_array:
        size = np.linalg.norm(np.bincount(groups, promise))
        return sparse.csr_array((np.sqrt(variance) * promise / size, (units, groups)))

    kinds = (words, _OF_WORDS), (_sentence_numbers(game), _OF_SENTENCES), (units, _OF_UNITS), (0 * units, _OF_TEXT)
    return sparse.hstack([columns(*kind) for kind in kinds], format="csr")


def _sentence_numbers(game: Game) -> Indices:
    example = game.probe.example
    starts = {(n, start) for n, text in enumerate(example.source.segments) for start, _ in segment(text, "sentence")}
    return np.cumsum([0, *((unit.segment, unit.start) in starts for unit in example.units[1:])])
