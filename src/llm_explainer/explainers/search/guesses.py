"""The best cheap guess at each unit's effect, from which the search starts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.explainers.game import Game
from llm_explainer.faithfulness.curves import Indices

NO_EFFECT = 1e-9  # in log-odds; less is rounding
_HIDDEN_SHARE = 0.3  # of what a word does alone, since among its stand-ins it does less


@dataclass(frozen=True)
class Guess:
    """`views` are opinions on the effects, towards each of which a fit may lean.

    Effects that are not `in_log_odds` are right only up to a factor. `unseen` are the units whose removal did nothing.
    """

    effects: Floats
    views: Sequence[Floats] = ()
    in_log_odds: bool = True
    unseen: Masks | None = None


class Relevances:
    """Relevance propagation on the whole text, and on copies of it that lack some units."""

    def __init__(self, game: Game) -> None:
        self._whole = game.relevance(game.probe.masks([()]))[0]
        self._sums, self._counts, self._uncovered = self._whole.copy(), np.ones(game.size), self._whole

    def guess(self) -> Guess:
        mean = self._sums / self._counts
        return Guess(
            mean + (self._uncovered - self._whole) / 2, [mean, self._whole, self._uncovered], in_log_odds=False
        )

    def add(self, game: Game, removed: Masks) -> None:
        """A unit's mean relevance among random companions predicts other removals better than any one pass."""
        if len(removed):
            self._sums += self._of(game, removed).sum(axis=0)
            self._counts += (~removed).sum(axis=0)

    def uncover(self, game: Game) -> None:
        """Deletes the strongest units, twice as many each time, and looks again: they may have hidden others."""
        removed, count, found = np.zeros(game.size, dtype=bool), max(1, game.size // 64), [self._whole]
        while game.left >= 2 and count < game.size // 2 and not game.flips(removed[None])[0]:
            removed[np.argsort(np.where(removed, np.inf, -found[-1]), kind="stable")[: count - removed.sum()]] = True
            found.append(np.where(removed, found[-1], self._of(game, removed[None])[0]))
            count *= 2
        self._uncovered = np.mean(found, axis=0)

    def _of(self, game: Game, removed: Masks) -> Floats:
        """The size of relevances varies much from pass to pass, so each is scaled to that of the whole text's."""
        found = game.relevance(removed)
        return np.asarray(found * ((~removed @ np.abs(self._whole)) / (np.abs(found).sum(axis=1) + 1e-12))[:, None])


def same_words(game: Game) -> list[list[int]]:
    """The units, with all the occurrences of a word together."""
    groups = defaultdict(list)
    for number, unit in enumerate(game.probe.example.units):
        groups[unit.text.casefold()].append(number)
    return list(groups.values())


def word_numbers(game: Game) -> Indices:
    """For each unit, its word's place in `same_words`."""
    numbers = np.zeros(game.size, dtype=np.intp)
    for number, word in enumerate(same_words(game)):
        numbers[word] = number
    return numbers


def unmeasured(game: Game, unit_sets: Sequence[Sequence[int]]) -> Masks:
    """Whether the removal of each would take a call. Another label's search may have paid for it."""
    known = {tuple(np.flatnonzero(mask).tolist()) for mask in game.measured()}
    return np.array([tuple(units) not in known for units in unit_sets], dtype=bool)


def remove_one_word(game: Game, masks: Masks) -> Masks:
    """Whether each removes only occurrences of one word, and not the whole text."""
    words = word_numbers(game)
    return np.array([len(set(words[mask])) == 1 and not mask.all() for mask in masks], dtype=bool)


def by_single_removals(game: Game, words: list[list[int]]) -> Guess:
    """Removes each word with all its occurrences. Then, for the strongest words first, each occurrence alone."""
    shared, falls = np.zeros(game.size), _falls(game, words)
    for word, fall in zip(words, falls, strict=True):
        shared[word] = fall / len(word)
    repeated = [words[n] for n in np.argsort(-np.abs(falls), kind="stable") if len(words[n]) > 1 and falls[n]]
    singles, alone = [unit for word in repeated for unit in word], shared.copy()
    is_new = unmeasured(game, [[unit] for unit in singles])
    singles = list(compress(singles, ~is_new | (is_new.cumsum() <= game.left)))
    alone[singles] = _falls(game, [[unit] for unit in singles])
    return Guess((alone + shared) / 2, [alone, shared], unseen=shared == 0)


def with_hidden_words(game: Game, guess: Guess, words: list[list[int]]) -> Guess:
    """A word whose removal did nothing may be one of several that stand in for each other. It shows when kept alone.

    Such words are tried in groups, and only a group that has an effect is halved.
    """
    assert guess.unseen is not None
    quiet = [word for word in words if guess.unseen[word[0]]]
    if 2 * len(quiet) < len(words):
        return guess
    alone, size = np.zeros(game.size), 4 * -(-len(quiet) // max(1, game.left))
    groups = [quiet[start : start + size] for start in range(0, len(quiet), size)]
    while groups := groups[: game.left]:
        unit_sets = [[unit for word in group for unit in word] for group in groups]
        odds = game.odds(~game.probe.masks([(), *unit_sets]))
        gains = _rounded(odds[1:] - odds[0])
        for units, gain in zip(unit_sets, gains, strict=True):
            alone[units] = gain / len(units)
        strongest = [groups[n] for n in np.argsort(-np.abs(gains), kind="stable") if gains[n] and len(groups[n]) > 1]
        groups = [half for group in strongest for half in (group[: len(group) // 2], group[len(group) // 2 :])]
    return Guess(guess.effects + _HIDDEN_SHARE * alone, [*guess.views, alone], unseen=guess.unseen & (alone == 0))


def _falls(game: Game, unit_sets: Sequence[Sequence[int]]) -> Floats:
    odds = game.odds(game.probe.masks([(), *unit_sets]))
    return _rounded(odds[0] - odds[1:])


def _rounded(changes: Floats) -> Floats:
    return np.where(np.abs(changes) < NO_EFFECT, 0, changes)
