"""What a scikit-learn estimator can tell us about itself, so that none of it is guessed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from llm_explainer.core.errors import InputError, reraise_if_fatal


def estimator_behind(predict: Any) -> Any:
    """The object whose `predict_proba` this is, or None."""
    return getattr(predict, "__self__", None) if getattr(predict, "__name__", None) == "predict_proba" else None


def class_names(predict: Any) -> list[str] | None:
    """The names of the columns that a method of an estimator returns."""
    classes = getattr(getattr(predict, "__self__", None), "classes_", None)
    if classes is None or any(np.ndim(each) for each in classes):  # with several outputs, each has its own classes
        return None
    return [str(each) for each in classes]


def columns_of(labels: Sequence[str], classes: Sequence[str], name: str) -> list[int] | None:
    """Each label's column, if the labels are the classes in another order. New names are taken in the order given."""
    folded, known = [label.casefold() for label in labels], [each.casefold() for each in classes]
    if len(labels) != len(classes) or all(
        new == old or new not in known for new, old in zip(folded, known, strict=True)
    ):
        return None
    if sorted(folded) == sorted(set(known)):
        return [known.index(label) for label in folded]
    raise InputError(
        f"the labels {', '.join(labels)} do not fit the classes of {name}, which are {', '.join(classes)}; "
        "give them in that order, or leave them out"
    )


def predicts_several_labels(estimator: Any, inputs: list[Any]) -> bool:
    """A multi-label estimator predicts a row for each text, and any other a single class."""
    try:
        return np.ndim(estimator.predict(inputs)) == 2
    except Exception as error:  # only `predict_proba` has to work
        reraise_if_fatal(error)
        return False
