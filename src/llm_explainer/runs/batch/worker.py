"""The work on one document. Conversations stay in this process; all else goes to where the classifier is."""

import json
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, Stopped, Unavailable, first_line, reraise_if_fatal
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import Progress, silent
from llm_explainer.explainers.explainer import Estimate, Explainer
from llm_explainer.explainers.results import attribute, scored
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.metering.cassette import Exchange, as_exchanges
from llm_explainer.metering.ledger import Payer
from llm_explainer.metering.meter import current_meter
from llm_explainer.metering.tape import Tape
from llm_explainer.runs.batch.admission import Admission
from llm_explainer.runs.batch.affording import budget_of
from llm_explainer.runs.batch.preparation import Prepared
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import Cluster
from llm_explainer.runs.folder import MethodOutcome, RunFolder
from llm_explainer.runs.intake import Document

FAILURES_IN_A_ROW = 25
_PACKAGES = ("llm-explainer", "torch", "transformers", "shap", "captum", "openai")

Transcript = tuple[Exchange, ...]


@dataclass(frozen=True)
class _Explained:
    """A method's scores, which have yet to be scored for faithfulness."""

    name: str
    attribution: Attribution
    seconds: float


class Worker:
    def __init__(self, prepared: Prepared, folder: RunFolder) -> None:
        self._prepared, self._folder, self._ledger = prepared, folder, prepared.meter.ledger
        self._scoring = prepared.settings[ScoringOptions]
        self._admission = Admission(prepared)
        self._conversations = threading.Semaphore(prepared.concurrency)
        self._packages = json.dumps({package: version(package) for package in _PACKAGES})
        self._lock = threading.Lock()
        self._streaks: Counter[str] = Counter()
        self.done = self.failures = 0

    def __call__(self, place: int) -> None:
        number, document = self._folder.queued(place)
        finished = self._folder.finished_methods(document.id)
        waiting = [explainer for explainer in self._prepared.explainers if explainer.name not in finished]
        with self._admission.of(document, waiting) as probe, self._within_cap(document, waiting):
            if with_llm := [explainer for explainer in waiting if explainer.uses_llm]:
                with self._conversations:
                    probe, conversations = self._converse(number, document, probe, with_llm)
                for explained, transcript in conversations:
                    for outcome in self._finish(document, probe, [explained]):
                        self._store(number, document, outcome, transcript)
            for outcome in self._finish(document, probe, [each for each in waiting if each not in with_llm]):
                self._store(number, document, outcome)
        with self._lock:
            self.done += 1

    def _within_cap(self, document: Document, explainers: Sequence[Explainer]) -> AbstractContextManager[None]:
        """Near the cap, fewer documents of a paid classifier are under way at once, so that those can finish."""
        with suppress(InputError):  # each method meets it again, and stores it as its failure
            price = self._prepared.classifier.call_price(document.segments)
            if price and price.expected and not any(explainer.uses_llm for explainer in explainers):
                calls = 2 * budget_of(self._prepared.settings) * len(explainers)
                return self._ledger.admitting(document.id, 0, calls * price.expected)
        return nullcontext()

    def _converse(
        self, number: int, document: Document, probe: Probe | None, explainers: list[Explainer]
    ) -> tuple[Probe | None, list[tuple[_Explained, Transcript]]]:
        meter, estimates = current_meter(), {}
        for explainer in explainers:
            try:
                self._check_stop("")
                with meter.opened(payer=Payer(document.id, explainer.name)):
                    probe = probe or self._prepared.probes.probe(self._prepared.classifier, document)
                    estimates[explainer] = explainer.estimate(probe)
            except Exception as error:
                self._store(number, document, _failed(explainer.name, error))
        conversations = []
        with self._ledger.admitting(document.id, *self._needs(list(estimates.values()))):
            for explainer in estimates:
                assert probe is not None
                with meter.opened(payer=Payer(document.id, explainer.name), tape=(tape := Tape())):
                    try:
                        explained = _explain(explainer, probe, self._check_stop)
                    except Exception as error:
                        self._store(number, document, _failed(explainer.name, error), as_exchanges(tape.transcript))
                    else:
                        conversations.append((explained, as_exchanges(tape.transcript)))
        return probe, conversations

    def _needs(self, estimates: list[Estimate]) -> tuple[float, float]:
        """What a document is expected to need of the cap, and a generous figure; the last request must fit too."""
        for estimate in estimates:
            self._ledger.check_may_pay(estimate.llm, estimate.largest_reservation)
        reservation = max((each.largest_reservation for each in estimates), default=0)
        return sum(e.usd for e in estimates) + reservation, sum(e.generous_usd for e in estimates) + reservation

    def _finish(
        self, document: Document, probe: Probe | None, work: Sequence[Explainer | _Explained]
    ) -> Iterator[MethodOutcome]:
        classifier = self._prepared.classifier
        task = partial(_outcomes, self._prepared.probes, self._scoring, document, work)
        if not isinstance(classifier, Cluster):
            yield from task(probe, self._check_stop, classifier)
        elif work:
            try:
                yield from classifier.perform(partial(task, None, silent))
            except Exception as error:
                yield from [_failed(item.name, error) for item in work]

    def _store(self, number: int, document: Document, outcome: MethodOutcome, transcript: Transcript = ()) -> None:
        irregular = self._prepared.meter.tally.take(payer := Payer(document.id, outcome.method))
        if result := outcome.explanation:  # the ledger also knows what was paid before a restart
            paid = {"usd": self._ledger.spent_by(payer), "irregular_answers": irregular}
            outcome = replace(outcome, explanation=result.model_copy(update=paid))
        self._folder.store(number, outcome, transcript, self._packages)
        with self._lock:
            self.failures += outcome.error is not None
            if not outcome.the_documents_fault:
                self._streaks[outcome.method] = self._streaks[outcome.method] + 1 if outcome.error else 0
            if self._streaks[outcome.method] >= FAILURES_IN_A_ROW:
                raise Unavailable(f"{outcome.method} failed on {FAILURES_IN_A_ROW} documents in a row: {outcome.error}")

    def _check_stop(self, _message: str) -> None:
        if self._prepared.meter.pace.stop.is_set():
            raise Stopped


def _explain(explainer: Explainer, probe: Probe, progress: Progress) -> _Explained:
    start = time.perf_counter()
    return _Explained(explainer.name, attribute(explainer, probe, progress), time.perf_counter() - start)


def _outcomes(
    probes: ProbeFactory,
    scoring: ScoringOptions,
    document: Document,
    work: Sequence[Explainer | _Explained],
    probe: Probe | None,
    progress: Progress,
    classifier: Classifier,
) -> Iterator[MethodOutcome]:
    """Runs where the classifier is: it explains what has not been explained yet, and scores it."""
    for item in work:
        try:
            with current_meter().opened(payer=Payer(document.id, item.name)):
                probe = probe or probes.probe(classifier, document)
                explained = item if isinstance(item, _Explained) else _explain(item, probe, progress)
                result = scored(item.name, explained.attribution, probe, scoring, progress)
            outcome = MethodOutcome(item.name, result, seconds=explained.seconds)
        except Exception as error:
            outcome = _failed(item.name, error)
        yield outcome


def _failed(method: str, error: Exception) -> MethodOutcome:
    """One document's failure, unless it is one that no other document could escape."""
    reraise_if_fatal(error)
    if not isinstance(error, ExplainerError):
        return MethodOutcome(method, error=f"{type(error).__name__}: {first_line(error)}")
    return MethodOutcome(method, error=str(error), the_documents_fault=isinstance(error, InputError))
