"""The search on a text of more than a few units: a first guess, then rounds of measurements while they change it."""

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.errors import InputError, reraise_if_fatal
from llm_explainer.explainers.game import Game
from llm_explainer.explainers.search import guesses
from llm_explainer.explainers.search.descent import descend
from llm_explainer.explainers.search.fitting import MOST_REMOVED, plausible_tops, random_removals
from llm_explainer.explainers.search.flipping import shorten_flip
from llm_explainer.explainers.search.guesses import Guess, Relevances
from llm_explainer.explainers.search.ordering import descending
from llm_explainer.explainers.search.surrogate import DENSE, GUIDED, LONG, Surrogate

_CALLS_TO_UNCOVER, _FIRST_FLIP_CALLS, _MOST_DESCENT = 8, 10, 120
_SINGLES_UP_TO, _CALLS_BESIDE_SINGLES = 0.85, 60  # the share of the calls that different words may take
_FIRST_ROUND, _LARGEST_ROUND = 12, 96  # calls; each round has twice those of the one before
_PASSES_PER_CALL, _MOST_PASSES = 0.15, 6  # of relevance, in one round
_FOR_FLIP, _FOR_ORDERS = 0.3, 0.6  # shares of a round, and of what the flip leaves
_FEWEST_TO_CALIBRATE, _CALIBRATION_LIMITS = 6, (0.3, 10)
_HEAD = 3  # units
_SETTLED = 0.08  # the change in the effects, as a share of their size, below which a round has changed nothing
_SIGNIFICANT = 2  # deviations


def first_guess(game: Game, relevances: Relevances | None) -> Guess | None:
    """None if nothing tells of all units at once, and the calls are too few to try each different word."""
    if relevances:
        relevances.uncover(game.part(_CALLS_TO_UNCOVER))
        return relevances.guess()
    # Such as the model of an ICU stay, which has gradients and no relevance.
    if "gradients" in game.probe.example.classifier.abilities and game.left >= 8:
        strengths = descend(game.part(min(_MOST_DESCENT, game.left * 3 // 4)))
        return Guess(strengths, [strengths], in_log_odds=False)
    words = guesses.same_words(game)
    if (calls := int(guesses.unmeasured(game, words).sum())) > _SINGLES_UP_TO * game.left:
        return None
    guess = guesses.by_single_removals(game.part(max(calls, game.left - _CALLS_BESIDE_SINGLES)), words)
    return guesses.with_hidden_words(game.part(game.left // 2), guess, words)


class Rounds:
    """`earlier` are the masks that were measured before the guess."""

    def __init__(self, game: Game, seed: int, earlier: Masks, guess: Guess, relevances: Relevances | None) -> None:
        self._game, self._generator, self._guess = game, np.random.default_rng(seed), guess
        self._relevances, self._random = relevances, game.probe.masks([()])
        # Single removals are in the guess already, and must not count twice.
        self._masks = earlier[~guesses.remove_one_word(game, earlier)] if guess.in_log_odds else earlier
        self._added = {mask.tobytes() for mask in self._masks}
        self._surrogate = Surrogate(game, GUIDED if relevances else LONG, guess)

    def run(self) -> tuple[Floats, Floats]:
        """Each unit's effect, and its standard deviation."""
        game, calls = self._game, _FIRST_ROUND
        shorten_flip(game.part(min(_FIRST_FLIP_CALLS, game.left // 2)), descending(self._guess.effects))
        self._add(game.measured()[: 0 if self._guess.in_log_odds else None])
        self._surrogate.fit(self._masks)
        while left := game.left:
            effects, flip = self._surrogate.effects, self._flip_size()
            self._round(game.part(left if (is_last := left < 1.3 * calls) else calls))
            is_settled = flip == self._flip_size() and _are_alike(effects, self._surrogate.effects)
            if is_last or left == game.left or (is_settled and calls > 2 * _FIRST_ROUND):
                break
            calls = min(2 * calls, _LARGEST_ROUND)
        self._surrogate.fit(self._masks)
        effects, deviations = self._surrogate.effects, self._surrogate.deviations
        if self._guess.unseen is not None:
            effects = np.where(self._guess.unseen & (np.abs(effects) < _SIGNIFICANT * deviations), 0, effects)
        factor = self._calibration(effects)
        return factor * effects, factor * deviations

    def _calibration(self, effects: Floats) -> float:
        """The smooth term can take a share of what words do together. This gives it back, by a regression of the falls
        under random removals on those that the effects predict."""
        masks = self._random[self._random.mean(axis=1) <= MOST_REMOVED]
        odds, predicted = self._game.odds(masks), masks @ effects
        if len(masks) < _FEWEST_TO_CALIBRATE or not predicted.any():
            return 1
        return float(np.clip(predicted @ (odds[0] - odds) / (predicted @ predicted), *_CALIBRATION_LIMITS))

    def _round(self, game: Game) -> None:
        """Random removals teach the effects, plausible orders test the ranking, and the rest shortens the flip."""
        at_random, tops = self._plan_with(self._relevances, game) if self._relevances else self._plan_blind(game)
        self._random = np.vstack([self._random, at_random])
        self._add(np.vstack([at_random, tops]))
        self._surrogate.fit(self._masks)
        known = len(game.measured())
        shorten_flip(game, descending(self._surrogate.effects))
        self._add(game.measured()[known:])

    def _plan_blind(self, game: Game) -> tuple[Masks, Masks]:
        """A round's random removals and tops of orders, for a classifier without relevance."""
        return self._draw(game.left - int(game.left * _FOR_FLIP), _FOR_ORDERS)

    def _plan_with(self, relevances: Relevances, game: Game) -> tuple[Masks, Masks]:
        """The same with relevance. It is propagated through some of the random removals, which renews the guess."""
        passes = min(_MOST_PASSES, round(_PASSES_PER_CALL * game.left))
        count, dense_from = game.left - int(game.left * _FOR_FLIP) - 2 * passes, 2 * game.size
        contexts = random_removals(passes, game.size, MOST_REMOVED, self._generator)
        # Relevance gives a good order already, which only many measurements can better.
        at_random, tops = self._draw(count, _FOR_ORDERS if len(self._masks) >= dense_from else 0)
        relevances.add(game, contexts)
        prior = DENSE if len(self._masks) + count >= dense_from else GUIDED
        self._surrogate = Surrogate(self._game, prior, relevances.guess())
        return np.vstack([contexts, at_random]), tops

    def _draw(self, count: int, for_orders: float) -> tuple[Masks, Masks]:
        """So many masks: random removals, and for the share `for_orders`, the tops of plausible orders."""
        pairs = int(for_orders * count / 2)
        at_random = random_removals(count - 2 * pairs, self._game.size, MOST_REMOVED, self._generator)
        return at_random, plausible_tops(self._surrogate, pairs, self._generator)

    def _add(self, masks: Masks) -> None:
        """Measures them, for the next fit."""
        self._game.logits(masks)
        new = {mask.tobytes(): mask for mask in masks if mask.tobytes() not in self._added}
        self._added.update(new)
        self._masks = np.vstack([self._masks, *new.values()])

    def _flip_size(self) -> int:
        return 0 if (flip := self._game.smallest_flip()) is None else int(flip.sum())


def _are_alike(before: Floats, after: Floats) -> bool:
    same_head = set(descending(before)[:_HEAD]) == set(descending(after)[:_HEAD])
    return same_head and bool(np.linalg.norm(after - before) <= _SETTLED * np.linalg.norm(before))


def relevances_of(game: Game) -> Relevances | None:
    try:
        return Relevances(game) if game.has_relevance and game.left >= 2 else None
    except InputError as error:  # a user's own Classifier can wrap one that has relevance, without passing it on
        reraise_if_fatal(error)
        game.has_relevance = False
        return None
