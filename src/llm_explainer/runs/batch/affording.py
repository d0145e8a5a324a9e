"""Sharing a run's cap among its documents, when the classifier is paid for."""

from contextlib import suppress
from itertools import islice
from typing import Any

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import UnitKind
from llm_explainer.core.options import Settings
from llm_explainer.core.probe import Probe
from llm_explainer.core.target import TargetOptions
from llm_explainer.explainers.explainer import CallBudgetOptions
from llm_explainer.explainers.fitting import Work, classifiers_share, fit_to_cap, note_on_fit
from llm_explainer.explainers.search.rank_search import DEAR_CALLS
from llm_explainer.metering.meter import MeterOptions, current_meter
from llm_explainer.runs.batch.facts import Facts
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.options import BatchOptions

FACT = "fitted to the cap"
_SAMPLE = 40  # documents


def is_dear(classifier: Classifier, intake: Intake) -> bool:
    """Whether each call costs money, or a pass of an LLM."""
    for document in islice(intake, _SAMPLE):
        with suppress(InputError):
            return classifier.call_price(document.segments) is not None
    return False


def within_cap(work: Work, classifier: Classifier, intake: Intake, unit: UnitKind, stored: Facts) -> Work:
    """A folder goes on as it began. If no depth lets all the documents fit, it is the usual one, as far as it goes."""
    cap, given = work.settings[MeterOptions].max_cost, work.settings[CallBudgetOptions].max_calls
    if stored or cap is None:
        earlier: dict[str, Any] = dict(stored.get(FACT) or {})
        if given and given < earlier.get("max_calls", 0):  # the user's limit holds, and the folder then objects
            del earlier["max_calls"]
        return work.changed(**earlier) if earlier else work
    probes = _rehearsed_probes(work, classifier, intake, unit)
    prices = [probe.example.call_price for probe in probes if probe.example.call_price]
    if not any(price.expected for price in prices):
        return work
    beside_an_llm = any(explainer.waits_for_server for explainer in work.explainers)
    usd = classifiers_share(cap, max(prices, key=lambda price: price.worst), beside_an_llm=beside_an_llm)
    count, batch = intake.report.documents, work.settings[BatchOptions]
    if batch.sample and batch.sampling == "even":  # which may classify the whole file first
        usd -= (
            count * sum(p.example.setup_calls + 1 for p in probes) * sum(p.expected for p in prices) / len(probes) ** 2
        )
    return fit_to_cap(work, probes, usd / min(count, batch.sample or count)) or work


def notes_on(work: Work) -> list[str]:
    return [note_on_fit(work.changes).replace("--max-cost", "--max-cost, with another --out,")] if work.changes else []


def budget_of(settings: Settings) -> int:
    """The calls for which a dear classifier is set up."""
    return settings[CallBudgetOptions].max_calls or DEAR_CALLS


def _rehearsed_probes(work: Work, classifier: Classifier, intake: Intake, unit: UnitKind) -> list[Probe]:
    """Of documents from all over the file. A paid classifier is sent nothing for them."""
    target, probes = work.settings[TargetOptions], []
    documents = list(islice(intake, 0, None, max(1, intake.report.documents // _SAMPLE)))
    with current_meter().rehearsing():
        fresh = classifier.for_budget(budget_of(work.settings))
        for document in documents:
            with suppress(InputError):
                source = target.source(document.text, document.pair, unit)
                if (price := fresh.call_price(source.segments)) and price.expected:
                    probes.append(Probe(fresh, fresh.encode(source)))
    return probes
