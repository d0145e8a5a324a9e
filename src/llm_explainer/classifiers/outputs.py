"""A function's answers when they are no probabilities: values, margins or bare labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Output
from llm_explainer.metering.meter import current_meter

_METHODS: dict[Output, str] = {"probability": "predict_proba", "margin": "decision_function"}


def method_for(model: Any, output: Output | None) -> tuple[Callable[..., Any] | None, Output | None]:
    """What to call on an estimator, and what that gives: the most telling output that it has, or the one wanted."""
    for kind, name in _METHODS.items():
        if output in (None, kind) and hasattr(model, name):
            return getattr(model, name), output if kind == "probability" else kind
    if hasattr(model, "predict") and not callable(model):
        return model.predict, output or ("label" if hasattr(model, "classes_") else _unless_regressor(model))
    is_margin = getattr(model, "__name__", None) == _METHODS["margin"]
    return model if callable(model) else None, output or ("margin" if is_margin else None)


def _unless_regressor(model: Any) -> Output | None:
    tags = getattr(model, "__sklearn_tags__", None)
    return "value" if tags and tags().estimator_type == "regressor" else None


def are_labels(answers: Any) -> bool:
    """Whether they are names, and no numbers, not even numbers written as text."""
    first = answers[0] if isinstance(answers, list) and answers else None
    return isinstance(first, str) and not first.strip().replace(".", "", 1).isdecimal()


def votes(answers: Sequence[Any], labels: Sequence[str] | None, classes: Sequence[str] | None, name: str) -> Floats:
    """1 for the label that was answered, or for an estimator's class, which the user's `labels` only rename.

    Any other answer is counted, and is an equal vote for every label.
    """
    if not (labels := classes or labels):
        raise InputError(f"{name} answers with a bare label, so give all that it can answer as --labels")
    columns = {label.casefold(): n for n, label in enumerate(labels)} | {label: n for n, label in enumerate(labels)}
    rows = np.full((len(answers), len(labels)), 1 / len(labels))
    for row, answer in zip(rows, answers, strict=True):
        said = str(answer).strip()
        column = columns.get(said, columns.get(said.casefold().rstrip(".")))
        if column is None and isinstance(answer, int) and 0 <= answer < len(labels):
            column = int(answer)
        if column is None:
            current_meter().note("off_label")
        else:
            row[:] = np.arange(len(labels)) == column
    return rows
