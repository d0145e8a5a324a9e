"""From whatever the user calls a model to a Classifier."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, Protocol

from llm_explainer.classifiers.counted import Counted
from llm_explainer.classifiers.function import FunctionClassifier, Predict
from llm_explainer.classifiers.neural import loading as neural
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ClassifierError, InputError, first_line
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_IMPORT_PATH = re.compile(r"([\w.]+):([\w.]+)")


class Estimator(Protocol):
    def predict_proba(self, texts: Any, /) -> Any: ...


Model = str | os.PathLike[str] | Predict | Estimator | Classifier


def load_classifier(model: Model = DEFAULT_MODEL, **options: Any) -> Classifier:
    """Load a classifier, to pass as `model=` to many calls.

    `model` is a Hugging Face name or folder, the address of `llm-explainer serve`, a transformers pipeline,
    a function from texts to probabilities, an object with `predict_proba`, or "module:name" for any of the
    last three. The options are `device`, `precision`, `multi_label`, and `labels` to name a function's columns.
    """
    if options.get("labels") is not None:  # such as the numbers in an estimator's `classes_`
        options["labels"] = [str(label) for label in options["labels"]]
    chosen = Settings([ClassifierOptions], options)[ClassifierOptions]
    precision, labels = chosen.precision, chosen.labels
    found: Any = os.fspath(model) if isinstance(model, os.PathLike) else model
    name = found if isinstance(found, str) else getattr(found, "__qualname__", type(found).__name__)
    if isinstance(found, str) and (path := _IMPORT_PATH.fullmatch(found)) and not Path(found).is_dir():
        found = _import(*path.groups())
    classifier: Classifier
    if isinstance(found, Classifier):
        classifier = found
    elif isinstance(found, str):
        classifier = _from_name(found, chosen)
    elif neural.is_neural(found):
        classifier = neural.from_object(found, chosen)
    else:
        classifier, labels = _from_function(found, name, labels, chosen.multi_label), None
    if labels is not None:
        raise InputError("labels name the columns of a function; this model names its own")
    info = getattr(classifier, "info", None)
    if precision and precision != getattr(info, "precision", None):
        raise InputError(f"{name} does not run in {precision}; its precision is set where it is loaded")
    if info and chosen.multi_label not in (None, info.activation == "sigmoid"):
        kind = "multi-label" if info.activation == "sigmoid" else "not multi-label"
        raise InputError(f"{name} says itself that it is {kind}; leave multi_label out")
    return classifier


def classifier_loader(model: Model | None, settings: Settings, budget: int | None) -> Callable[[], Classifier]:
    """To be called here, or on a Dask worker. `budget` is the most calls that a text may take."""
    settings[ProgressOptions].progress("loading the classifier (a first use downloads it)")
    return partial(_load_counted, DEFAULT_MODEL if model is None else model, budget, dict(settings[ClassifierOptions]))


def _load_counted(model: Model, budget: int | None, options: dict[str, Any]) -> Classifier:
    classifier = Counted(load_classifier(model, **options))
    return classifier if budget is None else classifier.for_budget(budget)


def is_address(model: object) -> bool:
    return isinstance(model, str) and model.lower().startswith(("http://", "https://"))


def _from_function(found: Any, name: str, labels: Sequence[str] | None, multi_label: bool | None) -> Classifier:
    predict = getattr(found, "predict_proba", found)
    if not callable(predict) or hasattr(predict, "save_pretrained"):
        raise InputError(
            f"cannot explain a {type(found).__name__}; give a model's name or folder, "
            "a transformers pipeline, or a function from texts to probabilities"
        )
    return FunctionClassifier(predict, name, labels, multi_label)


def _from_name(name: str, options: ClassifierOptions) -> Classifier:
    if is_address(name):
        from llm_explainer.classifiers.http.client import RemoteClassifier

        return RemoteClassifier(name)
    return neural.from_name(name, options)


def _import(module: str, attribute: str) -> Any:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)  # as `python -m` would; an installed command does not look here
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module.removesuffix(".py")))
    except Exception as error:
        raise ClassifierError(f"cannot load {module}:{attribute}: {first_line(error)}") from error
    finally:
        sys.path.remove(folder)
