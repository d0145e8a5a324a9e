"""A fast forward pass for BERT and its close relatives, on the loaded model's own weights.

Rows of any lengths share each matrix product without padding, and the last layer is computed only for the
first position, which is all that the head reads. Whatever the precision of the products, sums stay in fp32.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from llm_explainer.inference.dense import Dense

# query, key, value, attention's output and norm; then the feed-forward's input, activation, output and norm
_BERT = attrgetter(
    *(f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")),
    *("intermediate.dense", "intermediate.intermediate_act_fn", "output.dense", "output.LayerNorm"),
)
_DISTILBERT = attrgetter(
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm"),
    *("ffn.lin1", "ffn.activation", "ffn.lin2", "output_layer_norm"),
)
_HEADS: dict[str, Callable[[Any, Tensor], Any]] = {
    "bert": lambda model, first: model.classifier(model.bert.pooler(first[:, None])),
    "distilbert": lambda model, first: model.classifier(model.pre_classifier(first).relu()),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert"), lambda model, first: model.classifier(first[:, None])),
}
_SCORES_IN_CACHE = 2**21  # attention scores computed at once

Shapes = Sequence[tuple[int, int]]  # rows and length of each group of equal rows


def fits(model: Any) -> bool:
    return model.config.model_type in _HEADS


class Encoder:
    def __init__(self, model: Any, dtype: torch.dtype, uses_type_ids: bool) -> None:
        self._model = model
        distilled = model.config.model_type == "distilbert"
        self._uses_type_ids = uses_type_ids and not distilled
        stack = model.base_model.transformer if distilled else model.base_model.encoder
        parts, heads = _DISTILBERT if distilled else _BERT, model.config.num_attention_heads
        self._layers = [_Layer(parts(layer), heads, dtype) for layer in stack.layer[:-1]]
        self._last = _Layer(parts(stack.layer[-1]), heads, torch.float32)

    def __call__(self, groups: Sequence[Tensor]) -> Tensor:
        """Each group has the shape (rows, 2, length): token ids above type ids."""
        shapes = [(group.shape[0], group.shape[2]) for group in groups]
        hidden = _packed([self._embed(group) for group in groups])
        for layer in self._layers:
            hidden = layer.everywhere(hidden, shapes)
        logits: Tensor = _HEADS[self._model.config.model_type](self._model, self._last.at_first(hidden, shapes))
        return logits

    def _embed(self, group: Tensor) -> Any:
        types = {"token_type_ids": group[:, 1]} if self._uses_type_ids else {}
        return self._model.base_model.embeddings(input_ids=group[:, 0], **types)


class _Layer:
    def __init__(self, parts: Sequence[Any], heads: int, dtype: torch.dtype) -> None:
        self._query, self._key, self._value, mix, self._first_norm, widen, self._activate, narrow, self._norm = parts
        self._heads = heads
        self._scale = (self._query.out_features // heads) ** -0.5
        self._mix, self._widen, self._narrow = (Dense(part.weight, part.bias, dtype) for part in (mix, widen, narrow))
        self._query_key_value = Dense(
            torch.cat([self._query.weight * self._scale, self._key.weight, self._value.weight]),
            torch.cat([self._query.bias * self._scale, self._key.bias, self._value.bias]),
            dtype,
        )

    def everywhere(self, hidden: Tensor, shapes: Shapes) -> Tensor:
        groups = _unpacked(self._query_key_value(hidden), shapes)
        attended = [_attend(group.unflatten(2, (3, self._heads, -1))) for group in groups]
        return self._finish(hidden, _packed(attended))

    def at_first(self, hidden: Tensor, shapes: Shapes) -> Tensor:
        """With one query, the key and value weights can be applied to it instead of to every position."""
        groups = _unpacked(hidden, shapes)
        first = torch.cat([group[:, 0] for group in groups])
        keys, values = (part.weight.unflatten(0, (self._heads, -1)) for part in (self._key, self._value))
        queries = (self._query(first) * self._scale).unflatten(1, (self._heads, -1))
        # The key's bias adds the same to each of a query's scores, so the softmax drops it.
        probes = torch.einsum("rhd,hdw->rhw", queries, keys).split([rows for rows, _ in shapes])
        means = [(probe @ group.mT).softmax(dim=2) @ group for probe, group in zip(probes, groups, strict=True)]
        return self._finish(first, torch.einsum("rhw,hdw->rhd", torch.cat(means), values).flatten(1) + self._value.bias)

    def _finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self._first_norm(hidden + self._mix(attended))
        output: Tensor = self._norm(hidden + self._narrow(self._activate(self._widen(hidden))))
        return output


def _attend(group: Tensor) -> Tensor:
    """From (rows, length, 3, heads, width) to (rows, length, heads * width)."""
    if group.device.type != "cpu" or group.dtype == torch.float32:
        query, key, value = group.permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(query, key, value, scale=1)
    else:  # the fused kernel makes no use of a CPU's half-precision instructions
        rows = max(1, _SCORES_IN_CACHE // (group.shape[3] * group.shape[1] ** 2))
        parts = [part.permute(2, 0, 3, 1, 4).unbind() for part in group.split(rows)]
        attended = _joined([(query @ key.mT).softmax(dim=3) @ value for query, key, value in parts])
    return attended.transpose(1, 2).flatten(2)


def _packed(groups: list[Tensor]) -> Tensor:
    return _joined([group.flatten(0, 1) for group in groups])


def _unpacked(tokens: Tensor, shapes: Shapes) -> list[Tensor]:
    parts = tokens.split([rows * length for rows, length in shapes])
    return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)  # cat would copy even a lone part
