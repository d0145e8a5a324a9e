"""What an audit's or a check's calls cost, when the classifier is paid for, and how many the cap allows."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from llm_explainer.auditing.plan import FEWEST_CALLS, Plan
from llm_explainer.classifiers.loading import Model, classifier_loader, may_be_paid
from llm_explainer.core.errors import BudgetError, InputError
from llm_explainer.core.example import CallPrice
from llm_explainer.core.options import Settings
from llm_explainer.explainers.fitting import classifiers_share
from llm_explainer.metering.ledger import dollars
from llm_explainer.runs.intake import Document

_SAMPLE = 200  # documents
_SHORT_TEXT = 16  # words


@dataclass(frozen=True)
class Prices:
    """Of one call, on average: on a whole document, and on one of the search's short texts."""

    whole: CallPrice
    short: CallPrice

    @classmethod
    def find(cls, model: Model | None, settings: Settings, documents: Sequence[Document]) -> "Prices | None":
        """None if the calls are free. Nothing is sent, and no weights are loaded."""
        if not may_be_paid(model, settings):
            return None
        classifier, found = classifier_loader(model, settings, None)(), []
        for document in documents[:_SAMPLE]:
            whole = document.segments
            short = [" ".join(text.split()[:_SHORT_TEXT]) for text in whole]
            with suppress(InputError):
                found.append([price for texts in (whole, short) if (price := classifier.call_price(texts))])
        means = [
            CallPrice(expected=fmean(each.expected for each in prices), worst=fmean(each.worst for each in prices))
            for prices in zip(*found, strict=True)
        ]
        return cls(*means) if means and means[0].expected else None

    def cost(self, plan: Plan, before: int, *, worst: bool = False) -> float:
        """If every call of the plan is made. `before` are those of the set-up and the documents."""
        whole, short = (price.worst if worst else price.expected for price in (self.whole, self.short))
        return plan.short_calls * short + (before + plan.calls - plan.short_calls) * whole

    def call_limit(self, usual: Plan, before: int, cap: float, *, beside_an_llm: bool) -> int:
        """The highest under which the plan fits the cap."""
        usd = classifiers_share(cap, self.whole, beside_an_llm=beside_an_llm)
        limits = range(before + FEWEST_CALLS + usual.criteria, before + usual.calls + 1)
        if fitting := bisect_left(limits, True, key=lambda limit: self.cost(usual.within(limit, before), before) > usd):
            return limits[fitting - 1]
        least = self.cost(usual.within(limits[0], before), before) + self.whole.worst
        needed = least / classifiers_share(1, CallPrice(expected=0, worst=0), beside_an_llm=beside_an_llm)
        raise BudgetError(
            f"the cap of {dollars(cap)} is too low: the smallest audit of these documents needs about "
            f"{dollars(needed * 1.05)}; raise --max-cost, or audit a --sample"
        )
