"""A plain function from texts to probabilities, probed by deleting parts of the string."""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.classifier import Classifier, Floats, Masks
from llm_explainer.core.errors import ClassifierError, InputError, first_line, reraise_if_fatal
from llm_explainer.core.example import SEGMENTS, ClassifierInfo, Example, Removal, Span, TextInput, check_unit_count

Predict = Callable[[list[Any]], Any]

_SMALLEST = 1e-12  # a probability of exactly 0 or 1 has no logit
_SUM_TOLERANCE = 0.02  # remote models often round their answers


class FunctionClassifier(Classifier):
    def __init__(self, predict: Predict, name: str, labels: Sequence[str] | None = None) -> None:
        self._predict, self._name = predict, name
        self._turn: AbstractContextManager[Any] = nullcontext()
        # A scikit-learn estimator names the columns of its predict_proba.
        known = getattr(getattr(predict, "__self__", None), "classes_", None)
        self._labels = labels if labels is not None else known

    def for_threads(self) -> "FunctionClassifier":
        shared = copy.copy(self)
        shared._turn = threading.Lock()  # a user's function need not be safe in threads
        return shared

    def encode(self, source: TextInput) -> Example:
        if source.unit == "token":  # a function has no tokenizer
            source = source.model_copy(update={"unit": "word"})
        units = [
            Span(text=text[start:end], start=start, end=end, segment=number)
            for number, text in zip(SEGMENTS, source.segments, strict=False)
            for start, end in segment(text, source.unit)
        ]
        check_unit_count(len(units), source.unit)
        return Example(
            classifier=self._describe(source),
            source=source,
            units=tuple(units),
            spellings=tuple(unit.text for unit in units),
        )

    def _describe(self, source: TextInput) -> ClassifierInfo:
        # The halved text keeps a multi-label answer that happens to sum to 1 from passing as multi-class.
        halved = [text[: len(text) // 2 + 1] for text in source.segments]
        probabilities = self._probabilities([source.segments, halved])
        count = probabilities.shape[1]
        labels = tuple(str(label) for label in (range(count) if self._labels is None else self._labels))
        if len(labels) != count:
            raise InputError(f"{len(labels)} labels were given, but {self._name} has {count}")
        activation: Literal["softmax", "sigmoid"] = "softmax" if _sum_to_one(probabilities) else "sigmoid"
        return ClassifierInfo(name=self._name, labels=labels, activation=activation)

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        texts = [_Deleter(example, number) for number in range(len(example.source.segments))]
        probabilities = self._probabilities([[text.without(mask) for text in texts] for mask in masks])
        info = example.classifier
        if probabilities.shape[1] != len(info.labels):
            raise ClassifierError(f"{self._name} changed its number of labels between calls")
        logs = np.log(probabilities.clip(_SMALLEST))
        if info.activation == "sigmoid":
            return np.asarray(logs - np.log((1 - probabilities).clip(_SMALLEST)))
        if not _sum_to_one(probabilities):
            raise ClassifierError(f"the probabilities of {self._name} sum to 1 for some texts but not for others")
        return np.asarray(logs)

    def _probabilities(self, inputs: Sequence[Sequence[str]]) -> Floats:
        try:
            with self._turn:
                answer = self._predict([texts[0] if len(texts) == 1 else tuple(texts) for texts in inputs])
        except Exception as error:
            reraise_if_fatal(error)  # such as a BudgetError, which must stop the work as the cap does
            raise ClassifierError(f"{self._name} raised {type(error).__name__}: {first_line(error)}") from error
        expected = f"{self._name} must return one probability, or one row of probabilities, for each text"
        try:
            values = np.array(answer.tolist() if hasattr(answer, "tolist") else answer, dtype=float)
        except (TypeError, ValueError):
            raise ClassifierError(f"{expected}; it returned something other than numbers") from None
        if values.ndim not in (1, 2) or len(values) != len(inputs) or not values.size:
            raise ClassifierError(f"{expected}; for {len(inputs)} texts it returned the shape {values.shape}")
        if (wrong := values[~((values >= 0) & (values <= 1 + 1e-6))]).size:
            raise ClassifierError(f"{expected}; it returned {wrong[0]:g}, which is not between 0 and 1")
        values = values.reshape(len(inputs), -1)
        return np.hstack([1 - values, values]) if values.shape[1] == 1 else values


def _sum_to_one(probabilities: Floats) -> bool:
    return bool(np.allclose(probabilities.sum(axis=1), 1, atol=_SUM_TOLERANCE))


class _Deleter:
    """Deletes units from one text, leaving one gap between survivors so that they never fuse."""

    def __init__(self, example: Example, number: int) -> None:
        text = example.source.segments[number]
        self._numbers = [n for n, unit in enumerate(example.units) if unit.segment == number]
        self._units = [example.units[n] for n in self._numbers]
        self._gaps = ["", *(text[left.end : right.start] for left, right in pairwise(self._units))]
        self._lead, self._tail = text[: self._units[0].start], text[self._units[-1].end :]

    def without(self, mask: Masks) -> str:
        pieces: list[str] = []
        pending = ""
        for unit, gap, removed in zip(self._units, self._gaps, mask[self._numbers].tolist(), strict=True):
            pending = gap or pending
            if not removed:
                pieces += [pending if pieces else "", unit.text]
                pending = ""
            elif not unit.text[0].isalnum() and unit.text.isascii():
                pending = pending or " "  # "good,bad" without its comma is still two words
        return self._lead + "".join(pieces) + self._tail
