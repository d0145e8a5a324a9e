"""What a run and a dry run both do first: read the input, load the classifier, and check the folder."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from llm_explainer.api import methods as by_name
from llm_explainer.api.batch import plan, sampling
from llm_explainer.api.batch.options import RunSettings
from llm_explainer.api.batch.plan import Aim, Arm
from llm_explainer.api.explainer import name_of
from llm_explainer.api.options import PathLike
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.probe import silent
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.connect import LLM, connect
from llm_explainer.llm.pacing import Pace
from llm_explainer.runs.cluster import Cluster, Local, connect_cluster
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.readers.sources import Source

_CONVERSATIONS = 8


@dataclass
class Prepared:
    settings: RunSettings
    intake: Intake
    place: Local | Cluster
    arms: list[Arm]
    aim: Aim
    facts: dict[str, Any]
    concurrency: int
    stop: threading.Event

    @property
    def schemes(self) -> list[Arm]:
        return [arm for arm in self.arms if not isinstance(arm.method, str)]

    def connect(self, budget: Budget, resources: ExitStack) -> dict[str, LLM]:
        pace, llms = Pace(self.settings.batch.rpm, self.settings.batch.tpm, self.stop), {}
        for arm in self.schemes:
            llms[arm.name] = connect(arm.llm, budget, pace)
            resources.callback(llms[arm.name].layers.store.close)
        return llms


def arms_for(methods: Sequence[PathLike] | None, settings: RunSettings) -> list[Arm]:
    """Without `methods`, the default scheme if an LLM was named or criteria need one, and else its search alone."""
    talks = settings.each.llm.llm or settings.each.call.criteria
    chosen = by_name.choose([by_name.DEFAULT_METHOD if talks else "rank-search"] if methods is None else methods)
    return list({name_of(method): Arm(name_of(method), method, settings.each.llm) for method in chosen}.values())


def read_input(source: Source, settings: RunSettings) -> closing[Intake]:
    (settings.each.call.progress or silent)("reading the documents")
    return closing(Intake(source, settings.input))


def prepare(
    intake: Intake,
    model: Model | None,
    arms: list[Arm],
    settings: RunSettings,
    folder: RunFolder | None,
    resources: ExitStack,
    *,
    add_baselines: bool,
) -> Prepared:
    call, stop = settings.each.call, threading.Event()
    by_name.check_criteria([arm.method for arm in arms], call.criteria)
    load, address = settings.each.loader(model), settings.batch.scheduler
    # More than one at a time pays only while some wait for a remote LLM.
    remote = any(not isinstance(arm.method, str) and not arm.llm.is_embedded for arm in arms)
    concurrency = settings.batch.concurrency or (_CONVERSATIONS if remote else 1)
    place: Local | Cluster
    if address:
        place = resources.enter_context(connect_cluster(address, load, stop))
    else:
        place = Local(load().for_threads() if concurrency > 1 else load())

    stored = _binding_facts(folder)
    aim = plan.take_aim(place.classifier, intake, arms, settings, stored.get("settings", {}).get("unit"))
    if add_baselines:
        arms = arms + [Arm(name, name, settings.each.llm) for name in by_name.default_baselines(aim.info)]
    facts = plan.facts_of(aim, arms, settings.each)
    if folder and stored:
        plan.check_unchanged(stored, facts, str(folder.path))
        plan.check_witnesses(aim, place.classifier, stored["witnesses"], str(folder.path))
    else:
        facts["witnesses"] = plan.witnesses(aim, place.classifier, intake)
    if size := settings.batch.sample:
        seed, progress = settings.each.method.seed, call.progress or silent
        facts["sample"] = sampling.draw(intake, aim, place, size, seed, stored.get("sample"), progress)
        intake.keep_only(facts["sample"]["ids"], facts["sample"]["notes"])
    intake.map_labels(LabelMap(aim.info, aim.target, settings.input.label_map))
    return Prepared(settings, intake, place, arms, aim, facts, concurrency, stop)


def _binding_facts(folder: RunFolder | None) -> Mapping[str, Any]:
    """Only what some result rests on, so that a mistyped option can be mended in the same folder."""
    methods = folder.methods() if folder else []
    facts = folder.facts() if folder and methods else {}
    return {name: fact for name, fact in facts.items() if not name.startswith("method ") or name[7:] in methods}
