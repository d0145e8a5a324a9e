"""What a run and a dry run both do first: open the meter, load the classifier, and check the folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from llm_explainer.classifiers.loading import Model, classifier_loader
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.options import Settings
from llm_explainer.core.target import TargetOptions
from llm_explainer.explainers.explainer import CallBudgetOptions, Explainer
from llm_explainer.explainers.registry import default_unit
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import Meter, MeterOptions
from llm_explainer.metering.pacing import Pace
from llm_explainer.runs.batch import facts, fingerprint, sampling
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import connect_cluster
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import InputReport, Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import CONVERSATIONS_AT_ONCE, BatchOptions, InputOptions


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


@contextmanager
def prepare(
    job: Job, intake: Intake, folder: RunFolder | None, ledger: Ledger, *, is_dry: bool = False
) -> Iterator[Prepared]:
    """It also narrows `intake` to any sample, maps its labels to the classifier's, and matches it to the folder."""
    settings, batch, explainers = job.settings, job.settings[BatchOptions], job.explainers
    waits = any(explainer.waits_for_server for explainer in explainers)
    concurrency = batch.concurrency or (CONVERSATIONS_AT_ONCE if waits else 1)
    with ExitStack() as resources:
        cache = resources.enter_context(closing(Cache(settings[MeterOptions].cache_folder)))
        calls = CallLimit(settings[MeterOptions].call_limit)
        meter = resources.enter_context(Meter(ledger, cache, pace=Pace(batch.rpm, batch.tpm), calls=calls).opened())
        load = classifier_loader(job.model, settings, settings[CallBudgetOptions].max_calls)
        classifier: Classifier
        if batch.scheduler:
            classifier = resources.enter_context(connect_cluster(batch.scheduler, job.model, load, meter.pace.stop))
        else:
            classifier = load().for_threads() if concurrency > 1 else load()

        stored, target = facts.binding_facts(folder), settings[TargetOptions]
        # Methods that are added to a folder later take over its unit.
        unit = target.unit or stored.get("settings", {}).get("unit") or default_unit(explainers)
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
        yield Prepared(settings, explainers, meter, classifier, probes, new, report, concurrency)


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
