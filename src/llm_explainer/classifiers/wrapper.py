"""A classifier that passes everything on to another, for subclasses that change one thing."""

import copy
from collections.abc import Sequence
from typing import Self

from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import CallPrice, ClassifierInfo, Example, Removal, TextInput


class Wrapper(Classifier):
    def __init__(self, classifier: Classifier) -> None:
        self._inner = classifier

    def encode(self, source: TextInput) -> Example:
        return self._inner.encode(source)

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self._inner.logits(example, masks, removal)

    def predict(self, source: TextInput) -> Floats:
        return self._inner.predict(source)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        return self._inner.predict_many(sources)

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        return self._inner.blend(example, keep, baseline, target)

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        return self._inner.relevance(example, masks, target)

    def attention(self, example: Example) -> Floats:
        return self._inner.attention(example)

    def call_price(self, segments: Sequence[str]) -> CallPrice | None:
        return self._inner.call_price(segments)

    def for_threads(self) -> Self:
        return self._around(self._inner.for_threads())

    def for_budget(self, calls: int) -> Self:
        return self._around(self._inner.for_budget(calls))

    def asking_again(self) -> Self:
        return self._around(self._inner.asking_again())

    def _around(self, classifier: Classifier) -> Self:
        other = copy.copy(self)
        other._inner = classifier
        return other


class Renamed(Wrapper):
    """With the user's names in the place of labels such as LABEL_0."""

    def __init__(self, classifier: Classifier, labels: Sequence[str]) -> None:
        super().__init__(classifier)
        self._labels = tuple(labels)
        if info := getattr(classifier, "info", None):
            self.info = self._renamed(info)

    def encode(self, source: TextInput) -> Example:
        example = super().encode(source)
        return example.model_copy(update={"classifier": self._renamed(example.classifier)})

    def _renamed(self, info: ClassifierInfo) -> ClassifierInfo:
        own, new = ([label.casefold() for label in labels] for labels in (info.labels, self._labels))
        theirs = f"{info.name} has {len(own)}: {', '.join(info.labels[:20])}"
        if len(new) != len(own):
            raise InputError(f"{len(new)} labels were given, but {theirs}")
        if any(name != old and name in own for name, old in zip(new, own, strict=True)):
            raise InputError(f"the labels must be in the classifier's order, and {theirs}")
        return info.model_copy(update={"labels": self._labels})
