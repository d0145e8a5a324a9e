"""Opening a Hugging Face classifier, and refusing one that would load but not answer as it was trained to."""

import hashlib
import re
from functools import partial
from typing import Any

import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedConfig

from llm_explainer.classifiers import unsupported
from llm_explainer.classifiers.neural.adapter import Adapter, find_adapter
from llm_explainer.classifiers.neural.architecture import keep_sparse_attention, token_limit, vocabulary_size
from llm_explainer.classifiers.neural.tokenisation import Reading
from llm_explainer.core.errors import ClassifierError
from llm_explainer.core.example import ClassifierInfo, Output, Precision
from llm_explainer.inference.pretrained import loading

# Published classifiers often still hold the heads that they were pretrained with.
_LEFT_FROM_PRETRAINING = re.compile(r"(cls|config|pooler|sop_classifier|lm_\w+|vocab_\w+|\w*predictions)\b")
_PASS_THE_OBJECT = "load it yourself and pass the pair (model, tokenizer), in Python or as --model module:name"


def is_saved_classifier(name: str) -> bool:
    saved = PreTrainedConfig.get_config_dict(name)[0].get("architectures") or ()
    return any(kind.endswith("ForSequenceClassification") for kind in saved)


def open_checkpoint(name: str) -> tuple[Any, Any]:
    """The model, in fp32 however it was saved, and its tokenizer."""
    with loading(name, ClassifierError), torch.random.fork_rng(devices=[]):
        config, adapter = PreTrainedConfig.get_config_dict(name)[0], find_adapter(name)
        if adapter:
            _check_no_own_code(adapter.base, PreTrainedConfig.get_config_dict(adapter.base)[0])
        else:
            for saved in config.get("architectures") or ():
                unsupported.check_kind(name, saved)
        _check_no_own_code(name, config)
        # The random head that an adapter replaces stays among the weights, and so in the fingerprint.
        torch.default_generator.manual_seed(0)
        model, report = _load(name, adapter)
        if report["missing_keys"]:
            raise _untrained(name, f"{min(report['missing_keys'])} is not in the checkpoint")
        if hasattr(model, "peft_config"):
            _check_adapter_has_head(name, model, adapter)
        else:
            _check_same_class(name, model, report["unexpected_keys"])
        try:
            tokenizer = AutoTokenizer.from_pretrained(adapter.tokenizer if adapter else name, trust_remote_code=False)
        except (OSError, ValueError, TypeError) as error:
            raise _no_tokenizer(name) from error
    return model, tokenizer


def _load(name: str, adapter: Adapter | None) -> tuple[Any, dict[str, Any]]:
    load = partial(
        AutoModelForSequenceClassification.from_pretrained,
        dtype=torch.float32,
        output_loading_info=True,
        trust_remote_code=False,
    )
    model, report = adapter.loaded_by(load) if adapter else load(name)
    keep_sparse_attention(model)
    return model, report


def _check_no_own_code(name: str, config: dict[str, Any]) -> None:
    own = [saved for saved in config.get("architectures") or () if not hasattr(transformers, saved)]
    if saved := own[0] if own else (config.get("auto_map") or {}).get("AutoModelForSequenceClassification"):
        raise ClassifierError(f"{name} was saved by {saved}, whose code is not in transformers; {_PASS_THE_OBJECT}")


def _check_same_class(name: str, model: Any, unused: set[str]) -> None:
    loaded = type(model).__name__
    if (saved := model.config.architectures) and loaded not in saved:
        raise ClassifierError(f"{name} was saved by {saved[0]}, but would run as {loaded}; {_PASS_THE_OBJECT}")
    in_head = [key for key in unused if not key.startswith(f"{model.base_model_prefix}.")]
    if own := [key for key in in_head if not _LEFT_FROM_PRETRAINING.match(key)]:
        raise ClassifierError(f"{name} has weights that {loaded} would ignore ({min(own)}); {_PASS_THE_OBJECT}")


def _check_adapter_has_head(name: str, model: Any, adapter: Adapter | None) -> None:
    """With an adapter, transformers does not report what the base lacks. But random weights differ at each load."""
    ids = torch.tensor([[5, 6, 7, model.config.eos_token_id if model.config.is_encoder_decoder else 8]])
    if not torch.allclose(model(input_ids=ids).logits, _load(name, adapter)[0](input_ids=ids).logits, atol=1e-6):
        raise _untrained(name, "neither the adapter nor its base model holds all of one")


def _untrained(name: str, evidence: str) -> ClassifierError:
    return ClassifierError(
        f"{name} has an untrained classification head ({evidence}), "
        "so its answers would be random; give a fine-tuned classifier"
    )


def check_tokenizer(name: str, model: Any, tokenizer: Any) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ClassifierError(f"the tokenizer of {name} gives no character offsets; {_PASS_THE_OBJECT}")
    # Without its files a tokenizer still loads, knowing little besides its special tokens.
    ordinary = len(tokenizer) - len(set(tokenizer.all_special_ids))
    if ordinary < 2 or not tokenizer("A short text.", add_special_tokens=False)["input_ids"]:
        raise _no_tokenizer(name)
    rows = vocabulary_size(model)
    if tokenizer.vocab_size > rows:
        raise ClassifierError(
            f"the tokenizer of {name} has {tokenizer.vocab_size:,} tokens but the model knows {rows:,}"
        )


def _no_tokenizer(name: str) -> ClassifierError:
    return ClassifierError(
        f"{name} has no usable tokenizer files; save them beside the model with tokenizer.save_pretrained()"
    )


def usual_reading(model: Any, tokenizer: Any) -> Reading:
    """That of `tokenizer(text, truncation=True)`."""
    limit = token_limit(model, tokenizer)
    return Reading(limit=limit, window=limit)


def gives_values(config: Any, output: Output | None) -> bool:
    """Whether the outputs stand for themselves, instead of being logits. The user's word counts first."""
    return output == "value" if output else config.problem_type == "regression"


def declared_multi_label(config: Any, declared: bool | None) -> bool:
    """What the model's `problem_type` says. The user's word counts only where it says nothing of that."""
    if config.problem_type in (None, "regression"):
        return bool(declared)
    return bool(config.problem_type == "multi_label_classification")


def entailment_column(config: Any) -> int | None:
    """Found as transformers' pipeline finds it."""
    columns = config.label2id or {label: column for column, label in config.id2label.items()}
    return next((int(column) for label, column in columns.items() if label.lower().startswith("entail")), None)


def label_names(config: Any, values: bool = False) -> tuple[str, ...]:
    labels = tuple(str(config.id2label[number]) for number in range(config.num_labels))
    if values:
        return ("score",) if labels == ("LABEL_0",) else labels
    if len(labels) == 1:  # one logit z is read as the two logits (0, z)
        return ("negative", "positive") if labels == ("LABEL_0",) else (f"not {labels[0]}", labels[0])
    return labels


def describe(
    name: str, model: Any, tokenizer: Any, precision: Precision, multi_label: bool, reading: Reading, values: bool
) -> ClassifierInfo:
    labels, multi_label = label_names(model.config, values), multi_label and model.config.num_labels > 1
    mask_id = tokenizer.mask_token_id
    knows_mask = mask_id is not None and mask_id < vocabulary_size(model)
    return ClassifierInfo(
        name=name,
        labels=labels,
        activation="identity" if values else "sigmoid" if multi_label else "softmax",
        output="value" if values else "probability",
        mask_token=str(tokenizer.mask_token) if knows_mask else None,
        fingerprint=_fingerprint(model, tokenizer, reading, labels, "value" if values else multi_label),
        device=model.device.type,
        precision=precision,
    )


def _fingerprint(model: Any, tokenizer: Any, reading: Reading, *settings: Any) -> str:
    reads = tokenizer.backend_tokenizer.normalizer, reading.limit, tokenizer.truncation_side
    content = hashlib.sha256(repr((sorted(tokenizer.get_vocab().items()), reads, settings)).encode())
    if reading != usual_reading(model, tokenizer) or tokenizer.split_special_tokens:
        # Only then, because stored runs know their models by the fingerprint without it.
        content.update(repr((reading, tokenizer.split_special_tokens)).encode())
    for weights in model.parameters():
        content.update(weights.detach().cpu().contiguous().numpy())
    return content.hexdigest()[:16]
