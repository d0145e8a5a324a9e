"""What a run is to do, and whether that agrees with what its folder already holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from llm_explainer.api.batch.options import RunSettings
from llm_explainer.api.methods import Chosen, check_abilities, default_unit
from llm_explainer.api.options import Settings
from llm_explainer.core.classifier import Classifier, find_label
from llm_explainer.core.errors import ExplainerError, InputError, Unavailable
from llm_explainer.core.example import ClassifierInfo, TextInput, UnitKind
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import digest
from llm_explainer.llm.connect import LLMSettings
from llm_explainer.methods.registry import METHODS
from llm_explainer.runs.intake import Document

_WITNESSES = 20  # documents whose answers stand for a function's weights
_SAME_ANSWER = 1e-3


@dataclass(frozen=True)
class Arm:
    """A method under the name that its results have, with the LLM that it talks to if it is a scheme."""

    name: str
    method: Chosen
    llm: LLMSettings

    def signature(self, settings: Settings) -> dict[str, Any]:
        """All that shapes its results, beyond what the whole run shares."""
        if isinstance(self.method, str):
            return settings.method.model_dump(include=set(METHODS[self.method].options))
        criteria = settings.call.criteria if self.method.reads_criteria else None
        options = {option for method in self.method.definition.methods for option in METHODS[method].options}
        return {
            "scheme": self.method.digest,
            "llm": self.llm.llm_name,
            "repeat": self.llm.repeat,
            "criteria": criteria and digest(criteria)[:16],
            **settings.method.model_dump(include=options),
        }


@dataclass(frozen=True)
class Aim:
    """How every document becomes a probe. It travels to Dask's workers."""

    info: ClassifierInfo
    unit: UnitKind
    windows: bool
    target: int | None
    threshold: float | None

    def probe(self, classifier: Classifier, document: Document) -> Probe:
        example = classifier.encode(_source(document, self.unit, self.windows))
        if _identity(example.classifier) != _identity(self.info):
            kind = Unavailable if self.info.fingerprint else InputError
            raise kind(f"{self.info.name} is not the classifier that this run began with, or changed its labels")
        return Probe.aimed(classifier, example, self.target, self.threshold)


def _source(document: Document, unit: UnitKind, windows: bool) -> TextInput:
    return TextInput.of_user(document.text, document.pair, unit, windows)


def _identity(info: ClassifierInfo) -> dict[str, Any]:
    described = info.model_dump(mode="json")
    return {name: described[name] for name in ("fingerprint", "labels", "activation", "precision")}


def take_aim(
    classifier: Classifier, documents: Iterable[Document], arms: Sequence[Arm], settings: RunSettings, unit: Any
) -> Aim:
    """`unit` is the folder's, which methods that are added later take over."""
    call, methods = settings.each.call, [arm.method for arm in arms]
    failures: list[ExplainerError] = []
    for document in islice(documents, _WITNESSES):
        try:
            example = classifier.encode(_source(document, call.unit or unit or default_unit(methods), call.windows))
            break
        except ExplainerError as error:
            if error.fatal:
                raise
            failures.append(error)
    else:
        raise failures[0]
    info = example.classifier
    check_abilities(methods, info)
    target = find_label(info, call.target) if call.target is not None else 1 if len(info.labels) == 2 else None
    if call.threshold is not None and target is None:
        raise InputError("--threshold applies to the target's probability, so with several labels it needs --target")
    return Aim(info, example.source.unit, call.windows, target, call.threshold)


def facts_of(aim: Aim, arms: Sequence[Arm], settings: Settings) -> dict[str, Any]:
    shared: dict[str, Any] = {"unit": aim.unit, "windows": aim.windows, "threshold": aim.threshold}
    shared |= {"seed": settings.method.seed, "target": None if aim.target is None else aim.info.labels[aim.target]}
    shared |= settings.call.model_dump(include={"score", "exact", "normalise", "beam"})
    facts = {"classifier": _identity(aim.info), "settings": shared}
    return facts | {f"method {arm.name}": arm.signature(settings) for arm in arms}


def check_unchanged(stored: Mapping[str, Any], wanted: Mapping[str, Any], folder: str) -> None:
    for name in filter(stored.__contains__, wanted):
        for key, now in wanted[name].items():
            if (then := stored[name].get(key)) != now:
                advice = "give the edited scheme another name" if key == "scheme" else "repeat that"
                raise InputError(
                    f"{name}: {key} was {then!r} for the results in {folder}, and is now {now!r}; "
                    f"{advice}, or use another --out"
                )


def witnesses(aim: Aim, classifier: Classifier, documents: Iterable[Document]) -> list[Any]:
    """A function has no weights to hash, so it is known by its answers on some documents and their halves."""
    return [] if aim.info.fingerprint else list(islice(_answers(aim, classifier, documents), _WITNESSES))


def check_witnesses(aim: Aim, classifier: Classifier, stored: Sequence[Any], folder: str) -> None:
    for text, pair, then in stored:
        now = [answer for *_, answer in _answers(aim, classifier, [Document("", text, pair, None, None, False)])]
        if not now or not np.allclose(now[0], then, rtol=0, atol=_SAME_ANSWER):
            raise InputError(
                f"{aim.info.name} no longer gives the answers that it gave for {folder}; use another --out"
            )


def _answers(aim: Aim, classifier: Classifier, documents: Iterable[Document]) -> Iterator[list[Any]]:
    for document in islice(documents, 5 * _WITNESSES):
        with suppress(ExplainerError):
            probe = aim.probe(classifier, document)
            logits = probe.logits(probe.masks([(), range(0, probe.size, 2)]))
            yield [document.text, document.pair, logits.tolist()]
