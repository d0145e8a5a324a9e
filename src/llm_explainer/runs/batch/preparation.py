"""What a run and a dry run both do first: open the meter, load the classifier, and check the folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from llm_explainer.classifiers.loading import Model, classifier_loader, may_be_paid
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import UnitKind
from llm_explainer.core.options import Settings
from llm_explainer.core.target import TargetOptions
from llm_explainer.explainers.explainer import CallBudgetOptions, Explainer
from llm_explainer.explainers.fitting import Work
from llm_explainer.explainers.registry import default_unit
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import Meter, MeterOptions, current_meter
from llm_explainer.metering.pacing import REQUESTS_AT_ONCE
from llm_explainer.metering.tally import Rehearsal
from llm_explainer.runs.batch import affording, facts, fingerprint, sampling
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import connect_cluster
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import InputReport, Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import BatchOptions, InputOptions


@dataclass(frozen=True)
class Job:
    """What the user asked for."""

    model: Model | None
    explainers: Sequence[Explainer]
    settings: Settings


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    explainers: Sequence[Explainer]
    meter: Meter
    classifier: Classifier
    probes: ProbeFactory
    facts: facts.Facts  # for the folder to store
    input: InputReport
    concurrency: int
    is_dear: bool  # whether each call costs money, or a pass of an LLM


@contextmanager
def prepare(
    job: Job, intake: Intake, folder: RunFolder | None, ledger: Ledger, *, is_dry: bool = False
) -> Iterator[Prepared]:
    """It also narrows `intake` to any sample, maps its labels to the classifier's, and matches it to the folder."""
    money, stored, target = job.settings[MeterOptions], facts.binding_facts(folder), job.settings[TargetOptions]
    # Methods that are added to a folder later take over its unit.
    unit = target.unit or stored.get("settings", {}).get("unit") or default_unit(job.explainers)
    with ExitStack() as resources:
        cache = resources.enter_context(closing(Cache(money.cache_folder)))
        meter = Meter(ledger, cache, pace=money.new_pace(), calls=CallLimit(money.call_limit))
        meter = resources.enter_context(meter.opened(rehearsal=Rehearsal() if is_dry else None))
        classifier, work, concurrency, is_dear = _loaded(job, intake, unit, stored, resources)
        settings, explainers = work.settings, work.explainers
        probes = ProbeFactory.from_first_readable(classifier, intake, unit, target)
        for explainer in explainers:
            explainer.check(probes.info)
        wanted = facts.facts_of(probes, explainers, settings)
        reading = facts.checked_reading(stored, intake, settings[InputOptions], folder)
        if folder and stored:
            facts.check_same_options(stored, wanted, settings.defaults, folder)
            fingerprint.check_same_answers(probes, classifier, folder)
        sample = _narrow_to_sample(intake, probes, classifier, settings, stored.get("sample"), is_dry)
        intake.map_labels(LabelMap(probes.info, probes.target, settings[InputOptions].label_map or {}))
        report = intake.report
        if folder:
            report = _match(intake, folder)
            facts.check_same_versions(stored, wanted, explainers, folder)
        # Stored facts stay as they are, because they describe results that exist.
        new = {name: fact for name, fact in wanted.items() if name not in stored}
        new |= {"reading": reading, "sample": sample}
        if is_dear and not stored:
            new[affording.FACT] = work.changes
        report = report.model_copy(update={"notes": (*report.notes, *affording.notes_on(work))})
        yield Prepared(settings, explainers, meter, classifier, probes, new, report, concurrency, is_dear)


def _loaded(
    job: Job, intake: Intake, unit: UnitKind, stored: facts.Facts, resources: ExitStack
) -> tuple[Classifier, Work, int, bool]:
    """The classifier, the work as it fits the cap, how many documents are explained at once, and `is_dear`."""
    settings, scheduler = job.settings, job.settings[BatchOptions].scheduler
    load = classifier_loader(job.model, settings, settings[CallBudgetOptions].max_calls)
    stop = current_meter().pace.stop
    classifier = resources.enter_context(connect_cluster(scheduler, job.model, load, stop)) if scheduler else load()
    is_dear = affording.is_dear(classifier, intake)
    # The report shows the limits, which take up to a thousand calls.
    work = Work(job.explainers, settings.with_defaults(normalise=not (is_dear or affording.FACT in stored)))
    if is_dear or affording.FACT in stored:
        # To draw evenly, the whole file would be classified.
        work = Work(work.explainers, work.settings.with_defaults(sampling="random"))
        work = affording.within_cap(work, classifier, intake, unit, stored)
    if is_dear:
        classifier = classifier.for_budget(affording.budget_of(work.settings))
    waits = any(each.waits_for_server for each in job.explainers) or (is_dear and may_be_paid(job.model, settings))
    concurrency = settings[MeterOptions].concurrency or (REQUESTS_AT_ONCE if waits else 1)
    return classifier.for_threads() if concurrency > 1 and not scheduler else classifier, work, concurrency, is_dear


def _narrow_to_sample(
    intake: Intake,
    probes: ProbeFactory,
    classifier: Classifier,
    settings: Settings,
    stored: facts.Facts | None,
    is_dry: bool,
) -> facts.Facts | None:
    if not settings[BatchOptions].sample:
        return None
    sample = sampling.draw(intake, probes, classifier, settings, stored, is_dry=is_dry)
    intake.keep_only(sample["ids"], sample["notes"])
    return sample


def _match(intake: Intake, folder: RunFolder) -> InputReport:
    overlap, report = folder.match(intake), intake.report
    if overlap.edited is not None:
        raise InputError(
            f"the text of document {overlap.edited!r} is not the one explained in {folder.path}; "
            "give it another id, or use another --out"
        )
    note = (
        f"Explained earlier, but not in this input: {overlap.gone:,}. Reports and exports leave those documents out; "
        "the folder keeps their results, which return with them."
    )
    return report.model_copy(update={"notes": (*report.notes, note)}) if overlap.gone else report
