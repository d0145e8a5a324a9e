"""The search as a whole, and how it divides its calls."""

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings import findings
from llm_explainer.explainers.findings.span_index import SpanIndex
from llm_explainer.explainers.game import Game
from llm_explainer.explainers.search.fitting import effects_of_few, order_few
from llm_explainer.explainers.search.flipping import shorten_flip
from llm_explainer.explainers.search.ordering import along, descending, head_first
from llm_explainer.explainers.search.rank_search import FEW_UNITS
from llm_explainer.explainers.search.rounds import Rounds, first_guess, relevances_of
from llm_explainer.explainers.search.screening import screen
from llm_explainer.explainers.search.surrogate import SHORT, SHORT_EFFECTS, Surrogate

_LEAST_SHARE = 0.1  # of a flip's measured effect, which its units get even if the fit saw nothing in them
_CHANCE_FLIP = 0.2  # of the units; a larger flip is one of the screening's removals, and says little of the order


def rank_search(probe: Probe, calls: int, seed: int, *, with_findings: bool = False) -> Attribution:
    """The findings take their own calls, beside these."""
    game = Game(probe, calls)
    if game.left:
        game.odds(probe.masks([range(game.size)]))
    if game.size <= FEW_UNITS:
        order, surrogate = order_few(game, Surrogate(game, SHORT), seed), Surrogate(game, SHORT_EFFECTS)
        scores, deviations = game.side * along(effects_of_few(game, surrogate, seed), order) + 0.0, surrogate.deviations
    else:
        scores, deviations = _scores_of_many(game, seed)
    found = findings.find(probe, SpanIndex(probe.example), scores, spare_calls=game.left) if with_findings else None
    return Attribution(scores=scores.tolist(), score_noise=float(np.median(deviations)), findings=found)


def refine(probe: Probe, scores: Floats, hints: Masks, calls: int) -> Floats:
    """Looks for a smaller flip with the help of the masks in `hints`, and puts it at the head of the scores."""
    game = Game(probe, calls)
    effects = game.side * scores
    hints = hints[probe.can_answer(hints, game.removal)] if probe.closed else hints[: game.left]
    helpful = hints[game.odds(hints) < game.odds(probe.masks([()]))]
    shorten_flip(game, descending(effects), helpful.sum(axis=0) > 0)
    flip = game.smallest_flip()
    is_first_already = flip is None or (flip[descending(effects)[: flip.sum()]].all() and effects[flip].min() > 0)
    return scores if is_first_already else _with_flip_first(game, effects, flip)


def _scores_of_many(game: Game, seed: int) -> tuple[Floats, Floats]:
    earlier, relevances = game.measured(), relevances_of(game)
    if guess := first_guess(game, relevances):
        effects, deviations = Rounds(game, seed, earlier, guess, relevances).run()
        return _with_flip_first(game, effects, game.smallest_flip()), deviations
    effects, deviations = screen(game, seed)
    flip = game.smallest_flip()
    return _with_flip_first(game, effects, flip if flip is None or flip.mean() <= _CHANCE_FLIP else None), deviations


def _with_flip_first(game: Game, effects: Floats, flip: Masks | None) -> Floats:
    """The scores for the target, whose order starts with the smallest set of units that changes the decision."""
    if flip is not None:
        whole, flipped = game.odds(np.array([np.zeros_like(flip), flip]))
        effects = np.where(flip, np.maximum(effects, _LEAST_SHARE * (whole - flipped) / flip.sum()), effects)
    return np.asarray(game.side * along(effects, head_first(descending(effects), flip)) + 0.0)
