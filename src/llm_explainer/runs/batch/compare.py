"""Setting schemes, or LLMs, against each other on the same documents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import get_args

from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError
from llm_explainer.core.explanation import Explanation
from llm_explainer.core.options import Settings
from llm_explainer.core.records import digest
from llm_explainer.core.versions import Versions, revised
from llm_explainer.explainers.baselines.code_edits import CodeEdits
from llm_explainer.explainers.edits.measures import measure_edits
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.registry import MethodName, find_explainer, find_explainers
from llm_explainer.faithfulness.metrics import figures_of
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.llm.options import LLMOptions
from llm_explainer.runs.batch import facts
from llm_explainer.runs.batch.earlier_schemes import as_begun, stored_facts
from llm_explainer.runs.batch.preparation import Job
from llm_explainer.runs.batch.runner import read_input, run_job
from llm_explainer.runs.comparison import Comparison
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.options import AuditMetric, ComparisonOptions, EditMetric, Metric
from llm_explainer.runs.readers.sources import Source
from llm_explainer.runs.stored import Run
from llm_explainer.runs.tally import Scored, Tally


@dataclass(frozen=True)
class Entrant:
    """One side of the comparison, with an explainer for each repeat."""

    name: str
    repeats: Sequence[Explainer]


@dataclass(frozen=True)
class Contest:
    """`floor` is there if edits are compared, unless the user has entered it as a method."""

    job: Job
    metric: Metric
    entrants: Sequence[Entrant]
    floor: Entrant | None


def find_contest(model: Model | None, names: Sequence[MethodName], out: Path, settings: Settings) -> Contest:
    """Each method with each LLM. A method that neither the LLM nor the repeat changes enters once."""
    stored = stored_facts(out)
    methods = [as_begun(method, stored, settings) for method in find_explainers(names, settings)]
    metric, llms = _metric(methods, settings), settings[ComparisonOptions].llms
    entrants = {
        entrant.name: entrant
        for method in methods
        for entrant in (_entrant(method, llm, settings) for llm in llms or [settings[LLMOptions].llm_name])
    }
    wants_floor = metric in get_args(EditMetric) and CodeEdits.name not in entrants
    floor = [_entrant(CodeEdits(settings), settings[LLMOptions].llm_name, settings)] if wants_floor else []
    if len(everyone := [*entrants.values(), *floor]) < 2:
        raise InputError("a comparison needs two different methods or LLMs: --method A,B or --llm X,Y")
    if settings[ScoringOptions].score and not facts.takes_scored_results(stored):
        _keep_older_names(everyone, stored)
    settings = settings.with_defaults(normalise=False, score=True)  # so that no cap does away with the scores
    job = Job(model, [each for side in everyone for each in side.repeats], settings)
    return Contest(job, metric, list(entrants.values()), next(iter(floor), None))


def _metric(methods: Sequence[Explainer], settings: Settings) -> Metric:
    """By default, the edits if all the methods make them. The search sets their scores, which no prompt changes."""
    without_edits = [method.name for method in methods if not method.makes_edits]
    metric = settings[ComparisonOptions].metric or ("gap" if without_edits else "edits")
    if metric in get_args(AuditMetric):
        raise InputError(f"--metric {metric} is for an audit's schemes, as in --method audit,mine")
    if metric in get_args(EditMetric) and without_edits:
        raise InputError(f"--metric {metric} is for methods that test edits, which {without_edits[0]} does not")
    if metric not in get_args(EditMetric) and not settings[ScoringOptions].score:
        raise InputError(f"a comparison by {metric} needs the faithfulness scores; leave out --no-score")
    return metric


def _entrant(method: Explainer, llm: str, settings: Settings) -> Entrant:
    options, first = settings[ComparisonOptions], settings[LLMOptions].repeat
    name = f"{method.identity} with {llm}" if method.uses_llm and len(options.llms) > 1 else method.identity
    numbers = range(first, first + options.repeats)
    repeats = [find_explainer(method.identity, settings.changed(llm=llm, repeat=number)) for number in numbers]
    for explainer in repeats:
        explainer.name = _stored_name(name, explainer, explainer.versions())
    return Entrant(name, list({explainer.name: explainer for explainer in repeats}.values()))


def _stored_name(name: str, explainer: Explainer, versions: Versions) -> str:
    """Under its signature, a method with edited files or changed code is a new one, and no conflict."""
    changed_code = revised(versions)
    # Stored names lack these two. Another value is a conflict, as in any run.
    signature = {k: value for k, value in explainer.signature().items() if k not in ("endpoint", "max_calls_given")}
    return f"{name} #{digest(signature | changed_code)[:6]}" if explainer.files or changed_code else name


def _keep_older_names(entrants: Sequence[Entrant], stored: facts.Facts) -> None:
    """A folder that this release cannot add to is compared as it stands, so its finished command still works."""
    versions = [fact.get("versions", {}) for name, fact in stored.items() if name.startswith("method ")]
    for entrant in entrants:
        for explainer in entrant.repeats:
            names = (_stored_name(entrant.name, explainer, each) for each in reversed(versions))
            explainer.name = next((name for name in names if f"method {name}" in stored), explainer.name)


def hold_contest(contest: Contest, source: Source, out: Path) -> Comparison:
    before, metric = Run(out).usd, contest.metric
    with read_input(source, contest.job.settings) as intake:
        done = run_job(contest.job, intake, out)
    measures = get_args(EditMetric) if metric in get_args(EditMetric) else (metric,)
    sides = [*contest.entrants, *filter(None, [contest.floor])]
    tallies = [Tally(side.name, metric, measures, side.repeats[0].identity, side.repeats[0].files) for side in sides]
    seen, filters = set(), set()
    with RunFolder.reading(done.path) as folder:
        is_masked = metric == "aopc" and folder.has_masking()
        for document, group in groupby(folder.outcomes(), key=lambda pair: pair[0]):
            if (text := digest(document.text, document.pair)) in seen:  # under another id, it is no more evidence
                continue
            seen.add(text)
            results = {outcome.method: outcome.explanation for _, outcome in group}
            for side, tally in zip(sides, tallies, strict=True):
                own = [results.get(explainer.name) for explainer in side.repeats]
                tally.add(document.id, [_scored(result) if result else None for result in own])
                filters |= {r.findings.edits.junk_filter for r in own if r and r.findings and r.findings.edits}
    standings = [tally.against(tallies[0]) for tally in tallies]
    unscreened = "No junk filter checked some of the edits, so those are natural only by their author's word."
    return Comparison(
        metric=metric,
        under="masking" if is_masked else "deletion",
        standings=tuple(standings[: len(contest.entrants)]),
        floor=standings[-1] if contest.floor else None,
        usd=done.usd - before,
        input=done.input,
        notes=(*_failures(done, sides), *[unscreened] * (None in filters and len(measures) > 1)),
    )


def _failures(done: Run, sides: Sequence[Entrant]) -> Iterator[str]:
    failures = done.failures()
    for side in sides:
        if own := [each for each in failures if each.method in {explainer.name for explainer in side.repeats}]:
            yield f"{side.name} has {len(own):,} failed results, the first on document {own[0].id}: {own[0].error}"


def _scored(result: Explanation) -> Scored:
    """The gap is the one by which the report ranks, and the AOPC is the paper's."""
    values: dict[Metric, float | None] = {}
    if figures := figures_of(result):
        values |= {"gap": figures.deletion.gap, "prediction": figures.prediction, "aopc": figures.main.aopc}
    if of_edits := measure_edits(result):
        values |= dict(zip(get_args(EditMetric), of_edits, strict=True))
    return Scored(values, result.conversation, result.signs.missing)
