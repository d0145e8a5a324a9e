"""Choosing masks by a surrogate: those that its best orders would need."""

import numpy as np
from scipy.special import expit

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.explainers.game import Game
from llm_explainer.explainers.search.descent import count_at
from llm_explainer.explainers.search.guesses import NO_EFFECT
from llm_explainer.explainers.search.surrogate import Surrogate
from llm_explainer.faithfulness.curves import Indices

_STRETCHES = 0.2  # the share of random removals that are one stretch
MOST_REMOVED = 0.7  # of the units, by a random removal
_RANDOM_FOR_FEW = 48
_BOLDNESS = 0.5  # of the posterior's deviation


def random_removals(count: int, size: int, most: float, generator: np.random.Generator) -> Masks:
    """Each removes another share of the units, from a tenth up to `most`. Most are scattered, and some one stretch."""
    shares = generator.permutation(0.1 + (most - 0.1) * (np.arange(count) + generator.random(count)) / max(1, count))
    ranks = generator.permuted(np.tile(np.arange(size), (count, 1)), axis=1)
    is_stretch = generator.random(count) < _STRETCHES
    ranks[is_stretch] = (np.arange(size) + generator.integers(size, size=(is_stretch.sum(), 1))) % size
    return np.asarray(ranks < shares[:, None] * size)


def plausible_tops(surrogate: Surrogate, pairs: int, generator: np.random.Generator) -> Masks:
    """Thompson sampling: each pair of masks removes, and keeps, the top of an order that is plausible so far."""
    size = len(surrogate.effects)
    if not pairs:
        return np.zeros((0, size), dtype=bool)
    doubt = expit(surrogate.odds / 2) * expit(-surrogate.odds / 2) + 1e-300
    removed = generator.choice(surrogate.masks.sum(axis=1), pairs, p=doubt / doubt.sum())
    near_doubt = np.minimum(removed, size - removed) * generator.lognormal(-0.2, 0.4, pairs)
    anywhere = [count_at(share, size) for share in generator.random(pairs)]
    counts = np.where(generator.random(pairs) < 0.5, near_doubt, anywhere).round().clip(1, size - 1)
    effects = surrogate.effects + _BOLDNESS * (surrogate.plausible_effects(pairs, generator) - surrogate.effects)
    tops = np.argsort(np.argsort(-effects)) < counts[:, None]
    return np.stack([tops, ~tops], axis=1).reshape(-1, size)


def order_few(game: Game, surrogate: Surrogate, seed: int) -> Indices:
    """Measures along the order that could be best, until that holds nothing new or the calls run out."""
    bits = 1 << np.arange(game.size)
    subsets: Masks = (np.arange(1 << game.size)[:, None] & bits) > 0
    # Ties would otherwise go by rounding errors, which differ between machines.
    jitter = 1e-7 * np.random.default_rng(seed).random(len(subsets))
    game.odds(subsets if game.left >= len(subsets) - 2 else ~np.eye(game.size, dtype=bool)[: game.left])
    while True:
        known, odds, spread = game.measured() @ bits, np.zeros(len(subsets)), np.zeros(len(subsets))
        if len(known) < len(subsets):
            surrogate.fit(game.measured())
            odds, spread = surrogate.predict(subsets)
        odds[known], spread[known] = game.odds(subsets[known]), 0
        chance, doubt = (
            expit(odds / np.sqrt(1 + np.pi * spread**2 / 8)),
            (expit(odds + spread) - expit(odds - spread)) / 2,
        )
        # Reversing an array of subsets gives each one's complement. The log-odds decide where chances are level.
        worth = chance[::-1] - chance + 1e-4 * (odds[::-1] - odds) + jitter
        for optimism in (1, 3, 0) if game.left else ():
            heads = np.cumsum(bits[_best_order(worth + optimism * (doubt + doubt[::-1]))])
            if (wanted := np.setdiff1d([heads, len(subsets) - 1 - heads], known)).size:
                wanted = wanted[np.argsort(-(doubt + jitter)[wanted])]
                game.odds(subsets[wanted[: min(game.left, max(1, len(known) // 40, game.left // 20))]])
                break
        else:
            return _best_order(worth)


def effects_of_few(game: Game, surrogate: Surrogate, seed: int) -> Floats:
    """Spare calls go to random removals. A unit gets nothing if no two answers that differ in it alone are unequal."""
    game.odds(random_removals(min(game.left, _RANDOM_FOR_FEW), game.size, MOST_REMOVED, np.random.default_rng(seed)))
    surrogate.fit(measured := game.measured())
    subsets, bits = np.arange(1 << game.size), 1 << np.arange(game.size)
    odds = np.full(len(subsets), np.nan)
    odds[measured @ bits] = game.odds(measured)
    changes = np.abs(odds[subsets ^ bits[:, None]] - odds)
    is_unseen = ((changes < NO_EFFECT).sum(axis=1) > 2) & ~(changes >= NO_EFFECT).any(axis=1)  # a pair counts twice
    return np.where(is_unseen, 0, surrogate.effects)


def _best_order(worth: Floats) -> Indices:
    """The order whose heads have the largest sum, by dynamic programming over subsets."""
    subsets, bits = np.arange(len(worth)), 1 << np.arange(len(worth).bit_length() - 1)
    totals, last = np.zeros(len(worth)), np.zeros(len(worth), dtype=int)
    for count in range(1, len(bits) + 1):
        layer = subsets[np.bitwise_count(subsets) == count]
        before = np.where(layer[:, None] & bits, totals[layer[:, None] ^ bits], -np.inf)
        totals[layer], last[layer] = before.max(axis=1) + worth[layer], before.argmax(axis=1)
    order, subset = [], len(worth) - 1
    while subset:
        order.append(last[subset])
        subset ^= bits[last[subset]]
    return np.array(order[::-1])
