"""What a run would cost and how long it would take, from rehearsals on a sample. It spends and stores nothing."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import numpy as np

from llm_explainer.api.batch.options import RunOptions, RunSettings
from llm_explainer.api.batch.plan import Arm
from llm_explainer.api.batch.preparation import Prepared, arms_for, prepare, read_input
from llm_explainer.api.options import PathLike
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import ExplainerError
from llm_explainer.core.probe import Probe, silent
from llm_explainer.engine.estimate import estimate
from llm_explainer.faithfulness.limits import calls_for_limits
from llm_explainer.faithfulness.metrics import FLOOR_DRAWS, calls_to_score
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.connect import LLM
from llm_explainer.methods.registry import METHODS
from llm_explainer.runs.folder import RUN_FILE, RunFolder
from llm_explainer.runs.forecast import Forecast, MethodForecast
from llm_explainer.runs.readers.sources import Source

SAMPLE = 40
_SLOW = 2  # the classifier's worst time, as a multiple of the measured
# Assumed, since measuring them would cost money: seconds per request, per token read and per token written.
_REMOTE_PACE, _EMBEDDED_PACE = (1, 0, 1 / 50), (0, 1 / 4000, 1 / 15)
_FIGURES = ("expected_usd", "undiscounted_usd", "expected_seconds", "worst_usd", "worst_seconds")


def dry_run(
    source: Source,
    out: PathLike | None = None,
    model: Model | None = None,
    methods: Sequence[PathLike] | None = None,
    **options: Unpack[RunOptions],
) -> Forecast:
    """The counts, and the cost and time of what `run` would still have to do with the same arguments."""
    settings = RunSettings.of(options)
    return forecast_arms(source, out, model, arms_for(methods, settings), settings, add_baselines=methods is None)


def forecast_arms(
    source: Source,
    out: PathLike | None,
    model: Model | None,
    arms: list[Arm],
    settings: RunSettings,
    *,
    add_baselines: bool,
) -> Forecast:
    with ExitStack() as resources:
        intake = resources.enter_context(read_input(source, settings))
        folder = (
            resources.enter_context(RunFolder.reading(Path(out))) if out and (Path(out) / RUN_FILE).exists() else None
        )
        prepared = prepare(intake, model, arms, settings, folder, resources, add_baselines=add_baselines)
        llms = prepared.connect(Budget(0), resources)
        lengths, waiting = [], []
        for document in intake:
            finished = folder.finished_methods(folder.check_text(document)) if folder else set()
            lengths.append(len(document.text) + len(document.pair or ""))
            waiting.append([arm.name not in finished for arm in prepared.arms])
        forecaster = _Forecaster(prepared, np.array(lengths))
        forecasts = [
            forecaster.of(arm, llms.get(arm.name), np.flatnonzero(waits))
            for arm, waits in zip(prepared.arms, np.array(waiting).T, strict=True)
        ]
    return Forecast(**dict(intake.report), methods=tuple(forecasts))


class _Forecaster:
    def __init__(self, prepared: Prepared, lengths: np.ndarray) -> None:
        self._prepared, self._lengths, self._settings = prepared, lengths, prepared.settings.each
        self._seconds_per_character: float | None = None

    def of(self, arm: Arm, llm: LLM | None, waiting: np.ndarray) -> MethodForecast:
        """Documents between two sampled lengths get the interpolated cost, and the worst of the longer."""
        (self._settings.call.progress or silent)(f"estimating {arm.name}")
        by_length = waiting[np.argsort(self._lengths[waiting], kind="stable")]
        sampled = set(by_length[np.linspace(0, len(waiting) - 1, min(SAMPLE, len(waiting))).round().astype(int)])
        rows, problems = [], []
        for number, document in enumerate(self._prepared.intake):
            if number in sampled:
                try:
                    probe = self._prepared.aim.probe(self._prepared.place.classifier, document)
                    rows.append([self._lengths[number], *self._figures(arm, llm, probe)])
                except ExplainerError as error:
                    if error.fatal:
                        raise
                    problems.append(str(error))
        totals = [0.0] * len(_FIGURES)
        if rows:
            known, *columns = np.array(sorted(rows)).T
            lengths = self._lengths[waiting]
            longer = (np.searchsorted(known, lengths, side="right")).clip(max=len(known) - 1)
            totals = [np.interp(lengths, known, column).sum() for column in columns[:3]]
            totals += [np.maximum.accumulate(column)[longer].sum() for column in columns[3:]]
        return MethodForecast(
            method=arm.name,
            documents=len(waiting),
            **dict(zip(_FIGURES, totals, strict=True)),
            problem=f"{len(problems)} of {len(sampled)} sampled documents would fail: {problems[0]}"
            if problems
            else None,
        )

    def _figures(self, arm: Arm, llm: LLM | None, probe: Probe) -> list[float]:
        call, arms = self._settings.call, self._prepared.arms
        scoring = calls_to_score(probe, exact=call.exact) * (1 + FLOOR_DRAWS / len(arms)) if call.score else 0
        if call.score and (call.normalise or call.beam):
            scoring += calls_for_limits(probe.size, call.beam) / len(arms)
        per_call = self._seconds_per_call(probe)
        if isinstance(arm.method, str):
            seconds = (METHODS[arm.method].calls(probe.size, self._settings.method) + scoring) * per_call
            return [0, 0, seconds, 0, _SLOW * seconds]
        assert llm is not None
        plan, batch = (
            estimate(arm.method, probe, llm, call.criteria, self._settings.method),
            self._prepared.settings.batch,
        )
        asking, reading, writing = _EMBEDDED_PACE if arm.llm.is_embedded else _REMOTE_PACE
        talking = sum(asking + reading * p.usage.input + writing * p.usage.output for p in plan.typical)
        slowest = sum(asking + reading * p.usage.input + writing * p.request.demands.max_tokens for p in plan.fullest)
        tokens = sum(p.usage.input + p.request.demands.max_tokens for p in plan.typical)
        limited = max(60 * n / (limit or np.inf) for n, limit in ((len(plan.typical), batch.rpm), (tokens, batch.tpm)))
        computing, concurrency = (plan.probes + scoring) * per_call, self._prepared.concurrency
        return [
            plan.usd(prompt_cache=llm.prompt_cache),
            plan.usd(),
            max(computing, limited, (computing + talking) / concurrency),
            plan.worst_usd(),
            _SLOW * computing + plan.attempts * (limited + slowest / concurrency),
        ]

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
