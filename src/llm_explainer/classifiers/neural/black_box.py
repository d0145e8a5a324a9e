"""A neural model or its pipeline called as a function of strings, for when its own code decides what it answers."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from llm_explainer.classifiers.function import FunctionClassifier, Predict
from llm_explainer.classifiers.neural.checkpoint import label_names
from llm_explainer.classifiers.neural.markers import check_has_units, markers_of, segment_around
from llm_explainer.classifiers.segmentation import Range
from llm_explainer.core.example import Example, TextInput, UnitKind

_SAMPLE = "The film is good."


def function_to_apply(pipeline: Any) -> str | None:
    function = pipeline._postprocess_params.get("function_to_apply")
    return function and str(function.value)


class PipelineCall:
    """From texts to rows of probabilities, or of `values`, in the order of `labels`."""

    def __init__(self, pipeline: Any, values: bool) -> None:
        self.pipeline, self.values = pipeline, values
        self.turn: AbstractContextManager[Any] = nullcontext()  # for a model that others run too
        self._options: dict[str, Any] = {"top_k": None}
        config = pipeline.model.config
        self._names = [str(config.id2label[number]) for number in range(config.num_labels)]
        self.labels = label_names(config, values)
        by_sigmoid = config.problem_type == "multi_label_classification" or function_to_apply(pipeline) == "sigmoid"
        self._one_score_is_enough = config.num_labels == 1 or (config.num_labels == 2 and not by_sigmoid)

    def learn_own_steps(self) -> None:
        """A subclass may rename the labels, and may fail or skip its own work when it is asked for all of them."""
        self._options, usual, every = {}, {}, {}
        with suppress(Exception):  # a fault that matters shows again on the user's text
            usual = self._scores(_SAMPLE)
            every = self._scores(_SAMPLE, top_k=None)
        if usual.items() <= every.items():
            self._options, usual = {"top_k": None}, every
        if len(usual) > 1 and usual.keys() != set(self._names):
            self._names = sorted(usual)
            self.labels = tuple(self._names)

    def as_black_box(self, name: str, multi_label: bool | None) -> "BlackBox":
        return BlackBox(self, self.pipeline.tokenizer, name, self.labels, multi_label, self.values)

    def __call__(self, texts: Sequence[str | tuple[str, ...]], **settings: Any) -> list[list[float]]:
        return [self._row(self._scores(text, **settings)) for text in texts]

    def _scores(self, text: str | tuple[str, ...], **settings: Any) -> dict[str, float]:
        with self.turn:
            given = text if isinstance(text, str) else dict(zip(("text", "text_pair"), text, strict=False))
            answer = self.pipeline(given, **self._options, **settings)
        while isinstance(answer, list) and len(answer) == 1:
            answer = answer[0]
        entries = answer if isinstance(answer, list) else [answer]
        if not all(isinstance(entry, dict) and {"label", "score"} <= entry.keys() for entry in entries):
            raise ValueError("its answer has no labels with scores; pass a function that gives probabilities")
        return {str(entry["label"]): float(entry["score"]) for entry in entries}

    def _row(self, scores: dict[str, float]) -> list[float]:
        if len(scores) == 1 and not self.values and self._one_score_is_enough and scores.keys() <= set(self._names):
            ((name, score),) = scores.items()
            return [1 - score, score] if name == self._names[-1] else [score, 1 - score]
        if scores.keys() != set(self._names):
            raise ValueError(f"it scores {list(scores)}, not {self._names}; pass a function that gives probabilities")
        return [scores[name] for name in self._names]


class BlackBox(FunctionClassifier):
    """Units are deleted from the string, as for any function, but the tokenizer's markers stay."""

    def __init__(
        self, call: Predict, tokenizer: Any, name: str, labels: Sequence[str], multi_label: bool | None, values: bool
    ) -> None:
        super().__init__(call, name, labels, None if values else multi_label, "value" if values else "probability")
        markers = sorted(markers_of(tokenizer).values(), key=lambda token: -len(token.content))
        patterns = [f"(?{'i' * token.normalized}:{re.escape(token.content)})" for token in markers]
        self._marker = re.compile("|".join(patterns) or "(?!)")

    def encode(self, source: TextInput) -> Example:
        return check_has_units(super().encode(source))

    def _ranges(self, text: str, unit: UnitKind) -> Sequence[Range]:
        return segment_around(text, [match.span() for match in self._marker.finditer(text)], unit, (0, len(text)))
