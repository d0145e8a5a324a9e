"""Any torch module on token ids, made to look like one of transformers' sequence classifiers."""

import inspect
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedConfig, PreTrainedModel

from llm_explainer.classifiers import unsupported
from llm_explainer.classifiers.neural import architecture
from llm_explainer.classifiers.neural.twin import SAMPLE
from llm_explainer.core.errors import ClassifierError, InputError, first_line

Inputs = dict[str, Tensor]


class OwnModule(torch.nn.Module):
    """It learns from a sample how the module is called, and where in its answer the logits are."""

    def __init__(self, name: str, module: Any, tokenizer: Any, label_count: int | None) -> None:
        super().__init__()
        self.module, self._name, self._vocabulary = module.eval(), name, tokenizer.vocab_size
        self.activation: str | None = None  # the softmax or sigmoid that it ends in, if any
        self.keeps_activation = True
        for body in self._bodies():
            architecture.allow_unpadded_batches(body)
        sample = tokenizer([SAMPLE] * 2, return_tensors="pt", return_attention_mask=True).to(self.device)
        with torch.no_grad(), _LastActivation() as last:
            answer = self._learn_call(dict(sample))
        self._place, outputs = _find_outputs(name, answer, sample["input_ids"].shape[1], label_count)
        if last.made(outputs):
            self.activation = last.name
        elif outputs[0].numel() > 1 and (outputs >= 0).all() and abs(float(outputs[0].sum()) - 1) < 1e-5:
            self.activation = "softmax"
        self.config = self._config(outputs[0].numel())

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    def get_input_embeddings(self) -> Any:
        for body in self._bodies():
            return body.get_input_embeddings()
        tables = [part for part in self.modules() if isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag)]
        if not tables:
            raise ClassifierError(f"{self._name} has no torch.nn.Embedding for its tokens")
        # A table of positions may be the larger one.
        return min(tables, key=lambda table: abs(table.num_embeddings - self._vocabulary))

    def forward(self, **inputs: Tensor) -> dict[str, Tensor]:
        rows, last = len(inputs["input_ids"]), _LastActivation()
        undoes = self.activation is not None and not self.keeps_activation
        with last if undoes else nullcontext():
            outputs = _parts(self._call(self.module, inputs))[self._place]
        if undoes and last.made(outputs):  # the logits themselves are exact where a probability rounds to 1
            outputs = last.inputs
        elif undoes:
            outputs = outputs.logit(1e-7) if self.activation == "sigmoid" else outputs.clamp(1e-38).log()
        return {"logits": outputs.reshape(rows, self.config.num_labels)}

    def _bodies(self) -> list[Any]:
        return [part for part in self.modules() if isinstance(part, PreTrainedModel)]

    def _learn_call(self, sample: Inputs) -> Any:
        roles = _roles(self.module)
        untyped = {name: role for name, role in roles.items() if role != "token_type_ids"}
        failures = []
        for self._call in (partial(_by_name, roles), partial(_by_name, untyped), _as_one_batch):
            try:
                return self._call(self.module, sample)
            except Exception as error:
                failures.append(error)
        raise ClassifierError(
            f"{self._name} raised {type(failures[0]).__name__} on the tokens of two texts: {first_line(failures[0])}; "
            "its forward must take input_ids and may take attention_mask and token_type_ids, or else pass a function"
        ) from failures[0]

    def _config(self, outputs: int) -> Any:
        config, own = PreTrainedConfig(num_labels=outputs), getattr(self.module, "config", None)
        if isinstance(own, PreTrainedConfig) and own.num_labels == outputs:
            config.id2label, config.problem_type = own.id2label, own.problem_type
        if self.activation:
            config.problem_type = f"{'multi' if self.activation == 'sigmoid' else 'single'}_label_classification"
        limits = [getattr(body.config, "max_position_embeddings", None) or 0 for body in self._bodies()]
        if positions := min((limit for limit in limits if limit > 0), default=None):
            adapter = getattr(self.module, "active_peft_config", None)
            config.max_position_embeddings = positions - (getattr(adapter, "num_virtual_tokens", None) or 0)
        return config


class _LastActivation(TorchFunctionMode):
    """Notes the last softmax or sigmoid, so that probabilities are not mistaken for logits."""

    name: str
    inputs: Tensor
    _outputs: Tensor | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if (name := getattr(function, "__name__", "")) in ("softmax", "sigmoid") and args:
            self.name, self.inputs, self._outputs = name, args[0], result
        return result

    def made(self, outputs: Tensor) -> bool:
        last = self._outputs
        return last is not None and last.numel() == outputs.numel() and torch.equal(last.flatten(), outputs.flatten())


def _roles(module: Any) -> dict[str, str]:
    """For each parameter of `forward` that we can fill, the tokenizer's name for what it takes."""
    parameters = inspect.signature(module.forward).parameters.values()
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    required = [each.name for each in parameters if each.name in named and each.default is each.empty]
    roles = {}
    for role, aliases, hint in (
        ("input_ids", (), ""),
        ("attention_mask", ("mask", "masks", "attn_mask", "attention_masks", "input_mask"), "mask"),
        ("token_type_ids", ("segment_ids", "type_ids", "token_types"), "type"),
    ):
        guesses = named[:1] if role == "input_ids" else [name for name in required if hint in name]
        found = [name for name in (role, *aliases, *guesses) if name in named and name not in roles]
        if found or any(each.kind is each.VAR_KEYWORD for each in parameters):
            roles[found[0] if found else role] = role
    return roles


def _by_name(roles: dict[str, str], module: Any, inputs: Inputs) -> Any:
    return module(**{name: inputs[role] for name, role in roles.items() if role in inputs})


def _as_one_batch(module: Any, inputs: Inputs) -> Any:
    return module(dict(inputs))


def _parts(answer: Any) -> Mapping[Any, Any]:
    if isinstance(answer, Tensor):
        return {0: answer}
    if isinstance(answer, Mapping):
        return answer
    if isinstance(answer, tuple | list):
        return dict(zip(getattr(answer, "_fields", range(len(answer))), answer, strict=True))
    return {"logits": answer.logits} if hasattr(answer, "logits") else getattr(answer, "__dict__", {})


def _find_outputs(name: str, answer: Any, length: int, label_count: int | None) -> tuple[Any, Tensor]:
    """The key and the tensor of the outputs in an answer to two texts of `length` tokens."""
    tensors = {key: part for key, part in _parts(answer).items() if isinstance(part, Tensor) and part.ndim}
    if "logits" in tensors:
        tensors = {"logits": tensors["logits"]}
    elif "start_logits" in tensors:
        raise unsupported.refusal(name, unsupported.QUESTION_ANSWERER)
    elif "last_hidden_state" in tensors:
        raise unsupported.refusal(name, unsupported.NO_HEAD)
    by_text = {key: t for key, t in tensors.items() if t.is_floating_point() and len(t) == 2 and t.ndim <= 2}
    if not by_text and any(part.ndim == 3 and part.shape[1] == length for part in tensors.values()):
        raise unsupported.refusal(name, unsupported.TOKEN_CLASSIFIER)
    if not by_text:
        raise ClassifierError(f"{name} must return one row of logits for each text; else pass a function that calls it")
    widths = {key: part[0].numel() for key, part in by_text.items()}
    fitting = [key for key, width in widths.items() if width == label_count]
    fitting = fitting or [key for key, width in widths.items() if (width, label_count) == (1, 2)]
    if not fitting and len(set(widths.values())) > 1:
        raise InputError(
            f"{name} returns tensors with {' and '.join(map(str, widths.values()))} columns; "
            "give as many labels as its logits have, or return those under the key 'logits'"
        )
    place = (fitting or list(by_text))[0]
    return place, by_text[place]
