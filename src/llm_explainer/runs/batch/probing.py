"""How each document of a run becomes a probe."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, Unavailable, reraise_if_fatal
from llm_explainer.core.example import ClassifierInfo, Example, UnitKind
from llm_explainer.core.probe import Probe
from llm_explainer.core.target import TargetOptions, resolve_target
from llm_explainer.runs.intake import Document

_DOCUMENTS_TO_TRY = 20


@dataclass(frozen=True)
class ProbeFactory:
    """It is the same for every document, and travels to Dask's workers."""

    info: ClassifierInfo
    unit: UnitKind
    target: int | None
    options: TargetOptions

    @classmethod
    def from_first_readable(
        cls, classifier: Classifier, documents: Iterable[Document], unit: UnitKind, options: TargetOptions
    ) -> "ProbeFactory":
        """A function's labels are known only once it has answered."""
        failures: list[ExplainerError] = []
        for document in islice(documents, _DOCUMENTS_TO_TRY):
            try:
                example = _encode(classifier, document, unit, options)
            except ExplainerError as error:
                reraise_if_fatal(error)
                failures.append(error)
            else:
                target = resolve_target(example.classifier, options, across_texts=True)
                return cls(example.classifier, example.source.unit, target, options)
        raise failures[0]

    def probe(self, classifier: Classifier, document: Document) -> Probe:
        example = _encode(classifier, document, self.unit, self.options)
        if classifier_identity(example.classifier) != classifier_identity(self.info):
            kind = Unavailable if self.info.fingerprint else InputError
            raise kind(f"{self.info.name} is not the classifier that this run began with, or changed its labels")
        probe = Probe.for_target(classifier, example, self.target, self.options.threshold)
        if not self.info.fingerprint:
            probe.original()  # alone, as a resumed run will ask it, since an answer can vary with its batch
        return probe


def classifier_identity(info: ClassifierInfo) -> dict[str, Any]:
    described = info.model_dump(mode="json")
    return {name: described[name] for name in ("fingerprint", "labels", "activation", "precision")}


def _encode(classifier: Classifier, document: Document, unit: UnitKind, options: TargetOptions) -> Example:
    return classifier.encode(options.source(document.text, document.pair, unit))
