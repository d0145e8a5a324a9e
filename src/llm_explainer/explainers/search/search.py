"""The search as a whole, and how it divides its calls."""

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings import findings
from llm_explainer.explainers.findings.span_index import SpanIndex
from llm_explainer.explainers.game import Game
from llm_explainer.explainers.search.descent import descend
from llm_explainer.explainers.search.fitting import FEW_UNITS, order_few, sample_orders
from llm_explainer.explainers.search.flipping import shorten_flip
from llm_explainer.explainers.search.surrogate import LONG, SHORT, Surrogate
from llm_explainer.faithfulness.curves import Indices

FINDINGS_FROM = 300  # calls; a smaller budget goes to the scores alone
_USUAL_DESCENT = 120  # calls; beyond this, hard masks teach more than gradients do, except in a long text
_DECIMALS = 9  # below this is rounding, which must not pass for a sign or break a tie


def rank_search(probe: Probe, max_calls: int, seed: int) -> Attribution:
    reports = max_calls + probe.example.setup_calls >= FINDINGS_FROM
    game = Game(probe, max_calls - reports * findings.CALLS)
    if game.left:
        game.odds(probe.masks([range(game.size)]))
    scores = _search_few(game, seed) if game.size <= FEW_UNITS else _search_many(game, seed)
    found = findings.find(probe, SpanIndex(probe.example), scores, spare_calls=game.left) if reports else None
    return Attribution(scores=scores.tolist(), findings=found)


def refine(probe: Probe, scores: Floats, hints: Masks, calls: int, seed: int) -> Floats:
    """Search on from `scores` with all that the probe has measured since, such as the masks in `hints`."""
    game = Game(probe, calls)
    if game.size <= FEW_UNITS:
        return _search_few(game, seed)
    helpful = hints[game.odds(hints) < game.odds(probe.masks([()]))]
    order = shorten_flip(game, _descending(game.side * scores), helpful.sum(axis=0) > 0)
    surrogate = Surrogate(game, LONG, game.side * scores)
    surrogate.fit()  # a first fit learns which units matter
    return _scores(game, surrogate, order)


def _search_few(game: Game, seed: int) -> Floats:
    surrogate = Surrogate(game, SHORT)
    return _scores(game, surrogate, order_few(game, surrogate, seed))


def _search_many(game: Game, seed: int) -> Floats:
    descent = min(max(_USUAL_DESCENT, game.size * 5 // 4), game.left * 3 // 4)
    guess = descend(game.part(descent)) if game.has_gradients else None
    surrogate = Surrogate(game, LONG, guess)
    sample_orders(game.part(game.left - max(0, game.left - 40) // 3), surrogate, seed, informed=guess is not None)
    strengths = surrogate.effects
    if guess is not None:  # the fit is trusted as far as it has measurements for each unit
        weights = (len(surrogate.odds), 2 * game.size)
        strengths = np.dot(weights, [part / (part.std() + 1e-12) for part in (strengths, guess)])
    return _scores(game, surrogate, shorten_flip(game, _descending(strengths)))


def _scores(game: Game, surrogate: Surrogate, order: Indices) -> Floats:
    """Sort the fitted effects and assign them in the searched order, so that scores and ranking agree."""
    surrogate.fit()
    return np.asarray(game.side * -np.sort(-surrogate.effects.round(_DECIMALS))[np.argsort(order)] + 0.0)


def _descending(strengths: Floats) -> Indices:
    return np.argsort(-strengths.round(_DECIMALS), kind="stable")
