"""Explaining many documents into a folder, under a cap, resumably."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from llm_explainer.core.errors import BudgetError, CallLimitReached
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.inference.openmp import release_helpers
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import MeterOptions
from llm_explainer.runs.batch.fingerprint import add_samples
from llm_explainer.runs.batch.preparation import Job, Prepared, prepare
from llm_explainer.runs.batch.worker import Worker
from llm_explainer.runs.cluster import Cluster
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import InputReport, Intake
from llm_explainer.runs.options import BatchOptions, InputOptions, Status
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


def read_input(source: Source, settings: Settings) -> closing[Intake]:
    settings[ProgressOptions].progress("reading the documents")
    return closing(Intake(source, settings[InputOptions]))


def run_job(job: Job, intake: Intake, out: Path) -> Finished:
    cap = job.settings[MeterOptions].max_cost
    refusal = "so a run needs --max-cost; --dry-run estimates the cost" if cap is None else None
    with (
        RunFolder.writing(out) as folder,
        closing(Ledger(cap or 0, refusal=refusal, folder=out)) as ledger,
        prepare(job, intake, folder, ledger) as prepared,
    ):
        folder.adopt(prepared.facts | {"about": {"classifier": prepared.probes.info.name}})
        total = folder.count_waiting([explainer.name for explainer in prepared.explainers])
        add_samples(prepared.probes, prepared.classifier, folder, total)
        worker = Worker(prepared, folder)
        _work(prepared, total, ledger, worker)
    return Finished(out, prepared.input, worker.done, worker.failures)


def _work(prepared: Prepared, total: int, ledger: Ledger, worker: Worker) -> None:
    stop = prepared.meter.pace.stop
    on_status, cap = prepared.settings[BatchOptions].on_status, prepared.settings[MeterOptions].max_cost

    def tick() -> None:
        if on_status:
            on_status(Status(worker.done, total, worker.failures, ledger.committed, cap, stop.is_set()))

    # One thread more than there are conversations keeps the classifier busy while they all wait.
    spare = _TASKS_ON_A_CLUSTER if isinstance(prepared.classifier, Cluster) else int(prepared.concurrency > 1)
    tick()
    release_helpers()
    cause = work_through(total, worker, prepared.concurrency + spare, stop, tick)
    tick()
    if isinstance(cause, BudgetError):
        left = f"{total - worker.done:,} documents are left"
        flag = "--call-limit" if isinstance(cause, CallLimitReached) else "--max-cost"
        raise type(cause)(f"{cause}; {left}; to go on, repeat the command with a higher {flag}") from None
    if cause:
        raise cause
