"""Two or more schemes or LLMs on the same documents, under one cap."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal

from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError
from llm_explainer.core.explanation import Explanation, Faithfulness
from llm_explainer.core.options import Settings
from llm_explainer.core.records import digest
from llm_explainer.core.versions import Versions, revised
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.registry import MethodName, find_explainer, find_explainers
from llm_explainer.faithfulness.metrics import figures_of
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.faithfulness.statistics import interval_of
from llm_explainer.llm.options import LLMOptions
from llm_explainer.runs.batch import facts
from llm_explainer.runs.batch.preparation import Job
from llm_explainer.runs.batch.runner import read_input, run_job
from llm_explainer.runs.comparison import Comparison, Move, Standing
from llm_explainer.runs.folder import RUN_FILE, RunFolder
from llm_explainer.runs.options import ComparisonOptions, Metric
from llm_explainer.runs.readers.sources import Source
from llm_explainer.runs.stored import Run

_MOVES = 5


@dataclass(frozen=True)
class Entrant:
    """One side of the comparison, with an explainer for each repeat."""

    name: str
    repeats: Sequence[Explainer]


def find_entrants(model: Model | None, methods: Sequence[MethodName], settings: Settings) -> tuple[Job, list[Entrant]]:
    """Each method with each LLM. A method that neither the LLM nor the repeat changes enters once."""
    if not settings[ScoringOptions].score:
        raise InputError("a comparison needs the faithfulness scores")
    options, shared, entrants = settings[ComparisonOptions], settings[LLMOptions], {}
    for method in find_explainers(methods, settings):
        for llm in options.llms or [shared.llm_name]:
            name = f"{method.identity} with {llm}" if method.uses_llm and len(options.llms) > 1 else method.identity
            numbers = range(shared.repeat, shared.repeat + options.repeats)
            repeats = [find_explainer(method.name, settings.changed(llm=llm, repeat=number)) for number in numbers]
            for explainer in repeats:
                explainer.name = _stored_name(name, explainer, explainer.versions())
            entrants[name] = Entrant(name, list({explainer.name: explainer for explainer in repeats}.values()))
    if len(entrants) < 2:
        raise InputError("a comparison needs two different methods or LLMs: --method A,B or --llm X,Y")
    explainers = [explainer for entrant in entrants.values() for explainer in entrant.repeats]
    return Job(model, explainers, settings.with_defaults(normalise=False)), list(entrants.values())


def _stored_name(name: str, explainer: Explainer, versions: Versions) -> str:
    """Under its signature, a method with edited files or changed code is a new one, and no conflict."""
    changed_code = revised(versions)
    # Stored names lack these two. Another value is a conflict, as in any run.
    signature = {k: value for k, value in explainer.signature().items() if k not in ("endpoint", "max_calls_given")}
    return f"{name} #{digest(signature | changed_code)[:6]}" if explainer.files or changed_code else name


def keep_older_names(entrants: Sequence[Entrant], out: Path) -> None:
    """A folder that this release cannot add to is compared as it stands, so its finished command still works."""
    if not (out / RUN_FILE).exists():
        return
    with RunFolder.reading(out) as folder:
        stored = facts.binding_facts(folder)
    if facts.takes_scored_results(stored):
        return
    versions = [fact.get("versions", {}) for name, fact in stored.items() if name.startswith("method ")]
    for entrant in entrants:
        for explainer in entrant.repeats:
            names = (_stored_name(entrant.name, explainer, each) for each in reversed(versions))
            explainer.name = next((name for name in names if f"method {name}" in stored), explainer.name)


def compare_entrants(job: Job, entrants: Sequence[Entrant], source: Source, out: Path) -> Comparison:
    before, metric = Run(out).usd, job.settings[ComparisonOptions].metric
    keep_older_names(entrants, out)
    with read_input(source, job.settings) as intake:
        done = run_job(job, intake, out)
    seen = set()
    tallies = [_Tally(entrant, metric) for entrant in entrants]
    with RunFolder.reading(done.path) as folder:
        is_masked = metric == "aopc" and folder.has_masking()
        for document, group in groupby(folder.outcomes(), key=lambda pair: pair[0]):
            if (text := digest(document.text, document.pair)) in seen:  # under another id, it is no more evidence
                continue
            seen.add(text)
            results = {outcome.method: outcome.explanation for _, outcome in group}
            for tally in tallies:
                tally.add(document.id, [results.get(explainer.name) for explainer in tally.side.repeats])
    standings = tuple(tally.against(tallies[0]) for tally in tallies)
    under: Literal["masking", "deletion"] = "masking" if is_masked else "deletion"
    return Comparison(metric=metric, under=under, standings=standings, usd=done.usd - before, input=done.input)


def _value(figures: Faithfulness, metric: Metric) -> float | None:
    """The gap is the one by which the report ranks, and the AOPC is the paper's."""
    return {"gap": figures.deletion.gap, "prediction": figures.prediction, "aopc": figures.main.aopc}[metric]


class _Tally:
    def __init__(self, side: Entrant, metric: Metric) -> None:
        self.side, self._metric = side, metric
        self.values: dict[str, float] = {}  # by document, the mean over repeats
        self._spreads: list[float] = []
        self._costs: list[float] = []
        self._failed = self._missing = self._requests = self._corrections = 0

    def add(self, document: str, repeats: Sequence[Explanation | None]) -> None:
        values: list[float] = []
        for result in filter(None, repeats):
            self._missing += result.signs.missing
            self._costs.append(result.conversation.uncached_usd if result.conversation else 0)
            if talk := result.conversation:
                self._requests += talk.requests
                self._corrections += talk.corrections
            if (figures := figures_of(result)) and (value := _value(figures, self._metric)) is not None:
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
            prompt_diff=_diff(reference.side.repeats[0], self.side.repeats[0]),
            moved_most=tuple(move for move in moves[:_MOVES] if move.change),
        )


def _diff(old: Explainer, new: Explainer) -> str:
    if not (old.files and new.files):
        return ""
    lines: list[str] = []
    for file in sorted(old.files.keys() | new.files.keys()):
        before, after = (side.files.get(file, "").splitlines() for side in (old, new))
        lines += difflib.unified_diff(
            before, after, f"{old.identity}/{file}", f"{new.identity}/{file}", n=1, lineterm=""
        )
    return "\n".join(lines)
