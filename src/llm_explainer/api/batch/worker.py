"""The work on one document. Conversations stay in this process; all else goes to where the classifier is."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from llm_explainer.api.batch.plan import Aim, Arm
from llm_explainer.api.batch.preparation import Prepared
from llm_explainer.api.explainer import Speaker, attribute, scored
from llm_explainer.api.options import Settings
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, Stopped, Unavailable, first_line
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe, Progress
from llm_explainer.engine.cassette import Exchange, as_exchanges
from llm_explainer.engine.estimate import Estimate, estimate
from llm_explainer.engine.scheme import Scheme
from llm_explainer.engine.tape import Listener
from llm_explainer.llm.connect import LLM
from llm_explainer.runs.cluster import Local
from llm_explainer.runs.folder import Outcome, RunFolder
from llm_explainer.runs.intake import Document
from llm_explainer.runs.ledger import Ledger

FAILURES_IN_A_ROW = 25
_PACKAGES = ("llm-explainer", "torch", "transformers", "shap", "captum", "openai")

Job = tuple[str, Attribution | None, float]  # a baseline to run, or a scheme's scores and seconds


class Worker:
    def __init__(self, prepared: Prepared, folder: RunFolder, ledger: Ledger, llms: dict[str, LLM]) -> None:
        self._prepared, self._folder, self._ledger, self._llms = prepared, folder, ledger, llms
        self._settings = _reporting_to(prepared.settings.each, self._check_stop)
        self._conversations = threading.Semaphore(prepared.concurrency)
        self._versions = json.dumps({package: version(package) for package in _PACKAGES})
        self._lock = threading.Lock()
        self._streaks: Counter[str] = Counter()
        self.done = self.failures = 0

    def __call__(self, place: int) -> None:
        number, document = self._folder.queued(place)
        finished = self._folder.finished_methods(number)
        arms = [arm for arm in self._prepared.arms if arm.name not in finished]
        store = partial(self._store, number)
        probe = None
        if schemes := [arm for arm in arms if arm.name in self._llms]:
            with self._conversations:
                probe, talks = self._converse(document, schemes, store)
            for job, transcript in talks:
                for outcome in self._finish(document, probe, [job]):
                    store(outcome, transcript)
        for outcome in self._finish(document, probe, [(arm.name, None, 0) for arm in arms if arm not in schemes]):
            store(outcome)
        with self._lock:
            self.done += 1

    def _converse(
        self, document: Document, arms: list[Arm], store: Callable[..., None]
    ) -> tuple[Probe | None, list[tuple[Job, tuple[Exchange, ...]]]]:
        probe, estimates = None, {}
        for arm in arms:
            try:
                self._check_stop("")
                probe = probe or self._prepared.aim.probe(self._prepared.place.classifier, document)
                assert isinstance(arm.method, Scheme)
                estimates[arm.name] = estimate(
                    arm.method, probe, self._llms[arm.name], self._settings.call.criteria, self._settings.method
                )
            except Exception as error:
                store(_failed(arm.name, error))
        talks: list[tuple[Job, tuple[Exchange, ...]]] = []
        with self._ledger.admitting(document.id, *_needs(list(estimates.values()))):
            for arm in (arm for arm in arms if arm.name in estimates):
                assert probe is not None
                llm, start = self._llms[arm.name], time.perf_counter()
                listener = Listener(llm)
                try:
                    with self._ledger.charging(document.id, arm.name):
                        said = attribute(
                            arm.method, probe, Speaker(llm.name, listener, llm.layers.store), self._settings
                        )
                except Exception as error:
                    store(_failed(arm.name, error), as_exchanges(listener.heard))
                    continue
                said = replace(said, usd=self._ledger.spent_on(document.id, arm.name))
                talks.append(((arm.name, said, time.perf_counter() - start), as_exchanges(listener.heard)))
        return probe, talks

    def _finish(self, document: Document, probe: Probe | None, jobs: list[Job]) -> Iterator[Outcome]:
        place, aim = self._prepared.place, self._prepared.aim
        if isinstance(place, Local):
            yield from _outcomes(aim, document, jobs, self._settings, probe, place.classifier)
        elif jobs:
            try:
                yield from place.perform(partial(_outcomes, aim, document, jobs, _for_travel(self._settings), None))
            except Exception as error:
                yield from [_failed(name, error) for name, _, _ in jobs]

    def _store(self, number: int, outcome: Outcome, transcript: tuple[Exchange, ...] = ()) -> None:
        self._folder.store(number, outcome, transcript, self._versions)
        with self._lock:
            self.failures += outcome.error is not None
            if not outcome.the_documents_fault:
                self._streaks[outcome.method] = self._streaks[outcome.method] + 1 if outcome.error else 0
            if self._streaks[outcome.method] >= FAILURES_IN_A_ROW:
                raise Unavailable(f"{outcome.method} failed on {FAILURES_IN_A_ROW} documents in a row: {outcome.error}")

    def _check_stop(self, _message: str) -> None:
        if self._prepared.stop.is_set():
            raise Stopped


def _outcomes(
    aim: Aim, document: Document, jobs: Sequence[Job], settings: Settings, probe: Probe | None, classifier: Classifier
) -> Iterator[Outcome]:
    for name, attribution, seconds in jobs:
        try:
            probe = probe or aim.probe(classifier, document)
            if attribution is None:
                start = time.perf_counter()
                attribution = attribute(name, probe, None, settings)
                seconds = time.perf_counter() - start
            outcome = Outcome(name, scored(name, attribution, probe, settings), seconds=seconds)
        except Exception as error:
            outcome = _failed(name, error)
        yield outcome


def _failed(method: str, error: Exception) -> Outcome:
    """One document's failure, unless it is one that no other document could escape."""
    if not isinstance(error, ExplainerError):
        return Outcome(method, error=f"{type(error).__name__}: {first_line(error)}")
    if error.fatal:
        raise error
    return Outcome(method, error=str(error), the_documents_fault=isinstance(error, InputError))


def _needs(estimates: list[Estimate]) -> tuple[float, float]:
    """What a document is expected to need of the cap, and a generous figure; the last request must fit too."""
    reservation = max((each.largest_reservation() for each in estimates), default=0)
    return sum(e.usd() for e in estimates) + reservation, sum(e.generous_usd() for e in estimates) + reservation


def _reporting_to(settings: Settings, progress: Progress | None) -> Settings:
    return replace(settings, call=settings.call.model_copy(update={"progress": progress}))


def _for_travel(settings: Settings) -> Settings:
    """A worker has no use for the LLM's address, and must not be sent what may stand in it."""
    return replace(_reporting_to(settings, None), llm=type(settings.llm)())
