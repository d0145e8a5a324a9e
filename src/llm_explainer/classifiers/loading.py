"""From whatever the user calls a model to a Classifier."""

import importlib
import os
import re
import sys
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any, Protocol

from llm_explainer.classifiers.counted import Counted
from llm_explainer.classifiers.files import from_file, is_classifier_file, is_embedded_prompt, with_connection
from llm_explainer.classifiers.function import FunctionClassifier, Predict
from llm_explainer.classifiers.neural import loading as neural
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.classifiers.outputs import method_for
from llm_explainer.classifiers.priced import PricedServer, Terms
from llm_explainer.classifiers.wrapper import Renamed
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ClassifierError, InputError, first_line
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.core.records import digest

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_IMPORT_PATH = re.compile(r"([\w.]+):([\w.]+)")


class Estimator(Protocol):
    def predict_proba(self, texts: Any, /) -> Any: ...


class Predictor(Protocol):
    def predict(self, texts: Any, /) -> Any: ...


Model = str | os.PathLike[str] | Predict | Estimator | Predictor | tuple[Any, Any] | Classifier


def load_classifier(model: Model = DEFAULT_MODEL, **options: Any) -> Classifier:
    """Load a classifier, to pass as `model=` to many calls.

    `model` is a Hugging Face name or folder, a prompt's or an endpoint's TOML file, the address of
    `llm-explainer serve`, a transformers pipeline, a pair (model, tokenizer), a function of texts, an estimator, or
    "module:name" for any object. The options are the flags under "classifier" in `llm-explainer explain --help`, and
    `device`. A file also takes those of an LLM's server, such as `base_url` and `api_key_env`.
    """
    if options.get("labels") is not None:  # such as the numbers in an estimator's `classes_`
        options["labels"] = [str(label) for label in options["labels"]]
    chosen = Settings([ClassifierOptions], with_connection(model, options))[ClassifierOptions]
    found: Any = os.fspath(model) if isinstance(model, os.PathLike) else model
    name = found if isinstance(found, str) else getattr(found, "__qualname__", type(found).__name__)
    if isinstance(found, str) and (path := _IMPORT_PATH.fullmatch(found)) and not Path(found).is_dir():
        found = _import(*path.groups())
    classifier = _load(found, name, chosen)
    info = getattr(classifier, "info", None)
    if chosen.precision and chosen.precision != getattr(info, "precision", None):
        raise InputError(f"{name} does not run in {chosen.precision}; its precision is set where it is loaded")
    if info and chosen.multi_label not in (None, info.activation == "sigmoid"):
        kind = "multi-label" if info.activation == "sigmoid" else "not multi-label"
        raise InputError(f"{name} says itself that it is {kind}; leave multi_label out")
    if info and chosen.output not in (None, info.output):
        raise InputError(f"the output of {name} is a {info.output}; leave output out")
    has_labels = isinstance(classifier, FunctionClassifier | Renamed) and classifier is not found
    if chosen.labels is None or has_labels or chosen.labels == getattr(info, "labels", None):
        return classifier
    return Renamed(classifier, chosen.labels)


def _load(found: Any, name: str, options: ClassifierOptions) -> Classifier:
    if is_classifier_file(found):
        return from_file(os.fspath(found), options)
    if is_address(found):
        return _from_address(found, options)
    if not (isinstance(found, Classifier | str) or neural.is_neural(found)):
        return _from_function(found, name, options)
    if options.call_price or options.cache_as:
        raise InputError(f"{name} runs in this process, or is loaded already; leave out call_price and cache_as")
    if isinstance(found, Classifier):
        return found
    return neural.from_name(found, options) if isinstance(found, str) else neural.from_object(found, options)


def classifier_loader(model: Model | None, settings: Settings, budget: int | None) -> Callable[[], Classifier]:
    """To be called here, or on a Dask worker. `budget` is the most calls that a text may take."""
    settings[ProgressOptions].progress("loading the classifier (a first use downloads it)")
    return partial(_load_counted, DEFAULT_MODEL if model is None else model, budget, dict(settings[ClassifierOptions]))


def _load_counted(model: Model, budget: int | None, options: dict[str, Any]) -> Classifier:
    classifier = Counted(load_classifier(model, **options))
    return classifier if budget is None else classifier.for_budget(budget)


def may_be_paid(model: Model | None, settings: Settings) -> bool:
    """Told without loading any weights."""
    if is_classifier_file(model):
        return not is_embedded_prompt(str(model))
    return bool(settings[ClassifierOptions].call_price) or isinstance(model, Classifier)


def is_address(model: object) -> bool:
    return isinstance(model, str) and model.lower().startswith(("http://", "https://"))


def _from_function(found: Any, name: str, options: ClassifierOptions) -> Classifier:
    predict, output = method_for(found, options.output)
    if predict is None or hasattr(predict, "save_pretrained"):
        raise InputError(
            f"cannot explain a {type(found).__name__}; give a model's name or folder, "
            "a transformers pipeline, or a function from texts to probabilities"
        )
    if options.call_price and not options.cache_as:
        raise InputError(
            f"paid answers are cached, and only you can tell when {name} has changed; "
            "so give it a name with --cache-as, such as judge-v1, and change that whenever the function changes"
        )
    # Two functions under one name, or two outputs of one estimator, must not get each other's answers.
    identity = digest(options.cache_as, getattr(predict, "__qualname__", type(predict).__name__), output == "label")
    terms = Terms(name, identity, options.call_price or 0) if options.cache_as else None
    return FunctionClassifier(predict, name, options.labels, options.multi_label, output, terms)


def _from_address(address: str, options: ClassifierOptions) -> Classifier:
    from llm_explainer.classifiers.http.client import RemoteClassifier

    served = RemoteClassifier(address, retries=not options.call_price)
    if not (options.call_price or options.cache_as):
        return served
    identity = digest(served.info.name, served.info.fingerprint, served.info.precision, options.cache_as)
    return PricedServer(served, served.info, Terms(served.info.name, identity, options.call_price or 0))


def _import(module: str, attribute: str) -> Any:
    folder = str(Path.cwd())
    sys.path.insert(0, folder)  # as `python -m` would; an installed command does not look here
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module.removesuffix(".py")))
    except Exception as error:
        raise ClassifierError(f"cannot load {module}:{attribute}: {first_line(error)}") from error
    finally:
        sys.path.remove(folder)
