"""Explaining many documents. The options are the flags of `llm-explainer run --help`, with `_` for `-`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from llm_explainer.api.options import COMPARE_OPTIONS, RUN_OPTIONS
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.options import Settings
from llm_explainer.explainers.registry import WITH_LLM, MethodName, default_method, find_explainers
from llm_explainer.runs.batch.compare import compare_entrants, find_entrants, keep_older_names
from llm_explainer.runs.batch.dry_run import forecast
from llm_explainer.runs.batch.preparation import Job
from llm_explainer.runs.batch.runner import Finished, read_input, run_job
from llm_explainer.runs.comparison import Comparison
from llm_explainer.runs.forecast import Forecast
from llm_explainer.runs.readers.sources import Source

Folder = str | os.PathLike[str]


def run(
    source: Source, out: Folder, model: Model | None = None, methods: Sequence[MethodName] | None = None, **options: Any
) -> Finished:
    """Explain each document of a file, folder, list or DataFrame by each method, into the folder `out`.

    The same call resumes. A document that fails is noted and the rest go on; at a limit, BudgetError is raised.
    """
    job = _job(model, methods, options)
    with read_input(source, job.settings) as intake:
        return run_job(job, intake, Path(out))


def dry_run(
    source: Source,
    out: Folder | None = None,
    model: Model | None = None,
    methods: Sequence[MethodName] | None = None,
    **options: Any,
) -> Forecast:
    """The counts, and the calls, cost and time of what `run` would still have to do with the same arguments."""
    return forecast(_job(model, methods, options), source, Path(out) if out else None)


def compare(
    source: Source,
    out: Folder,
    model: Model | None = None,
    methods: Sequence[MethodName] = (WITH_LLM,),
    **options: Any,
) -> Comparison:
    """Run each method with each LLM, and set each against the first, document by document.

    `out` is a run's folder. It can be used again after a scheme is edited, and only what changed is run.
    """
    job, entrants = find_entrants(model, methods, Settings(COMPARE_OPTIONS, options))
    return compare_entrants(job, entrants, source, Path(out))


def dry_run_comparison(
    source: Source, out: Folder, model: Model | None = None, methods: Sequence[MethodName] = (), **options: Any
) -> Forecast:
    job, entrants = find_entrants(model, methods or [WITH_LLM], Settings(COMPARE_OPTIONS, options))
    keep_older_names(entrants, Path(out))
    return forecast(job, source, Path(out))


def _job(model: Model | None, methods: Sequence[MethodName] | None, options: Mapping[str, Any]) -> Job:
    settings = Settings(RUN_OPTIONS, options).with_defaults(normalise=True)  # the report shows the limits
    explainers = find_explainers([default_method(settings)] if methods is None else methods, settings)
    return Job(model, list({each.name: each for each in explainers}.values()), settings)
