"""From a neural model's name, or the object itself, to a Classifier. Importing this loads no heavy library."""

import inspect
from functools import lru_cache
from pathlib import Path
from typing import Any

from llm_explainer.classifiers import unsupported
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.inference.pretrained import folder_state, loading

_OPTIONS_OF_A_LOAD = {"device", "precision", "labels", "output", "multi_label"}
_TOKEN_PARAMETERS = {"input_ids", "token_ids", "ids", "attention_mask"}


def is_neural(found: object) -> bool:
    """A user's own wrapper of a model and a tokenizer is a function, and so is a torch module that takes texts."""
    if isinstance(found, tuple | list):
        return len(found) == 2 and any(_is_a(part, "torch.Module") for part in found)
    if _is_a(found, "transformers.Pipeline", "sentence_transformers.CrossEncoder", "setfit.SetFitModel"):
        return True
    if not _is_a(found, "torch.Module") or hasattr(found, "predict_proba"):
        return False
    module: Any = found
    takes_tokens = _TOKEN_PARAMETERS & inspect.signature(module.forward).parameters.keys()
    return hasattr(module, "save_pretrained") or bool(takes_tokens)


def from_object(found: Any, options: ClassifierOptions) -> Classifier:
    from llm_explainer.classifiers.neural import cross_encoder, in_memory, pipeline, zero_shot

    _check_output(options)
    if isinstance(found, tuple | list):
        return in_memory.from_pair(found[0], found[1], options)
    if _is_a(found, "transformers.ZeroShotClassificationPipeline"):
        return zero_shot.from_zero_shot_pipeline(found, options)
    if _is_a(found, "transformers.Pipeline"):
        return pipeline.from_pipeline(found, options)
    if _is_a(found, "sentence_transformers.CrossEncoder"):
        return cross_encoder.from_cross_encoder(found, options)
    if _is_a(found, "setfit.SetFitModel"):
        from llm_explainer.classifiers.neural.setfit import from_setfit_model

        return from_setfit_model(found, options)
    in_memory.check_is_classifier(found)
    raise InputError(f"a {type(found).__name__} cannot read a text alone; pass the pair model=(model, tokenizer)")


def from_name(name: str, options: ClassifierOptions) -> Classifier:
    """`name` is a name on the hub, a folder or a file."""
    unsupported.check_is_no_file(name)
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise InputError(f"there is no model folder {name}")
    _check_output(options)
    settings = options.model_dump(include=_OPTIONS_OF_A_LOAD) | {"precision": options.precision or "fp32"}
    return _from_checkpoint(name, folder_state(name), **settings)


@lru_cache(maxsize=2)
def _from_checkpoint(name: str, _state: str | None, **settings: Any) -> Classifier:
    from llm_explainer.classifiers.neural import checkpoint
    from llm_explainer.classifiers.neural.adapter import find_file
    from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier

    options = ClassifierOptions(**settings)
    with loading(name, ClassifierError):
        head_file = None if checkpoint.is_saved_classifier(name) else find_file(name, "model_head.pkl")
    if head_file:
        from llm_explainer.classifiers.neural.setfit import from_setfit_folder

        return from_setfit_folder(name, head_file, options)
    model, tokenizer = checkpoint.open_checkpoint(name)
    if options.labels and checkpoint.entailment_column(model.config) is not None:
        from llm_explainer.classifiers.neural.zero_shot import ZeroShotClassifier

        return ZeroShotClassifier(name, model, tokenizer, options)
    values = checkpoint.gives_values(model.config, options.output)
    multi_label = checkpoint.declared_multi_label(model.config, options.multi_label)
    return HuggingFaceClassifier(
        name, model, tokenizer, options.device, settings["precision"], multi_label, values=values
    )


def _is_a(found: object, *kinds: str) -> bool:
    """Told without importing the library. Each kind is "library.Class"."""
    return any(f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in kinds for kind in type(found).__mro__)


def _check_output(options: ClassifierOptions) -> None:
    if options.output not in (None, "probability", "value"):
        raise InputError(f'the output of a neural model is "probability" or "value", not "{options.output}"')
