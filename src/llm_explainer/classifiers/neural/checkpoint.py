"""Opening a Hugging Face classifier, and refusing one that would load but answer nonsense."""

import hashlib
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from llm_explainer.core.errors import ClassifierError
from llm_explainer.core.example import ClassifierInfo, Precision
from llm_explainer.inference.pretrained import loading

_NO_LIMIT = 1_000_000  # tokenizers write "unknown" as a huge number


def open_checkpoint(name: str) -> tuple[Any, Any]:
    """The model, in fp32 however it was saved, and its tokenizer."""
    with loading(name, ClassifierError), torch.random.fork_rng(devices=[]):
        model, report = AutoModelForSequenceClassification.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        if missing := sorted(report["missing_keys"]):
            raise ClassifierError(
                f"{name} has an untrained classification head ({missing[0]} is not in the checkpoint), "
                "so its answers would be random; give a fine-tuned classifier"
            )
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError, TypeError) as error:
            raise _no_tokenizer(name) from error
    return model, tokenizer


def check_tokenizer(name: str, model: Any, tokenizer: Any) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ClassifierError(f"the tokenizer of {name} gives no character offsets; it needs a tokenizer.json")
    # Without its files a tokenizer still loads, knowing little besides its special tokens.
    ordinary = len(tokenizer) - len(set(tokenizer.all_special_ids))
    if ordinary < 2 or not tokenizer("A short text.", add_special_tokens=False)["input_ids"]:
        raise _no_tokenizer(name)
    rows = model.get_input_embeddings().num_embeddings
    if tokenizer.vocab_size > rows:
        raise ClassifierError(
            f"the tokenizer of {name} has {tokenizer.vocab_size:,} tokens but the model knows {rows:,}"
        )


def _no_tokenizer(name: str) -> ClassifierError:
    return ClassifierError(
        f"{name} has no usable tokenizer files; save them beside the model with tokenizer.save_pretrained()"
    )


def token_limit(model: Any, tokenizer: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None)
    if positions is None or positions < 1:
        positions = _NO_LIMIT
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa counts positions from after its padding index
    return int(min(positions, tokenizer.model_max_length))


def describe(name: str, model: Any, tokenizer: Any, precision: Precision) -> ClassifierInfo:
    config = model.config
    labels = tuple(str(config.id2label[number]) for number in range(config.num_labels))
    if len(labels) > 1 and config.problem_type == "regression":
        raise ClassifierError(f"{name} is a regression model with several outputs, not a classifier")
    multi_label = len(labels) > 1 and config.problem_type == "multi_label_classification"
    if len(labels) == 1:  # one logit z is read as the two logits (0, z)
        labels = ("negative", "positive") if labels == ("LABEL_0",) else (f"not {labels[0]}", labels[0])
    mask_id = tokenizer.mask_token_id
    knows_mask = mask_id is not None and mask_id < model.get_input_embeddings().num_embeddings
    return ClassifierInfo(
        name=name,
        labels=labels,
        activation="sigmoid" if multi_label else "softmax",
        mask_token=str(tokenizer.mask_token) if knows_mask else None,
        abilities=("gradients", "attention"),
        fingerprint=_fingerprint(model, tokenizer, labels, multi_label),
        device=model.device.type,
        precision=precision,
    )


def _fingerprint(model: Any, tokenizer: Any, *settings: Any) -> str:
    reading = tokenizer.backend_tokenizer.normalizer, token_limit(model, tokenizer), tokenizer.truncation_side
    content = hashlib.sha256(repr((sorted(tokenizer.get_vocab().items()), reading, settings)).encode())
    for weights in model.parameters():
        content.update(weights.detach().cpu().contiguous().numpy())
    return content.hexdigest()[:16]
