"""Explaining many documents. The options are the flags of `llm-explainer run --help`, with `_` for `-`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from llm_explainer.api.options import RUN_OPTIONS
from llm_explainer.classifiers.files import with_connection
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.options import Settings
from llm_explainer.explainers.registry import MethodName, default_method, find_explainers
from llm_explainer.runs.batch.dry_run import forecast
from llm_explainer.runs.batch.earlier_schemes import as_begun, stored_facts
from llm_explainer.runs.batch.preparation import Job
from llm_explainer.runs.batch.runner import Finished, read_input, run_job
from llm_explainer.runs.forecast import Forecast
from llm_explainer.runs.readers.sources import Source

Folder = str | os.PathLike[str]


def run(
    source: Source, out: Folder, model: Model | None = None, methods: Sequence[MethodName] | None = None, **options: Any
) -> Finished:
    """Explain each document of a file, folder, list or DataFrame by each method, into the folder `out`.

    The same call resumes. A document that fails is noted and the rest go on; at a limit, BudgetError is raised.
    """
    job = _job(model, methods, Path(out), options)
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
    folder = Path(out) if out else None
    return forecast(_job(model, methods, folder, options), source, folder)


def _job(
    model: Model | None, methods: Sequence[MethodName] | None, out: Path | None, options: Mapping[str, Any]
) -> Job:
    settings = Settings(RUN_OPTIONS, with_connection(model, options))
    explainers = find_explainers([default_method(settings)] if methods is None else methods, settings)
    stored = stored_facts(out)
    return Job(model, list({each.name: as_begun(each, stored, settings) for each in explainers}.values()), settings)
