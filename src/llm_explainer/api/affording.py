"""Whether the work on one text fits the user's cap, and making it fit where the classifier is paid for."""

from collections.abc import Sequence

from llm_explainer.core.errors import BudgetError
from llm_explainer.core.probe import Probe
from llm_explainer.core.target import TargetOptions, is_every_label
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.fitting import Work, classifiers_share, cost_per_text, fit_to_cap
from llm_explainer.metering.ledger import Ledger, dollars
from llm_explainer.metering.meter import current_meter


def within_cap(work: Work, probe: Probe, ledger: Ledger) -> Work:
    if (price := probe.example.call_price) is None or not price.expected:
        return work
    beside_an_llm = any(explainer.waits_for_server for explainer in work.explainers)
    # Only an assistant's folder has spent anything before, on other texts.
    cap = ledger.cap - ledger.committed + ledger.spent_by(current_meter().payer)
    usd = classifiers_share(round(cap, 9), price, beside_an_llm=beside_an_llm)
    if is_every_label(info := probe.example.classifier, work.settings[TargetOptions]):
        usd /= len(info.labels)
    if (fitting := fit_to_cap(work, [probe], usd, sparingly=True)) is None:
        raise BudgetError(
            f"{' and '.join(each.name for each in work.explainers)} cannot be fitted to the cap of {dollars(cap)}: "
            f"a call of {info.name} costs about {dollars(price.expected)}, and the whole work up to "
            f"{dollars(cost_per_text(work, [probe]))}; raise --max-cost"
        )
    return fitting


def check_affordable(explainers: Sequence[Explainer], probe: Probe, ledger: Ledger) -> None:
    """Refuse, before any work, what would not fit the LLM's context or the user's cap."""
    estimates = [(explainer.name, explainer.estimate(probe)) for explainer in explainers]
    for _, estimate in estimates:
        estimate.check_access()
    paid = [(name, estimate) for name, estimate in estimates if estimate.usd]
    if paid and (usd := sum(estimate.usd for _, estimate in paid)) > ledger.cap - ledger.committed:
        spent = dollars(ledger.committed) if ledger.committed else "nothing"
        raise BudgetError(
            f"{' and '.join(name for name, _ in paid)} with {paid[0][1].llm} would cost about {dollars(usd)}, "
            f"above the cap of {dollars(ledger.cap)}; {spent} was spent; raise --max-cost to allow it"
        )
