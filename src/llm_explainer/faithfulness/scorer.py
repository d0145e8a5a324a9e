"""Scoring an explanation as the user's options say. It is a versioned stage, as the methods are."""

from llm_explainer.core.explanation import Faithfulness, Scores
from llm_explainer.core.options import MethodOptions, option
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness import metrics
from llm_explainer.faithfulness.imputation import imputing
from llm_explainer.faithfulness.limits import calls_for_limits, find_limits
from llm_explainer.faithfulness.prediction import DELETIONS, EXACT_DELETIONS, fresh_deletions
from llm_explainer.metering.meter import current_meter
from llm_explainer.metering.tape import Stage

VERSION = 2  # raise it whenever the same scores could get other figures


class ScoringOptions(MethodOptions):
    heading = "scoring"
    score: bool = option(True, "skip the faithfulness scores")
    exact: bool = option(False, f"score every step, and predict {EXACT_DELETIONS} deletions in place of {DELETIONS}")
    normalise: bool | None = option(None, "find the best and worst order of texts up to 10 units (default: in a run)")
    beam: int | None = option(None, "search for those orders in longer texts too; slow", "N", ge=1, le=1000)


def score_faithfulness(
    probe: Probe, scores: Scores, options: ScoringOptions, *, signed: bool = True
) -> Faithfulness | None:
    """None also if every score is missing, since there is then no order to test."""
    if not options.score or all(value is None for value in scores):
        return None

    def compute(probe: Probe) -> Faithfulness:
        floor, rebuilt = metrics.random_scores(probe, options.seed), probe.closed
        # A score with no sign says how much a unit matters to the decision, which may have gone against the target.
        side = 1 if signed or probe.chooses(probe.original()) else -1
        for_target = [value and side * value for value in scores]
        if probe.example.noise_by_label and not rebuilt:  # a method fits the noise in the answers that it saw
            probe = current_meter().tape.asking_again(probe)
        limits = find_limits(imputing(probe) if rebuilt else probe, options.beam) if _wants_limits(options) else None
        deletions = fresh_deletions(probe, options.seed, _deletions(options)) if signed and not rebuilt else None
        figures = metrics.score(
            probe, for_target, exact=options.exact, floor_scores=floor, deletions=deletions, limits=limits
        )
        figures = figures if signed else metrics.without_signs(figures)
        return figures.model_copy(update={"version": VERSION, "rebuilt": rebuilt})

    stage = Stage("faithfulness", {"scorer": VERSION}, Faithfulness, compute, compute, [options], list(scores))
    return current_meter().tape.run(stage, probe)


def calls_to_score(probe: Probe, options: ScoringOptions, methods: int) -> float:
    """About how many each of a text's explanations takes. The `methods` share all but their own curves."""
    return _calls(probe, options, methods, at_most=False) / methods


def most_calls_to_score(probe: Probe, options: ScoringOptions, methods: int) -> int:
    """What scoring all of a text's `methods` never passes, the whole text included."""
    return _calls(probe, options, methods, at_most=True)


def _calls(probe: Probe, options: ScoringOptions, methods: int, *, at_most: bool) -> int:
    if not options.score:
        return 0
    own, floor = metrics.calls_for_curves(probe, exact=options.exact, at_most=at_most)
    limits = calls_for_limits(probe.size, options.beam) if _wants_limits(options) else 0
    every_subset = len(probe.example.classifier.removals) << probe.size
    return min(1 + own * methods + floor + _deletions(options) + limits, every_subset)


def _deletions(options: ScoringOptions) -> int:
    return EXACT_DELETIONS if options.exact else DELETIONS


def _wants_limits(options: ScoringOptions) -> bool:
    return bool(options.normalise or options.beam)
