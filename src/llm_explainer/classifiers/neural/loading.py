"""From a neural model's name, or the object itself, to a Classifier. Importing this loads no heavy library."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Precision
from llm_explainer.inference.pretrained import folder_state


def is_neural(found: object) -> bool:
    """Told without importing transformers. A user's own wrapper of a model and a tokenizer is a function."""
    return any(kind.__module__ == "transformers.pipelines.base" for kind in type(found).__mro__)


def from_object(found: Any, options: ClassifierOptions) -> Classifier:
    from llm_explainer.classifiers.neural.pipeline import from_pipeline

    return from_pipeline(found, options.device, options.precision or "fp32", options.multi_label)


def from_name(name: str, options: ClassifierOptions) -> Classifier:
    """`name` is a name on the hub, a folder or a file."""
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise InputError(f"there is no model folder {name}")
    return _from_checkpoint(name, options.device, options.precision or "fp32", options.multi_label, folder_state(name))


@lru_cache(maxsize=2)
def _from_checkpoint(
    name: str, device: str | None, precision: Precision, multi_label: bool | None, _state: str | None
) -> Classifier:
    from llm_explainer.classifiers.neural.checkpoint import declared_multi_label, open_checkpoint
    from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier

    model, tokenizer = open_checkpoint(name)
    multi_label = declared_multi_label(name, model.config, multi_label)
    return HuggingFaceClassifier(name, model, tokenizer, device, precision, multi_label)
