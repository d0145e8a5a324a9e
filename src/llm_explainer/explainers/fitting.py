"""Fitting the work to the user's limits: on the classifier's calls, and on what those cost."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from llm_explainer.classifiers.survey import MOST_SETUP_CALLS
from llm_explainer.core.errors import CallLimitReached
from llm_explainer.core.example import CallPrice
from llm_explainer.core.options import Settings
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.explainer import CallBudgetOptions, Explainer
from llm_explainer.explainers.results import most_calls
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.metering.calls import CallLimit

_SMALLEST_BUDGET = 4  # beyond the set-up
_WORTH_SCORING = 16  # calls; if the scoring would leave the search fewer, the search gets them all
_FOR_LOST_REPLIES = 0.1  # of the cap. The edited texts are also shorter than the whole one, at whose price they count


@dataclass(frozen=True)
class Work:
    explainers: Sequence[Explainer]
    settings: Settings
    changes: dict[str, Any] = field(default_factory=dict)  # that were made to the user's options

    def changed(self, **changes: Any) -> "Work":
        explainers = [explainer.changed(**changes) for explainer in self.explainers]
        return Work(explainers, self.settings.changed(**changes), self.changes | changes)

    def most_calls(self, probe: Probe) -> int:
        return most_calls(self.explainers, probe, self.settings[ScoringOptions])


def fit_to_limit(work: Work, probe: Probe, calls: CallLimit) -> Work:
    """The work as it is if it fits, and otherwise with the largest `max_calls` that does."""
    if not calls.applies or (wanted := work.most_calls(probe)) <= calls.left:
        return work
    least = probe.example.setup_calls + _SMALLEST_BUDGET
    if fitting := _largest(work, [probe], least, lambda smaller: smaller.most_calls(probe) <= calls.left):
        return fitting
    # A higher limit lets a function's set-up grow, so the figure allows for all of that.
    needed = min(wanted, work.changed(max_calls=least).most_calls(probe))
    needed += MOST_SETUP_CALLS if probe.example.setup_calls else calls.used
    names, scores = " and ".join(each.name for each in work.explainers), work.settings[ScoringOptions].score
    raise CallLimitReached(
        f"{names}{' with scoring' * scores} could take more than {calls.limit:,.0f} classifier calls; "
        f"give --call-limit {needed} or more{', or --no-score' * scores}"
    )


def classifiers_share(cap: float, price: CallPrice, *, beside_an_llm: bool) -> float:
    """Of the cap. It does not depend on what is cached or spent, so that a repeat asks the same, and pays nothing."""
    return cap * (0.5 if beside_an_llm else 1) * (1 - _FOR_LOST_REPLIES) - price.worst


def cost_per_text(work: Work, probes: Sequence[Probe]) -> float:
    """Of the classifier's calls, at most."""
    return fmean(
        (work.most_calls(probe) + probe.example.setup_calls) * price.expected
        if (price := probe.example.call_price)
        else 0
        for probe in probes
    )


def fit_to_cap(work: Work, probes: Sequence[Probe], usd: float, *, sparingly: bool = False) -> Work | None:
    """The most work that costs at most `usd` a text, on average over the probes. None if no work does.

    `sparingly`, it even settles for a handful of calls.
    """

    def fits(smaller: Work) -> bool:
        return cost_per_text(smaller, probes) <= usd

    if fits(work):
        return work
    setup = max(probe.example.setup_calls for probe in probes)
    if fitting := _largest(work, probes, setup + _WORTH_SCORING, fits):
        return fitting
    unscored = work if "score" in work.settings.given else work.changed(score=False)
    least = setup + (_SMALLEST_BUDGET if sparingly else _WORTH_SCORING)
    return unscored if fits(unscored) else _largest(unscored, probes, least, fits)


def note_on_fit(changes: dict[str, Any]) -> str:
    done = [f"each method gets at most {changes['max_calls']} calls a text"] if "max_calls" in changes else []
    done += ["faithfulness is not scored"] if "score" in changes else []
    return f"To fit the cap, {' and '.join(done)}; a higher --max-cost would allow more."


def _largest(work: Work, probes: Sequence[Probe], least: int, fits: Callable[[Work], bool]) -> Work | None:
    usual = max(probe.example.setup_calls + each.most_calls(probe) for each in work.explainers for probe in probes)
    given = work.settings[CallBudgetOptions].max_calls
    budgets = range(min(least, given), given + 1) if given else range(least, max(least, usual) + 1)
    fitting = bisect_left(budgets, True, key=lambda budget: not fits(work.changed(max_calls=budget)))
    return work.changed(max_calls=budgets[fitting - 1]) if fitting else None
