"""Shortening the head of an order that flips the decision, by dropping and exchanging its units."""

import numpy as np

from llm_explainer.core.classifier import Masks
from llm_explainer.explainers.game import Game
from llm_explainer.faithfulness.curves import Indices, bisect

_AT_A_TIME, _CANDIDATES = 4, 12


def shorten_flip(game: Game, order: Indices, hinted: Masks | None = None) -> None:
    """Afterwards, the game knows the smallest flip that was found. `hinted` units are tried early."""
    ranks = np.argsort(order)
    _halve(game, ranks)
    while (best := game.smallest_flip()) is not None and best.sum() > 1 and _shrink(game, best, ranks, hinted):
        pass


def _halve(game: Game, ranks: Indices) -> None:
    known = game.smallest_flip()
    high = game.size if known is None else int(known.sum()) + 1
    bisect(0, high, lambda count: game.flips((ranks < count)[None])[0], lambda: game.left, _geometric_middle)


def _geometric_middle(low: int, high: int) -> int:
    """Most flips take few units."""
    return max(low + 1, int(np.sqrt(max(low, 1) * high)))


def _shrink(game: Game, removed: Masks, ranks: Indices, hinted: Masks | None) -> bool:
    """Whether it finds a flipping set of one unit fewer."""
    odds = np.inf  # so the first move, a drop, is always made
    while game.left > 2:
        inside, outside = _candidates(game, removed, ranks, hinted)
        moves = [[unit] for unit in inside] if odds == np.inf else _exchanges(inside, outside)
        for start in range(0, len(moves), _AT_A_TIME):
            if not game.left:
                return False
            masks = removed ^ game.probe.masks(moves[start : start + min(_AT_A_TIME, game.left)])
            if game.flips(masks).any():
                return True
            if (found := game.odds(masks)).min() < odds:
                removed, odds = masks[found.argmin()], found.min()
                break
        else:
            break
    return False


def _exchanges(inside: Indices, outside: Indices) -> list[list[int]]:
    """Each unit of one list with each of the other, by the product of their places."""
    products = np.outer(np.arange(1, len(inside) + 1), np.arange(1, len(outside) + 1))
    rows, columns = np.unravel_index(np.argsort(products, axis=None, kind="stable"), products.shape)
    pairs: list[list[int]] = np.column_stack([inside[rows], outside[columns]]).tolist()
    return pairs


def _candidates(game: Game, removed: Masks, ranks: Indices, hinted: Masks | None) -> tuple[Indices, Indices]:
    """Removed units that may be spared, and kept ones that may do more, the likeliest first."""
    places = ranks.astype(float)
    if game.has_relevance and game.left > 2 + _AT_A_TIME:  # what is left may rest on other units than the whole did
        places_now = np.argsort(np.argsort(-game.relevance(removed[None])[0]))
        places = np.where(removed, places, np.minimum(2 * places, places_now))
    if hinted is not None:
        places = np.where(hinted & ~removed, np.minimum(places, removed.sum()), places)
    by_promise = np.argsort(places, kind="stable")
    return by_promise[removed[by_promise]][::-1][:_CANDIDATES], by_promise[~removed[by_promise]][:_CANDIDATES]
