"""A plain function from texts to probabilities or other outputs, probed by deleting parts of the string."""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from llm_explainer.classifiers.draws import AGAIN
from llm_explainer.classifiers.editing import Editor, units_of
from llm_explainer.classifiers.estimator import (
    class_names,
    columns_of,
    estimator_behind,
    logarithms_from,
    own_threshold,
)
from llm_explainer.classifiers.outputs import are_labels, votes
from llm_explainer.classifiers.priced import Terms
from llm_explainer.classifiers.segmentation import Range, segment
from llm_explainer.classifiers.survey import Effort, Inputs, Survey, as_given, sums_to_one
from llm_explainer.core.classifier import ALMOST_ZERO, Classifier, Floats, Masks, log_odds
from llm_explainer.core.errors import ClassifierError, ExplainerError, InputError, first_line, reraise_if_fatal
from llm_explainer.core.example import CallPrice, ClassifierInfo, Example, Output, Removal, TextInput, UnitKind
from llm_explainer.core.records import digest
from llm_explainer.metering.meter import count_calls

Predict = Callable[[list[Any]], Any]

_FLOATS = np.finfo(float)
_LOSES_DIGITS = 1e-8  # a probability below this may have been computed as 1 minus another


class FunctionClassifier(Classifier):
    def __init__(
        self,
        predict: Predict,
        name: str,
        labels: Sequence[str] | None = None,
        multi_label: bool | None = None,
        output: Output | None = None,
        terms: Terms | None = None,
    ) -> None:
        """With `terms`, its calls go through the meter, and `predict` is all that is called."""
        self._predict, self._name, self._estimator = predict, name, None if terms else estimator_behind(predict)
        self._terms, self._draw = terms, 0
        self._classes = classes = class_names(predict)
        self._turn: AbstractContextManager[Any] = nullcontext()
        self._labels = classes if labels is None else labels
        self._columns = columns_of(labels, classes, name) if labels and classes else None
        self._survey, self._has_budget = Survey(name, self._estimator, multi_label, output, Effort()), False
        self._editor: Editor | None = None  # of the last text

    def for_threads(self) -> Self:
        shared = copy.copy(self)
        if not (self._terms and self._terms.is_concurrent):
            shared._turn = threading.Lock()  # a user's function need not be safe in threads
        return shared

    def for_budget(self, calls: int) -> Self:
        thrifty = copy.copy(self)
        thrifty._survey, thrifty._has_budget = self._survey.within(calls), True
        return thrifty

    def asking_again(self) -> Self:
        again = copy.copy(self)
        again._draw = AGAIN
        return again

    def call_price(self, segments: Sequence[str]) -> CallPrice | None:
        return self._terms.price if self._terms else None

    def encode(self, source: TextInput) -> Example:
        source, units = units_of(source, self._ranges)
        answers, least_answers = self._survey.study(self._ask_in_survey, source)
        info = self._describe(answers.shape[1])
        if info.output == "label" and answers[0].max() < 1:
            raise InputError(f"{self._name} answers this text with none of the labels {', '.join(info.labels)}")
        example = Example(
            classifier=info,
            source=source,
            units=units,
            spellings=tuple(unit.text for unit in units),
            noise_by_label=self._survey.noise(self._ask_in_survey, source, answers, lambda a: self._spread(info, a)),
            least_text=self._survey.least_text,
            underflows=self._survey.underflows,
            own_threshold=self._threshold_of_label_1(),
            call_price=self.call_price(source.segments),
        )
        return self._with_known_answers(example, answers[0], least_answers) if units else example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        if (editor := self._editor) is None or editor.example is not example:
            editor = self._editor = Editor(example)
        return self._ask(example.classifier, [editor.deleted(mask) for mask in masks], example.underflows)

    def predict(self, source: TextInput) -> Floats:
        if not self._survey.is_done:
            return super().predict(source)
        return self._ask(None, [source.segments], self._survey.underflows).ravel()

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        if not self._survey.is_done:
            self.encode(sources[0])
        return self._ask(None, [source.segments for source in sources], self._survey.underflows)

    def _threshold_of_label_1(self) -> float | None:
        if (found := own_threshold(self._estimator, self._name)) is None:
            return None
        column, threshold = found
        return threshold if column == (self._columns or [0, 1])[1] else 1 - threshold

    def _ranges(self, text: str, unit: UnitKind) -> Sequence[Range]:
        return segment(text, unit)

    def _ask_in_survey(self, inputs: Inputs, draw: int) -> Floats:
        count_calls(len(inputs))
        return self._outputs(inputs, draw)

    def _with_known_answers(self, example: Example, whole: Floats, least_answers: Sequence[Floats]) -> Example:
        """The survey's answers spare the probe two calls, unless that would ask in another way or for another text."""
        info, underflows = example.classifier, example.underflows
        whole_serves = not (logarithms_from(self._estimator, underflows) and (whole < _LOSES_DIGITS).any())
        least_serves = set(Editor(example).deleted(np.ones(len(example.units), bool))) == {example.least_text}
        known: dict[str, Any] = {}
        if whole_serves:
            known["whole_logits"] = tuple(self._logits(info, whole[None], underflows)[0].tolist())
        for least in least_answers:
            if least_serves and len(least) == len(whole) and (info.activation != "softmax" or sums_to_one(least)):
                known["emptied_logits"] = tuple(self._logits(info, least[None], underflows)[0].tolist())
        if self._has_budget:
            known["setup_calls"] = self._survey.extra_calls + (not whole_serves) + (not least_serves)
        return example.model_copy(update=known)

    def _describe(self, columns: int) -> ClassifierInfo:
        unnamed = ["score"] if columns == 1 else range(columns)
        labels = tuple(str(label) for label in (unnamed if self._labels is None else self._labels))
        if len(labels) != columns:
            raise InputError(f"{len(labels)} labels were given, but {self._name} has {columns}")
        # The name in the cache is the user's word that this is the same classifier.
        fingerprint = digest(self._terms.identity)[:16] if self._terms and self._terms.identity else None
        known: dict[str, Any] = {"name": self._name, "labels": labels, "fingerprint": fingerprint}
        if (output := self._survey.output or "probability") != "probability":
            return ClassifierInfo(**known, activation="identity" if output == "value" else "argmax", output=output)
        if self._survey.multi_label:
            return ClassifierInfo(**known, activation="sigmoid")
        return ClassifierInfo(**known, activation="softmax", log_probabilities=True)

    def _spread(self, info: ClassifierInfo, answers: Floats) -> Floats:
        """The standard deviation of each label's log-odds."""
        logits = self._logits(info, answers, self._survey.underflows)
        return np.array([log_odds(info, logits, label).std(ddof=1) for label in range(len(info.labels))])

    def _ask(self, info: ClassifierInfo | None, inputs: Inputs, underflows: bool) -> Floats:
        """An estimator whose probabilities get too small for a float is asked for their logarithms instead."""
        if logarithms := logarithms_from(self._estimator, underflows):
            with np.errstate(divide="ignore"):
                answer = self._call(lambda: logarithms(as_given(inputs)))
            logs = self._in_order(self._table(answer, len(inputs)))
            probabilities = np.exp(logs)
        else:
            probabilities, logs = self._outputs(inputs, self._draw), None
        return self._logits(info or self._describe(probabilities.shape[1]), probabilities, underflows, logs)

    def _logits(
        self, info: ClassifierInfo, probabilities: Floats, underflows: bool, exact_logs: Floats | None = None
    ) -> Floats:
        """A probability of 0 has no logarithm, so it counts as less than any other that this function gives."""
        if probabilities.shape[1] != len(info.labels):
            raise ClassifierError(f"{self._name} changed its number of labels between calls")
        if not info.gives_probabilities:
            return probabilities
        zero = _FLOATS.smallest_subnormal if underflows else ALMOST_ZERO
        logs: Floats = np.log(np.where(probabilities > 0, probabilities, zero))
        if exact_logs is not None:
            logs = np.where(np.isfinite(exact_logs), exact_logs, logs)
        if info.activation == "sigmoid":
            return np.asarray(logs - np.log((1 - probabilities).clip(ALMOST_ZERO)))
        if not sums_to_one(probabilities):
            raise ClassifierError(
                f"the probabilities of {self._name} do not sum to 1 for every text; "
                "if a text can have several labels or none, give --multi-label"
            )
        return logs

    def _outputs(self, inputs: Inputs, draw: int) -> Floats:
        texts, survey = as_given(inputs), self._survey
        answer = self._terms.answers(self._checked, texts, draw, self._made_up) if self._terms else self._answer(texts)
        if survey.output is None and are_labels(answer):
            survey.output = "label"
        if survey.output == "label":
            return self._in_order(votes(self._one_each(answer, len(texts)), self._labels, self._classes, self._name))
        values = self._table(answer, len(inputs))
        if survey.output in ("value", "margin"):
            is_two_sided = survey.output == "margin" and values.shape[1] == 1
            return self._in_order(np.hstack([-values, values]) if is_two_sided else values)
        if (wrong := values[~((values >= 0) & (values <= 1 + 1e-6))]).size:
            advice = "; if it gives other numbers, say so with --output value" if np.isfinite(wrong[0]) else ""
            raise self._bad_answer(f"it returned {wrong[0]:g}, which is not between 0 and 1{advice}")
        if values.shape[1] == 1:
            values = np.hstack([(1 - values).clip(0), values])
        return self._in_order(values)

    def _answer(self, texts: list[Any]) -> Any:
        answer = self._call(lambda: self._predict(texts))
        is_numbers = isinstance(answer, np.ndarray) and answer.dtype.kind == "f" and self._survey.output != "label"
        return answer.tolist() if hasattr(answer, "tolist") and not is_numbers else answer

    def _checked(self, texts: list[Any]) -> list[Any]:
        """As JSON values, for the cache."""
        answer = self._answer(texts)
        if self._survey.output == "label" or are_labels(answer):
            return [each if isinstance(each, int) else str(each) for each in self._one_each(answer, len(texts))]
        rows: list[Any] = self._table(answer, len(texts)).tolist()
        return rows

    def _made_up(self, two_probabilities: Floats) -> Any:
        """In a rehearsal, an answer of the shape that is declared."""
        labels, output = self._labels, self._survey.output
        if output == "label":
            return int(two_probabilities.argmax())
        if not labels or len(labels) == 1:
            return [two_probabilities[1]]
        return [two_probabilities[0], *[two_probabilities[1] / (len(labels) - 1)] * (len(labels) - 1)]

    def _one_each(self, answer: Any, rows: int) -> Sequence[Any]:
        if not isinstance(answer, list | tuple) or len(answer) != rows:
            raise ClassifierError(f"{self._name} must return a list with one label for each text")
        return answer

    def _in_order(self, values: Floats) -> Floats:
        return values[:, self._columns] if len(self._columns or ()) == values.shape[1] else values

    def _table(self, answer: Any, rows: int) -> Floats:
        try:
            values = np.array(answer.tolist() if hasattr(answer, "tolist") else answer, dtype=float)
        except (TypeError, ValueError):
            raise self._bad_answer("it returned something other than numbers") from None
        if self._estimator is not None and values.shape[1:] == (rows, 2):  # a yes or no for each label
            values = values[:, :, 1].T
        if values.ndim not in (1, 2) or len(values) != rows or not values.size:
            raise self._bad_answer(f"for {rows} texts it returned the shape {values.shape}")
        return values.reshape(rows, -1)

    def _call(self, users_code: Callable[[], Any]) -> Any:
        try:
            with self._turn:
                return users_code()
        except Exception as error:
            if self._terms and isinstance(error, ExplainerError):  # the meter knows what to make of those
                raise
            reraise_if_fatal(error)  # such as a BudgetError, which must stop the work as the cap does
            raise ClassifierError(f"{self._name} raised {type(error).__name__}: {first_line(error)}") from error

    def _bad_answer(self, how: str) -> ClassifierError:
        expected = "must return one probability, or one row of probabilities, for each text"
        return ClassifierError(f"{self._name} {expected}; {how}")
