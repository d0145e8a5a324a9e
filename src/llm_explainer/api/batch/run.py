"""Explaining many documents into a folder, under a cap, resumably."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from llm_explainer.api.batch.options import RunOptions, RunSettings, Status
from llm_explainer.api.batch.plan import Arm
from llm_explainer.api.batch.preparation import Prepared, arms_for, prepare, read_input
from llm_explainer.api.batch.worker import Worker
from llm_explainer.api.options import PathLike
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import BudgetError, InputError
from llm_explainer.core.openmp import release_helpers
from llm_explainer.runs.cluster import Cluster
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import InputReport, Intake
from llm_explainer.runs.ledger import Ledger
from llm_explainer.runs.pool import work_through
from llm_explainer.runs.readers.sources import Source
from llm_explainer.runs.stored import Run

_TASKS_ON_A_CLUSTER = 128  # documents handed to Dask at once


@dataclass(frozen=True)
class Finished(Run):
    """The run, with what this call read and did. `failed` counts results, `worked_on` documents."""

    input: InputReport
    worked_on: int
    failed: int


def run(
    source: Source,
    out: PathLike,
    model: Model | None = None,
    methods: Sequence[PathLike] | None = None,
    **options: Unpack[RunOptions],
) -> Finished:
    """Explain each document of a file, folder, list or DataFrame by each method, into the folder `out`.

    The same call resumes. A document that fails is noted and the rest go on; at the cap, BudgetError is raised.
    """
    settings = RunSettings.of(options)
    arms = arms_for(methods, settings)
    with read_input(source, settings) as intake:
        return run_arms(intake, Path(out), model, arms, settings, add_baselines=methods is None)


def run_arms(
    intake: Intake, out: Path, model: Model | None, arms: list[Arm], settings: RunSettings, *, add_baselines: bool
) -> Finished:
    with ExitStack() as resources:
        folder = resources.enter_context(RunFolder.writing(out))
        prepared = prepare(intake, model, arms, settings, folder, resources, add_baselines=add_baselines)
        ledger = resources.enter_context(closing(Ledger(out, settings.cap or 0)))
        llms = prepared.connect(ledger, resources)
        for llm in llms.values():
            if settings.cap is None and llm.price.worst(1, 1):
                raise InputError(f"{llm.name} is paid for, so a run needs --max-cost; --dry-run estimates the cost")
        folder.extend(prepared.facts | {"about": {"classifier": prepared.aim.info.name}}, intake)
        worker = Worker(prepared, folder, ledger, llms)
        _work(prepared, folder, ledger, worker)
    return Finished(out, intake.report, worker.done, worker.failures)


def _work(prepared: Prepared, folder: RunFolder, ledger: Ledger, worker: Worker) -> None:
    total, settings = folder.count_waiting([arm.name for arm in prepared.arms]), prepared.settings

    def tick() -> None:
        if on_status := settings.batch.on_status:
            on_status(
                Status(worker.done, total, worker.failures, ledger.committed, settings.cap, prepared.stop.is_set())
            )

    # One thread more than there are conversations keeps the classifier busy while they all wait.
    spare = _TASKS_ON_A_CLUSTER if isinstance(prepared.place, Cluster) else int(prepared.concurrency > 1)
    tick()
    release_helpers()
    cause = work_through(total, worker, prepared.concurrency + spare, prepared.stop, tick)
    tick()
    if isinstance(cause, BudgetError):
        left = f"{total - worker.done:,} documents are left"
        raise BudgetError(f"{cause}; {left}; to go on, repeat the command with a higher --max-cost") from None
    if cause:
        raise cause
