"""Linear layers with frozen weights, on the fastest matrix product that the device has."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from llm_explainer.core.example import Precision

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_USUAL_ROWS = 512  # a hint for the layout of packed weights


@cache
def _has_onednn(dtype: torch.dtype) -> bool:
    """On recent AMD processors oneDNN multiplies twice as fast as torch's default; elsewhere they are level."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    ones = torch.ones(2, 2, dtype=dtype)
    try:  # the operators are torch's own but not public, so they may change
        packed = torch.ops.mkldnn._reorder_linear_weight(ones, _USUAL_ROWS)
        return bool(torch.ops.mkldnn._linear_pointwise(ones, packed, None, "none", [], "").eq(2).all())
    except (AttributeError, RuntimeError, TypeError):
        return False


class Dense:
    """Takes any floating type, and answers in `dtype`."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self._source, self._dtype = weight.detach(), dtype
        self._bias = None if bias is None else bias.detach().to(dtype)
        self._onednn = weight.device.type == "cpu" and _has_onednn(dtype)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._dtype)
        if not self._onednn:
            return functional.linear(inputs, self._weight, self._bias)
        outputs: Tensor = _WithGradient.apply(inputs, self) if inputs.requires_grad else self.product(inputs)
        return outputs

    def product(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
        return outputs

    @cached_property
    def _weight(self) -> Tensor:
        with torch.inference_mode(False):  # it outlives this call, and a later one may need gradients
            weight = self._source.to(self._dtype).contiguous()
            return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if self._onednn else weight

    @cached_property
    def transposed(self) -> "Dense":
        return Dense(self._source.T, None, self._dtype)


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, dense: Dense) -> Tensor:
        context.dense = dense
        return dense.product(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.dense.transposed.product(gradient.contiguous()), None


class DenseLayers:
    """Stands in for the linear layers of any fp32 model, for as long as `installed` lasts."""

    def __init__(self, model: torch.nn.Module, dtype: torch.dtype) -> None:
        self._forwards: dict[Any, Callable[[Tensor], Tensor]] = {}
        for module in model.modules():
            layer: Any = module
            if type(layer) is torch.nn.Linear or type(layer).__name__ == "Conv1D":  # GPT-2's, stored transposed
                weight = layer.weight if type(layer) is torch.nn.Linear else layer.weight.T
                self._forwards[layer] = _in_fp32(Dense(weight, layer.bias, dtype))

    @contextmanager
    def installed(self) -> Iterator[None]:
        for layer, forward in self._forwards.items():
            layer.forward = forward
        try:
            yield
        finally:
            for layer in self._forwards:
                del layer.forward


def _in_fp32(dense: Dense) -> Callable[[Tensor], Tensor]:
    return lambda inputs: dense(inputs).float()
