"""Fitting the work on one text to `call_limit`."""

from bisect import bisect_left
from collections.abc import Sequence

from llm_explainer.classifiers.survey import MOST_SETUP_CALLS
from llm_explainer.core.errors import CallLimitReached
from llm_explainer.core.options import Settings
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.explainer import CallBudgetOptions, Explainer
from llm_explainer.explainers.registry import find_explainer
from llm_explainer.explainers.results import most_calls
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.metering.calls import CallLimit

_SMALLEST_BUDGET = 4  # beyond the set-up


def fit_to_limit(
    explainers: Sequence[Explainer], probe: Probe, settings: Settings, calls: CallLimit
) -> tuple[Sequence[Explainer], Settings]:
    """The work as it is if it fits, and otherwise with the largest `max_calls` that does."""
    scoring, setup = settings[ScoringOptions], probe.example.setup_calls

    def given(budget: int) -> tuple[Sequence[Explainer], Settings]:
        smaller = settings.changed(max_calls=budget)
        return [find_explainer(explainer.name, smaller) for explainer in explainers], smaller

    def needs(budget: int) -> int:
        return most_calls(given(budget)[0], probe, scoring)

    if not calls.applies or (wanted := most_calls(explainers, probe, scoring)) <= calls.left:
        return explainers, settings
    least = setup + _SMALLEST_BUDGET
    most = settings[CallBudgetOptions].max_calls or setup + max(each.most_calls(probe) for each in explainers)
    budgets = range(least, max(least, most) + 1)
    if fitting := bisect_left(budgets, True, key=lambda budget: needs(budget) > calls.left):
        return given(budgets[fitting - 1])
    # A higher limit lets a function's set-up grow, so the figure allows for all of that.
    needed = min(wanted, needs(least)) + (MOST_SETUP_CALLS if setup else calls.used)
    raise CallLimitReached(
        f"{' and '.join(each.name for each in explainers)}{' with scoring' * scoring.score} could take more than "
        f"{calls.limit:,.0f} classifier calls; give --call-limit {needed} or more{', or --no-score' * scoring.score}"
    )
