"""Two or more schemes or LLMs on the same documents, under one cap."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import Unpack

from pydantic import Field

from llm_explainer.api import methods as by_name
from llm_explainer.api.batch.dry_run import forecast_arms
from llm_explainer.api.batch.options import RunOptions, RunSettings
from llm_explainer.api.batch.plan import Arm
from llm_explainer.api.batch.preparation import read_input
from llm_explainer.api.batch.run import run_arms
from llm_explainer.api.options import PathLike, given_options, part
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError
from llm_explainer.core.explanation import Explanation
from llm_explainer.core.records import Record, digest
from llm_explainer.faithfulness.statistics import interval_of
from llm_explainer.runs.comparison import Comparison, Metric, Move, Standing
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.forecast import Forecast
from llm_explainer.runs.readers.sources import Source
from llm_explainer.runs.stored import Run

_MOVES = 5


class CompareOptions(RunOptions, total=False):
    """docs/workbench.md describes each."""

    llms: Sequence[str] | None
    repeats: int
    metric: Metric


class _Choices(Record):
    llms: tuple[str, ...] = ()
    repeats: int = Field(1, ge=1, le=100)
    metric: Metric = "gap"


@dataclass(frozen=True)
class Entrant:
    """One side of the comparison, with an arm for each repeat."""

    name: str
    arms: Sequence[Arm]


def compare(
    source: Source,
    out: PathLike,
    model: Model | None = None,
    methods: Sequence[PathLike] = (by_name.DEFAULT_METHOD,),
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Run each method with each LLM, and set each against the first, document by document.

    `out` is a run's folder. It can be used again after a scheme is edited, and only what changed is run.
    """
    settings, sides, metric = _entrants(methods, options)
    before = Run(Path(out)).usd
    with read_input(source, settings) as intake:
        done = run_arms(intake, Path(out), model, _arms(sides), settings, add_baselines=False)
        ids = {document.id for document in intake}  # the folder may hold others from an earlier call
    tallies = [_Tally(side, metric) for side in sides]
    with RunFolder.reading(done.path) as folder:
        for document, group in groupby(folder.outcomes(), key=lambda pair: pair[0]):
            if document.id in ids:
                results = {outcome.method: outcome.explanation for _, outcome in group}
                for tally in tallies:
                    tally.add(document.id, [results.get(arm.name) for arm in tally.side.arms])
    standings = tuple(tally.against(tallies[0]) for tally in tallies)
    return Comparison(metric=metric, standings=standings, usd=done.usd - before, input=done.input)


def forecast_comparison(
    source: Source,
    out: PathLike,
    model: Model | None = None,
    methods: Sequence[PathLike] = (by_name.DEFAULT_METHOD,),
    **options: Unpack[CompareOptions],
) -> Forecast:
    """The dry run of `compare`."""
    settings, sides, _ = _entrants(methods, options)
    return forecast_arms(source, out, model, _arms(sides), settings, add_baselines=False)


def _arms(sides: Sequence[Entrant]) -> list[Arm]:
    return [arm for side in sides for arm in side.arms]


def _entrants(methods: Sequence[PathLike], options: CompareOptions) -> tuple[RunSettings, list[Entrant], Metric]:
    given = given_options(options, CompareOptions)
    choices = part(_Choices, given)
    settings = RunSettings.of({"normalise": False} | {k: v for k, v in given.items() if k not in _Choices.model_fields})
    if not settings.each.call.score:
        raise InputError("a comparison needs the faithfulness scores")
    shared, sides = settings.each.llm, {}
    for method in by_name.choose(methods):
        if isinstance(method, str):
            sides[method] = [Arm(method, method, shared)]
            continue
        for llm in choices.llms or [shared.llm_name]:
            name = f"{method.identity} with {llm}" if len(choices.llms) > 1 else method.identity
            sides[name] = []
            for repeat in range(shared.repeat, shared.repeat + choices.repeats):
                arm = Arm(name, method, shared.model_copy(update={"llm": llm, "repeat": repeat}))
                # Stored under its signature, an edited scheme is a new method and not a conflict.
                sides[name].append(Arm(f"{name} #{digest(arm.signature(settings.each))[:6]}", method, arm.llm))
    if len(sides) < 2:
        raise InputError("a comparison needs two different methods or LLMs: --method A,B or --llm X,Y")
    return settings, [Entrant(name, arms) for name, arms in sides.items()], choices.metric


class _Tally:
    def __init__(self, side: Entrant, metric: Metric) -> None:
        self.side, self._metric = side, metric
        self.values: dict[str, float] = {}  # by document, the mean over repeats
        self._spreads: list[float] = []
        self._costs: list[float] = []
        self._failed = self._missing = self._requests = self._corrections = 0

    def add(self, document: str, repeats: Sequence[Explanation | None]) -> None:
        values = []
        for result in filter(None, repeats):
            self._missing += result.signs.missing
            self._costs.append(result.conversation.uncached_usd if result.conversation else 0)
            if talk := result.conversation:
                self._requests += talk.requests
                self._corrections += talk.corrections
            if result.faithfulness and (value := getattr(result.faithfulness.main, self._metric)) is not None:
                values.append(value)
        self._failed += len(repeats) - len(values)
        if values:
            self.values[document] = fmean(values)
        if len(values) > 1:
            self._spreads.append(stdev(values))

    def against(self, reference: "_Tally") -> Standing:
        shared = [name for name in self.values if name in reference.values and reference is not self]
        moves = [Move(id=name, reference=reference.values[name], value=self.values[name]) for name in shared]
        moves.sort(key=lambda move: -abs(move.change))
        return Standing(
            name=self.side.name,
            value=interval_of(self.values.values()),
            difference=interval_of(move.change for move in moves),
            unscored=self._failed,
            lost=len(reference.values.keys() - self.values.keys()),
            missing_scores=self._missing,
            usd_per_document=fmean(self._costs) if self._costs else None,
            correction_rate=self._corrections / self._requests if self._requests else None,
            repeat_spread=fmean(self._spreads) if self._spreads else None,
            prompt_diff=_diff(reference.side.arms[0], self.side.arms[0]),
            moved_most=tuple(move for move in moves[:_MOVES] if move.change),
        )


def _diff(reference: Arm, other: Arm) -> str:
    if isinstance(reference.method, str) or isinstance(other.method, str):
        return ""
    old, new = reference.method, other.method
    lines: list[str] = []
    for file in sorted(old.sources.keys() | new.sources.keys()):
        before, after = (scheme.sources.get(file, "").splitlines() for scheme in (old, new))
        lines += difflib.unified_diff(
            before, after, f"{old.identity}/{file}", f"{new.identity}/{file}", n=1, lineterm=""
        )
    return "\n".join(lines)
