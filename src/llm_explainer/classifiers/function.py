"""A plain function from texts to probabilities, probed by deleting parts of the string."""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from llm_explainer.classifiers.editing import Editor
from llm_explainer.classifiers.estimator import class_names, columns_of, estimator_behind, predicts_several_labels
from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.classifier import ALMOST_ZERO, Classifier, Floats, Masks, log_odds
from llm_explainer.core.errors import ClassifierError, InputError, first_line, reraise_if_fatal
from llm_explainer.core.example import SEGMENTS, ClassifierInfo, Example, Removal, Span, TextInput, check_unit_count

Predict = Callable[[list[Any]], Any]
Inputs = Sequence[Sequence[str]]  # each is one text, or the two of a pair

_SUM_TOLERANCE = 0.02  # remote models often round their answers
_FIRST_REPEATS, _LATER_REPEATS, _NOISY_REPEATS = 8, 2, 16  # how often a whole text is asked about
_FLOAT_NOISE = 1e-3  # in log-odds; answers this close differ only by their batch
_LEAST_TEXTS = ("", " ", ".", "a")


class FunctionClassifier(Classifier):
    """Its first text teaches it what kind of function it has. A later text can only correct that."""

    def __init__(
        self, predict: Predict, name: str, labels: Sequence[str] | None = None, multi_label: bool | None = None
    ) -> None:
        self._predict, self._name, self._estimator = predict, name, estimator_behind(predict)
        self._turn: AbstractContextManager[Any] = nullcontext()
        classes = class_names(predict)
        self._labels = classes if labels is None else labels
        self._columns = columns_of(labels, classes, name) if labels and classes else None
        self._is_declared, self._multi_label = multi_label is not None, bool(multi_label)
        self._is_surveyed = self._is_noisy = self._underflows = False
        self._least_text = ""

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
        answers = self._repeated(source, _LATER_REPEATS if self._is_surveyed else _FIRST_REPEATS)
        self._learn(source, answers)
        info = self._describe(answers.shape[1])
        return Example(
            classifier=info,
            source=source,
            units=tuple(units),
            spellings=tuple(unit.text for unit in units),
            noise_by_label=self._noise(source, info, answers),
            least_text=self._least_text,
        )

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        editor = Editor(example)
        inputs = [editor.deleted(mask) for mask in masks]
        return self._logits(example.classifier, inputs, self._probabilities(inputs))

    def predict(self, source: TextInput) -> Floats:
        if not self._is_surveyed:
            return super().predict(source)
        answer = self._probabilities([source.segments])
        return self._logits(self._describe(answer.shape[1]), [source.segments], answer).ravel()

    def _repeated(self, source: TextInput, count: int) -> Floats:
        """In separate calls, since a function may answer equal texts of one call only once."""
        answers = [self._probabilities([source.segments]) for _ in range(count)]
        if len({answer.shape for answer in answers}) > 1:
            raise ClassifierError(f"{self._name} changed its number of labels between calls")
        return np.vstack(answers)

    def _learn(self, source: TextInput, answers: Floats) -> None:
        """One row can sum to 1 by chance, or hold a 0 that is only too small for a float. Parts of the text tell."""
        seen = list(answers)
        if not self._is_surveyed or (not answers.all() and not self._underflows):
            seen += list(self._probabilities(_parts(source)))
        if not self._is_surveyed:
            seen += self._find_least_text(len(source.segments))
        self._underflows |= any(((row > 0) & (row < ALMOST_ZERO)).any() for row in seen)
        if not (self._is_declared or self._multi_label):
            self._multi_label = not all(map(_sums_to_one, seen)) or (
                not self._is_surveyed and predicts_several_labels(self._estimator, _given([source.segments]))
            )
        self._is_surveyed = True

    def _find_least_text(self, segments: int) -> list[Floats]:
        """Its answer, if there is one. A row of zeros is a function's way of giving none."""
        for text in _LEAST_TEXTS:
            try:
                if (answer := self._probabilities([[text] * segments])).any():
                    self._least_text = text
                    return list(answer)
            except ClassifierError as error:
                reraise_if_fatal(error)
        return []

    def _describe(self, columns: int) -> ClassifierInfo:
        labels = tuple(str(label) for label in (range(columns) if self._labels is None else self._labels))
        if len(labels) != columns:
            raise InputError(f"{len(labels)} labels were given, but {self._name} has {columns}")
        if self._multi_label:
            return ClassifierInfo(name=self._name, labels=labels, activation="sigmoid")
        return ClassifierInfo(name=self._name, labels=labels, activation="softmax", log_probabilities=True)

    def _noise(self, source: TextInput, info: ClassifierInfo, answers: Floats) -> tuple[float, ...]:
        def deviations(repeats: Floats) -> Floats:
            logits = self._logits(info, [source.segments] * len(repeats), repeats)
            return np.array([log_odds(info, logits, label).std(ddof=1) for label in range(len(info.labels))])

        self._is_noisy |= bool(deviations(answers).max() > _FLOAT_NOISE)
        if not self._is_noisy:
            return ()
        return tuple(deviations(np.vstack([answers, self._repeated(source, _NOISY_REPEATS - len(answers))])).tolist())

    def _logits(self, info: ClassifierInfo, inputs: Inputs, probabilities: Floats) -> Floats:
        if probabilities.shape[1] != len(info.labels):
            raise ClassifierError(f"{self._name} changed its number of labels between calls")
        logs = self._logarithms(inputs, probabilities)
        if info.activation == "sigmoid":
            return np.asarray(logs - np.log((1 - probabilities).clip(ALMOST_ZERO)))
        if not _sums_to_one(probabilities):
            raise ClassifierError(
                f"the probabilities of {self._name} do not sum to 1 for every text; "
                "if a text can have several labels or none, give --multi-label"
            )
        return logs

    def _logarithms(self, inputs: Inputs, probabilities: Floats) -> Floats:
        """A probability of 0 has no logarithm, so it counts as less than any other that this function gives."""
        zero = np.finfo(float).smallest_subnormal if self._underflows else ALMOST_ZERO
        logs = np.log(np.where(probabilities > 0, probabilities, zero))
        lost = probabilities < np.finfo(float).smallest_normal
        if self._underflows and lost.any() and hasattr(self._estimator, "predict_log_proba"):
            with np.errstate(divide="ignore"):
                exact = self._table(self._call(lambda: self._estimator.predict_log_proba(_given(inputs))), len(inputs))
            if exact.shape == logs.shape:
                exact = exact[:, self._columns or slice(None)]
                return np.where(lost & np.isfinite(exact), exact, logs)
        return np.asarray(logs)

    def _probabilities(self, inputs: Inputs) -> Floats:
        values = self._table(self._call(lambda: self._predict(_given(inputs))), len(inputs))
        if (wrong := values[~((values >= 0) & (values <= 1 + 1e-6))]).size:
            raise self._bad_answer(f"it returned {wrong[0]:g}, which is not between 0 and 1")
        if values.shape[1] == 1:
            values = np.hstack([(1 - values).clip(0), values])
        return values[:, self._columns] if len(self._columns or ()) == values.shape[1] else values

    def _table(self, answer: Any, rows: int) -> Floats:
        try:
            values = np.array(answer.tolist() if hasattr(answer, "tolist") else answer, dtype=float)
        except (TypeError, ValueError):
            raise self._bad_answer("it returned something other than numbers") from None
        if self._estimator is not None and values.shape[1:] == (
            rows,
            2,
        ):  # an estimator with a yes or no for each label
            values = values[:, :, 1].T
        if values.ndim not in (1, 2) or len(values) != rows or not values.size:
            raise self._bad_answer(f"for {rows} texts it returned the shape {values.shape}")
        return values.reshape(rows, -1)

    def _call(self, users_code: Callable[[], Any]) -> Any:
        try:
            with self._turn:
                return users_code()
        except Exception as error:
            reraise_if_fatal(error)  # such as a BudgetError, which must stop the work as the cap does
            raise ClassifierError(f"{self._name} raised {type(error).__name__}: {first_line(error)}") from error

    def _bad_answer(self, how: str) -> ClassifierError:
        expected = "must return one probability, or one row of probabilities, for each text"
        return ClassifierError(f"{self._name} {expected}; {how}")


def _given(inputs: Inputs) -> list[Any]:
    return [texts[0] if len(texts) == 1 else tuple(texts) for texts in inputs]


def _parts(source: TextInput) -> Inputs:
    """The two halves, the first eighth and the first word."""

    def of(text: str) -> list[str]:
        words = text.split()
        half, eighth = (max(1, len(words) // share) for share in (2, 8))
        return [" ".join(part) for part in (words[:half], words[-half:], words[:eighth], words[:1])]

    return list(dict.fromkeys(zip(*map(of, source.segments), strict=True)))


def _sums_to_one(probabilities: Floats) -> bool:
    return bool(np.allclose(probabilities.sum(axis=-1), 1, atol=_SUM_TOLERANCE))
