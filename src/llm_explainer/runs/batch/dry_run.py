"""What a run would cost and how long it would take, from rehearsals on a sample. It spends and stores nothing."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from llm_explainer.core.errors import ExplainerError, reraise_if_fatal
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import ProgressOptions, silent
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.results import attribute, scored
from llm_explainer.explainers.search.rank_search import RankSearch
from llm_explainer.faithfulness.scorer import ScoringOptions, calls_to_score
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import MeterOptions
from llm_explainer.metering.tally import Rehearsal
from llm_explainer.runs.batch.admission import most_calls_in_run
from llm_explainer.runs.batch.fingerprint import texts_to_sample
from llm_explainer.runs.batch.preparation import Job, Prepared, prepare
from llm_explainer.runs.batch.runner import read_input
from llm_explainer.runs.folder import RUN_FILE, RunFolder
from llm_explainer.runs.forecast import Forecast, MethodForecast
from llm_explainer.runs.intake import Document, Intake
from llm_explainer.runs.readers.sources import Source

SAMPLE, _REHEARSED = 40, 12  # documents; a paid classifier's take a whole search each
_SLOW = 2  # the classifier's worst time, as a multiple of the measured
_SECONDS_PER_REQUEST = 0.6  # assumed, since measuring it would cost money
_EXPECTED = ("expected_usd", "undiscounted_usd", "expected_seconds", "expected_calls")
_FIGURES = (*_EXPECTED, "worst_usd", "worst_seconds", "most_calls")


def forecast(job: Job, source: Source, out: Path | None) -> Forecast:
    with ExitStack() as resources:
        intake = resources.enter_context(read_input(source, job.settings))
        folder = resources.enter_context(RunFolder.reading(out)) if out and (out / RUN_FILE).exists() else None
        nothing = Ledger(0, refusal="and a dry run, which spends nothing, would have to call it")
        prepared = resources.enter_context(prepare(job, intake, folder, nothing, is_dry=True))
        preparing = prepared.meter.calls.used
        lengths, waiting = [], []
        for document in intake:
            finished = folder.finished_methods(document.id) if folder else set()
            lengths.append(len(document.text) + len(document.pair or ""))
            waiting.append([explainer.name not in finished for explainer in prepared.explainers])
        forecaster = _Forecaster(prepared, intake, np.array(lengths))
        forecasts = [
            forecaster.of(explainer, np.flatnonzero(waits))
            for explainer, waits in zip(prepared.explainers, np.array(waiting).T, strict=True)
        ]
        texts = texts_to_sample(prepared.probes, sum(map(any, waiting)))
        texts += (prepared.facts["sample"] or {}).get("unclassified", 0)
    if forecasts and (usd := texts * forecaster.setup_calls * forecaster.call_usd):  # the first method stands for it
        figures = {name: getattr(forecasts[0], name) + usd for name in _FIGURES if name.endswith("usd")}
        forecasts[0] = forecasts[0].model_copy(update=figures)
    return Forecast(
        **dict(prepared.input),
        expected_calls=preparing + texts * forecaster.setup_calls + sum(each.expected_calls for each in forecasts),
        most_calls=preparing + texts * forecaster.most_setup_calls + sum(each.most_calls for each in forecasts),
        methods=tuple(forecasts),
    )


class _Forecaster:
    def __init__(self, prepared: Prepared, intake: Intake, lengths: np.ndarray) -> None:
        self._prepared, self._intake, self._lengths = prepared, intake, lengths
        self._seconds_per_character: float | None = None
        self._sample = _REHEARSED if prepared.is_dear else SAMPLE
        self._probes: dict[int, Probe] = {}
        self.setup_calls = self.most_setup_calls = 1  # for one text, with the answer to the whole of it

    @property
    def call_usd(self) -> float:
        prices = [probe.example.call_price for probe in self._probes.values()]
        return float(np.mean([price.expected if price else 0 for price in prices])) if prices else 0.0

    def of(self, explainer: Explainer, waiting: np.ndarray) -> MethodForecast:
        """Documents between two sampled lengths get the interpolated cost, and the worst of the longer."""
        self._prepared.settings[ProgressOptions].progress(f"estimating {explainer.name}")
        by_length = waiting[np.argsort(self._lengths[waiting], kind="stable")]
        sampled = set(by_length[np.linspace(0, len(waiting) - 1, min(self._sample, len(waiting))).round().astype(int)])
        rows, problems = [], []
        for number, document in enumerate(self._intake):
            if number in sampled:
                try:
                    probe = self._probe(number, document)
                    rows.append([self._lengths[number], *self._figures(explainer, document, probe)])
                except ExplainerError as error:
                    reraise_if_fatal(error)
                    problems.append(str(error))
        totals = [0.0] * len(_FIGURES)
        if rows:
            known, *columns = np.array(sorted(rows)).T
            lengths = self._lengths[waiting]
            longer = (np.searchsorted(known, lengths, side="right")).clip(max=len(known) - 1)
            totals = [np.interp(lengths, known, column).sum() for column in columns[: len(_EXPECTED)]]
            totals += [np.maximum.accumulate(column)[longer].sum() for column in columns[len(_EXPECTED) :]]
        problem = f"{len(problems)} of {len(sampled)} sampled documents would fail: {problems[0]}" if problems else None
        figures: dict[str, Any] = {
            name: round(total) if "calls" in name else total for name, total in zip(_FIGURES, totals, strict=True)
        }
        return MethodForecast(method=explainer.name, documents=len(waiting), **figures, problem=problem)

    def _probe(self, number: int, document: Document) -> Probe:
        if number not in self._probes:
            calls = self._prepared.meter.calls
            before, self._probes[number] = calls.used, self._prepared.probes.probe(self._prepared.classifier, document)
            self.setup_calls = max(1, calls.used - before)
            self.most_setup_calls = max(self.most_setup_calls, self.setup_calls)
        return self._probes[number]

    def _figures(self, explainer: Explainer, document: Document, probe: Probe) -> list[float]:
        settings, concurrency = self._prepared.settings, self._prepared.concurrency
        estimate, limits = explainer.estimate(probe), settings[MeterOptions]
        scoring = calls_to_score(probe, settings[ScoringOptions], len(self._prepared.explainers))
        calls = estimate.classifier_calls + scoring + (self.setup_calls - 1) / len(self._prepared.explainers)
        most_calls = most_calls_in_run(self._prepared, [explainer], probe) + self.most_setup_calls
        price, bought = probe.example.call_price, Rehearsal()
        # A prompt in this process can be timed instead, since that costs nothing and sends nothing.
        if price and (price.expected or not probe.example.classifier.device):
            bought = self._rehearsed(explainer, document)
            calls, computing = bought.requests, bought.requests * _SECONDS_PER_REQUEST / concurrency
        else:
            computing = calls * self._seconds_per_call(probe)
        tokens = bought.tokens + sum(each.usage.input + each.request.config.max_tokens for each in estimate.requests)
        requests = bought.requests + len(estimate.requests)
        rate_limited = 60 * max(requests / (limits.rpm or np.inf), tokens / (limits.tpm or np.inf))
        return [
            estimate.discounted_usd + bought.usd,
            estimate.usd + bought.usd,
            max(computing, rate_limited, (computing + estimate.llm_seconds) / concurrency),
            min(calls, most_calls),
            estimate.worst_usd + (most_calls * price.worst if price and bought.usd else 0),
            _SLOW * computing + estimate.attempts * (rate_limited + estimate.slowest_llm_seconds / concurrency),
            most_calls,
        ]

    def _rehearsed(self, explainer: Explainer, document: Document) -> Rehearsal:
        """What the classifier would be sent, on the cache's answers and then on made-up ones.

        A scheme is taken to ask what the search would.
        """
        prepared = self._prepared
        method = RankSearch(prepared.settings) if explainer.uses_llm or explainer.makes_edits else explainer
        with prepared.meter.rehearsing() as meter:
            fresh = prepared.probes.probe(prepared.classifier, document)
            scored(method.name, attribute(method, fresh, silent), fresh, prepared.settings[ScoringOptions], silent)
        assert meter.rehearsal
        return meter.rehearsal

    def _seconds_per_call(self, probe: Probe) -> float:
        """Measured on one document, and scaled by the length of the others."""
        if self._seconds_per_character is None:
            probe.original()
            masks, start = np.random.default_rng(0).random((16, probe.size)) < 0.2, time.perf_counter()
            probe.classifier.logits(probe.example, masks, probe.example.classifier.removals[0])
            self._seconds_per_character = (time.perf_counter() - start) / len(masks) / _read_length(probe)
        return self._seconds_per_character * _read_length(probe)


def _read_length(probe: Probe) -> int:
    return sum(len(unit.text) for unit in probe.example.units)
