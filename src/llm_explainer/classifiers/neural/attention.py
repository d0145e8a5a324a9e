"""The last layer's attention, from the positions that the classifier's head reads."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from llm_explainer.core.errors import ClassifierError


def attention_read(model: Any, run: Callable[[], Tensor], length: int) -> Tensor:
    """One weight per position, averaged over heads. `run` gives one row's logits, with a graph.

    A head may read the first position, the last, a marker's, or the mean of all. The size of its gradient at each
    says which, whatever the architecture.
    """
    logits, output = _with_attentions(model, run)
    if output["last_hidden_state"].shape[1] > length:  # virtual tokens have moved the text's positions
        raise _no_attention()
    weights = _last_layer(output, length)
    direction = torch.ones_like(logits).cumsum(dim=1)
    (gradient,) = torch.autograd.grad(logits, output["last_hidden_state"], direction, allow_unused=True)
    read = None if gradient is None else gradient[0].norm(dim=1)
    if read is None or not read.any() or read[len(weights) :].any():
        raise _no_attention()
    read, weights = read[: len(weights)], weights[: len(read)]
    shares: Tensor = read @ weights / read.sum()
    return shares


def _with_attentions(model: Any, run: Callable[[], Tensor]) -> tuple[Tensor, Any]:
    """Hooks ask the transformer under the head, since a user's own `forward` need not pass attention on."""
    nested = [module for module in model.modules() if isinstance(module, PreTrainedModel)]
    if nested and (nested[0] is model or nested[0].base_model is not nested[0]):  # that one holds the head
        nested = nested[1:]
    if not nested:
        raise _no_attention()
    body, outputs = nested[0], []
    usual = body.config._attn_implementation
    body.set_attn_implementation("eager")
    try:
        with (
            body.register_forward_pre_hook(
                lambda _, positional, named: (positional, named | {"output_attentions": True}), with_kwargs=True
            ),
            body.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)),
        ):
            logits = run()
    finally:
        body.set_attn_implementation(usual)
    if len(outputs) != 1 or not isinstance(outputs[0], dict) or "last_hidden_state" not in outputs[0]:
        raise _no_attention()
    return logits, outputs[0]


def _last_layer(output: Any, length: int) -> Tensor:
    """A row for each position that attends, and a column for each token."""
    weights: Tensor
    if layers := output.get("global_attentions"):  # Longformer's first position attends to all, and is stored apart
        weights = layers[-1][0].mean(dim=0).T
    elif layers := output.get("cross_attentions") or output.get("attentions"):
        weights = layers[-1][0].mean(dim=0)
    if not layers or weights.ndim != 2 or weights.shape[1] < length or (weights < 0).any():  # or raw scores
        raise _no_attention()
    return weights[:, :length]  # what follows is padding that the model added


def _no_attention() -> ClassifierError:
    return ClassifierError("this architecture gives no attention weight per token; use another method")
