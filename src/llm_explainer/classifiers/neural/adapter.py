"""A PEFT adapter's folder. Its base may hold the tokenizer, and only its head tells the number of labels."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoConfig
from transformers.utils import cached_file

from llm_explainer.classifiers import unsupported
from llm_explainer.core.errors import ClassifierError

_LAST_LAYER = re.compile(r"\.(classifier|score|logits_proj|(classifier|classification_head)\.out_proj)\.weight$")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json", "vocab.txt", "vocab.json")


def find_file(name: str, *files: str) -> Path | None:
    """The first of `files` that a folder, or a repository on the hub, holds."""
    found = (cached_file(name, file, _raise_exceptions_for_missing_entries=False) for file in files)
    return next((Path(path) for path in found if path), None)


@dataclass(frozen=True)
class Adapter:
    name: str
    base: str
    outputs: int | None  # None if the adapter holds no head

    @property
    def tokenizer(self) -> str:
        return self.name if find_file(self.name, *_TOKENIZER_FILES) else self.base

    def loaded_by(self, load: Callable[..., tuple[Any, dict[str, Any]]]) -> tuple[Any, dict[str, Any]]:
        """`load` is transformers' `from_pretrained`, and gives a model and a report."""
        has_config = find_file(self.name, "config.json") is not None
        config = AutoConfig.from_pretrained(self.name if has_config else self.base, trust_remote_code=False)
        if self.outputs in (None, config.num_labels):
            if not has_config or find_file(self.name, "model.safetensors", "model.safetensors.index.json"):
                return load(self.name)
        else:  # what the base says of its labels is about another head
            config.problem_type, config.id2label = None, {n: f"LABEL_{n}" for n in range(self.outputs or 0)}
            config.label2id = {label: number for number, label in config.id2label.items()}
        model, report = load(self.base, config=config, ignore_mismatched_sizes=True)
        model.load_adapter(self.name)
        return model.eval(), report | {"missing_keys": ()}  # whether the adapter made up for them is tested later


def find_adapter(name: str) -> Adapter | None:
    if (path := find_file(name, "adapter_config.json")) is None:
        return None
    settings = json.loads(path.read_text(encoding="utf-8"))
    unsupported.check_kind(name, str(settings.get("task_type")))
    if find_spec("peft") is None:
        raise unsupported.missing_extra(name, "a PEFT adapter", "peft")
    if settings.get("num_virtual_tokens"):
        raise ClassifierError(
            f"{name} is an adapter of virtual tokens, which transformers cannot load; "
            "load it with peft and pass the pair (model, tokenizer)"
        )
    if not (base := settings.get("base_model_name_or_path")):
        raise ClassifierError(f"{name} names no base model; set base_model_name_or_path in its adapter_config.json")
    return Adapter(name, base, _head_size(name))


def _head_size(name: str) -> int | None:
    if (path := find_file(name, "adapter_model.safetensors", "adapter_model.bin")) is None:
        raise ClassifierError(f"{name} has an adapter_config.json but no adapter_model.safetensors")
    weights = torch.load(path, "cpu", weights_only=True) if path.suffix == ".bin" else load_file(path)
    return next((len(matrix) for key, matrix in weights.items() if _LAST_LAYER.search(key)), None)
