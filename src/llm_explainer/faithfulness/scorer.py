"""Scoring an explanation as the user's options say. It is a versioned stage, as the methods are."""

from llm_explainer.core.explanation import Faithfulness, Scores
from llm_explainer.core.options import MethodOptions, option
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness import metrics
from llm_explainer.faithfulness.imputation import imputing
from llm_explainer.faithfulness.limits import calls_for_limits, find_limits
from llm_explainer.metering.meter import current_meter
from llm_explainer.metering.tape import Stage

VERSION = 1  # raise it whenever the same scores could get other figures


class ScoringOptions(MethodOptions):
    heading = "scoring"
    score: bool = option(True, "skip the faithfulness scores")
    exact: bool = option(False, "score every step, also above 64 units")
    normalise: bool | None = option(None, "find the best and worst order of texts up to 10 units (default: in a run)")
    beam: int | None = option(None, "search for those orders in longer texts too; slow", "N", ge=1, le=1000)


def score_faithfulness(probe: Probe, scores: Scores, options: ScoringOptions) -> Faithfulness | None:
    """None also if every score is missing, since there is then no order to test."""
    if not options.score or all(value is None for value in scores):
        return None

    def compute(probe: Probe) -> Faithfulness:
        limits = find_limits(probe, options.beam) if _wants_limits(options) else None
        figures = metrics.score(probe, scores, exact=options.exact, seed=options.seed, limits=limits)
        return figures.model_copy(update={"version": VERSION})

    def rebuild(closed: Probe) -> Faithfulness:
        return compute(imputing(closed)).model_copy(update={"rebuilt": True})

    stage = Stage("faithfulness", {"scorer": VERSION}, Faithfulness, compute, rebuild, [options], list(scores))
    return current_meter().tape.run(stage, probe)


def calls_to_score(probe: Probe, options: ScoringOptions, methods: int) -> float:
    """About how many each of a text's explanations takes. The `methods` share the floor and the limits."""
    if not options.score:
        return 0
    own = metrics.calls_for_curves(probe, exact=options.exact)
    limits = calls_for_limits(probe.size, options.beam) if _wants_limits(options) else 0
    return own + (own * metrics.FLOOR_DRAWS + limits) / methods


def _wants_limits(options: ScoringOptions) -> bool:
    return bool(options.normalise or options.beam)
