"""What a run and a dry run both do first: open the meter, load the classifier, and check the folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from llm_explainer.classifiers.loading import Model, classifier_loader
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.options import MethodOptions, Settings
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.core.target import TargetOptions
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.registry import default_baselines, default_unit
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import Meter, MeterOptions
from llm_explainer.metering.pacing import Pace
from llm_explainer.runs.batch import facts, sampling
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import connect_cluster
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import CONVERSATIONS_AT_ONCE, BatchOptions, InputOptions


@dataclass(frozen=True)
class Job:
    """What the user asked for. Which baselines are the default depends on the classifier, so they come later."""

    model: Model | None
    explainers: Sequence[Explainer]
    settings: Settings
    add_baselines: bool = False


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    explainers: Sequence[Explainer]
    meter: Meter
    classifier: Classifier
    probes: ProbeFactory
    facts: facts.Facts  # for the folder to store
    concurrency: int


@contextmanager
def prepare(job: Job, intake: Intake, folder: RunFolder | None, ledger: Ledger) -> Iterator[Prepared]:
    """It also narrows `intake` to any sample, and maps its labels to the classifier's."""
    settings, batch, explainers = job.settings, job.settings[BatchOptions], list(job.explainers)
    waits = any(explainer.waits_for_server for explainer in explainers)
    concurrency = batch.concurrency or (CONVERSATIONS_AT_ONCE if waits else 1)
    with ExitStack() as resources:
        cache = resources.enter_context(closing(Cache(settings[MeterOptions].cache_folder)))
        meter = resources.enter_context(Meter(ledger, cache, pace=Pace(batch.rpm, batch.tpm)).opened())
        load = classifier_loader(job.model, settings)
        classifier: Classifier
        if batch.scheduler:
            classifier = resources.enter_context(connect_cluster(batch.scheduler, load, meter.pace.stop))
        else:
            classifier = load().for_threads() if concurrency > 1 else load()

        stored, target = facts.binding_facts(folder), settings[TargetOptions]
        # Methods that are added to a folder later take over its unit.
        unit = target.unit or stored.get("settings", {}).get("unit") or default_unit(explainers)
        probes = ProbeFactory.from_first_readable(classifier, intake, unit, target)
        explainers += default_baselines(probes.info, settings) if job.add_baselines else []
        for explainer in explainers:
            explainer.check(probes.info)
        wanted = facts.facts_of(probes, explainers, settings)
        if folder and stored:
            facts.check_same_options(stored, wanted, settings.defaults, folder)
            facts.check_same_answers(probes, classifier, stored[facts.FINGERPRINT_SAMPLES], folder)
        else:
            wanted[facts.FINGERPRINT_SAMPLES] = facts.fingerprint_samples(probes, classifier, intake)
        # Stored facts stay as they are, because they describe results that exist.
        new = {name: fact for name, fact in wanted.items() if name not in stored}
        if batch.sample:
            seed, progress = settings[MethodOptions].seed, settings[ProgressOptions].progress
            new["sample"] = sampling.draw(
                intake, probes, classifier, batch.sample, seed, stored.get("sample"), progress
            )
            intake.keep_only(new["sample"]["ids"], new["sample"]["notes"])
        if folder:
            facts.check_same_versions(stored, wanted, explainers, intake, folder)
        intake.map_labels(LabelMap(probes.info, probes.target, settings[InputOptions].label_map or {}))
        yield Prepared(settings, explainers, meter, classifier, probes, new, concurrency)
