"""What a scikit-learn estimator can tell us about itself, so that none of it is guessed."""

from collections.abc import Callable, Sequence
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
    if all(each.isdecimal() for each in known):  # such as the stars 1 to 5 for the classes 0 to 4
        return None
    raise InputError(
        f"the labels {', '.join(labels)} do not fit the classes of {name}, which are {', '.join(classes)}; "
        "give them in that order, or leave them out"
    )


def logarithms_from(estimator: Any, underflows: bool) -> Callable[[list[Any]], Any] | None:
    """What gives the logarithms of its probabilities where those lose digits, near 0 or 1."""
    if _last_step(estimator, "LogisticRegression", "LogisticRegressionCV") and len(estimator.classes_) == 2:
        return lambda inputs: -np.logaddexp(0, np.outer(estimator.decision_function(inputs), [1, -1]))
    return getattr(estimator, "predict_log_proba", None) if underflows else None


def own_threshold(estimator: Any, name: str) -> tuple[int, float] | None:
    """For one that does not decide at one half: a column, and the probability from which it is predicted."""
    if (last := _last_step(estimator, "FixedThresholdClassifier", "TunedThresholdClassifierCV")) is None:
        return None
    if last.response_method == "decision_function":
        raise InputError(f"{name} decides by a threshold on its decision_function; give it one on predict_proba")
    threshold = last.best_threshold_ if hasattr(last, "best_threshold_") else last.threshold
    positive = _positive_label(last)
    column = 1 if positive is None else list(last.classes_).index(positive)
    return None if threshold == "auto" else (column, float(np.clip(threshold, 1e-12, 1 - 1e-12)))


def _positive_label(thresholded: Any) -> Any:
    scorer = getattr(thresholded, "_curve_scorer", None)  # where a tuned one keeps it
    return scorer._get_pos_label() if scorer else getattr(thresholded, "pos_label", None)


def _last_step(estimator: Any, *kinds: str) -> Any:
    """Of a pipeline, or else the estimator itself, if that is one of scikit-learn's own classes with these names."""
    if not type(estimator).__module__.startswith("sklearn."):
        return None
    if type(estimator).__name__ == "Pipeline":
        return _last_step(estimator[-1], *kinds)
    return estimator if type(estimator).__name__ in kinds else None


def predicts_several_labels(estimator: Any, inputs: list[Any]) -> bool:
    """A multi-label estimator predicts a row for each text, and any other a single class."""
    try:
        return np.ndim(estimator.predict(inputs)) == 2
    except Exception as error:  # only `predict_proba` has to work
        reraise_if_fatal(error)
        return False
