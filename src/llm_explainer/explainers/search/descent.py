"""With gradients: optimising one strength per unit, through soft masks of its top k for many k."""

import numpy as np
from scipy.special import expit

from llm_explainer.core.classifier import Floats
from llm_explainer.explainers.game import Game

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, which random numbers would not
_TAIL = 0.3  # the share of steps that work on the far end of the order
_RATE, _SOFTENING = 0.5, 2


def count_at(share: float, size: int) -> float:
    """From 0 to 1 onto 1 to `size` - 1, lingering at both ends of an order, where it matters most."""
    half = size / 2
    return float(half ** (share / (1 - _TAIL)) if share < 1 - _TAIL else size - half ** ((1 - share) / _TAIL))


def descend(game: Game) -> Floats:
    """Each step keeps the top k in one copy and removes them in another. The masks harden as the strengths part."""
    strengths, usual = np.zeros(game.size), 0.0
    for step in range(game.left // 4):
        count = game.size / 2 ** (step + 1) if step < 2 else count_at((0.5 + step * _GOLDEN) % 1, game.size)
        top = _soft_top(strengths, count)
        odds, slopes = game.slopes(np.stack([top, 1 - top]))
        gain = (expit(odds / _SOFTENING) * expit(-odds / _SOFTENING)) @ slopes
        undecided = top * (1 - top) + 1e-9
        push = np.sqrt(undecided) * (gain - np.average(gain, weights=undecided))
        size = np.sqrt(np.mean(push**2)) + 1e-12
        usual = 0.8 * usual + 0.2 * size if step else size
        strengths += _RATE * np.clip(push / np.sqrt(size * usual), -3, 3)
    return strengths


def _soft_top(strengths: Floats, count: float) -> Floats:
    from scipy.optimize import brentq

    level = brentq(lambda level: expit(strengths - level).sum() - count, strengths.min() - 30, strengths.max() + 30)
    return np.asarray(expit(strengths - level))
