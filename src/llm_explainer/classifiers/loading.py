"""From whatever the user calls a model to a Classifier."""

import copy
import importlib
import os
import re
import sys
from collections.abc import Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, Protocol

from llm_explainer.classifiers.function import FunctionClassifier, Predict
from llm_explainer.classifiers.pretrained import folder_state
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ClassifierError, InputError, first_line

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_IMPORT_PATH = re.compile(r"([\w.]+):([\w.]+)")


class Estimator(Protocol):
    def predict_proba(self, texts: Any, /) -> Any: ...


Model = str | os.PathLike[str] | Predict | Estimator | Classifier


def load_classifier(
    model: Model = DEFAULT_MODEL, *, device: str | None = None, labels: Sequence[str] | None = None
) -> Classifier:
    """Load a classifier, to pass as `model=` to many calls.

    `model` is a Hugging Face name or folder, a transformers pipeline, a function from texts to
    probabilities, an object with `predict_proba`, or "module:name" for any of the last three.
    `labels` names a function's columns.
    """
    found: Any = os.fspath(model) if isinstance(model, os.PathLike) else model
    name = found if isinstance(found, str) else getattr(found, "__qualname__", type(found).__name__)
    if isinstance(found, str) and (path := _IMPORT_PATH.fullmatch(found)) and not Path(found).is_dir():
        found = _import(*path.groups())
    is_pipeline = hasattr(found, "tokenizer") and hasattr(getattr(found, "model", None), "config")
    if not (is_pipeline or isinstance(found, str | Classifier)):
        predict = getattr(found, "predict_proba", found)
        if not callable(predict) or hasattr(predict, "save_pretrained"):
            raise InputError(
                f"cannot explain a {type(found).__name__}; give a model's name or folder, "
                "a transformers pipeline, or a function from texts to probabilities"
            )
        return FunctionClassifier(predict, name, labels)
    if labels is not None:
        raise InputError("labels name the columns of a function; this model names its own")
    if isinstance(found, Classifier):
        return found
    if is_pipeline:
        return _from_pipeline(found, device)
    if found.startswith((".", "/", "~")) and not Path(found).is_dir():
        raise InputError(f"there is no model folder {found}")
    return _from_checkpoint(found, device, folder_state(found))


@lru_cache(maxsize=2)
def _from_checkpoint(name: str, device: str | None, _state: str | None) -> Classifier:
    from llm_explainer.classifiers.checkpoint import open_checkpoint
    from llm_explainer.classifiers.huggingface import HuggingFaceClassifier

    return HuggingFaceClassifier(name, *open_checkpoint(name), device)


def _from_pipeline(pipeline: Any, device: str | None) -> Classifier:
    from llm_explainer.classifiers.huggingface import HuggingFaceClassifier

    model = pipeline.model
    if not type(model).__name__.endswith("ForSequenceClassification"):
        raise InputError(f"the pipeline holds a {type(model).__name__}, not a sequence classifier")
    name = model.name_or_path or type(model).__name__
    # A copy, so that the caller's model keeps its mode, precision and gradients.
    return HuggingFaceClassifier(name, copy.deepcopy(model), pipeline.tokenizer, device or str(model.device))


def _import(module: str, attribute: str) -> Any:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)  # as `python -m` would; an installed command does not look here
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module.removesuffix(".py")))
    except Exception as error:
        raise ClassifierError(f"cannot load {module}:{attribute}: {first_line(error)}") from error
    finally:
        sys.path.remove(folder)
