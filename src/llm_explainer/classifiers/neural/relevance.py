"""The rules of relevance propagation (Ali et al. 2022), which change a model's gradient and none of its values.

They hold constant whatever is not linear: attention's weights, a norm's deviation, and an activation's ratio of output
to input. They know torch's functions, and nothing of any architecture.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_NEAR_ZERO = 2.0**-20


def is_linear(outputs: Tensor, inputs: Tensor) -> bool:
    """Whether the rules caught all that is not linear: then the gradient does not itself depend on the inputs."""
    (gradient,) = torch.autograd.grad(outputs, inputs, torch.ones_like(outputs).cumsum(dim=1), create_graph=True)
    if not gradient.isfinite().all():
        return False
    if not gradient.requires_grad:
        return True
    (curvature,) = torch.autograd.grad(gradient.square().sum(), inputs, materialize_grads=True)
    return not curvature.any()


class RelevanceRules(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        rule = _RULES.get(getattr(function, "__name__", ""))
        if rule and args and getattr(args[0], "requires_grad", False):
            return rule(function, *args, **kwargs or {})
        return function(*args, **kwargs or {})


class _HeldRatio(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, activate: Callable[[Tensor], Tensor]) -> Tensor:
        outputs = activate(inputs.detach())
        at_zero = float(activate(torch.tensor(_NEAR_ZERO))) / _NEAR_ZERO
        context.ratio = (outputs / inputs).nan_to_num_(at_zero)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * context.ratio, None


class _HeldDeviation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> Tensor:
        outputs, _, context.inverse_deviation = torch.native_layer_norm(inputs, shape, weight, bias, eps)
        context.weight, context.dimensions = 1 if weight is None else weight, tuple(range(-len(shape), 0))
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scaled = gradient * context.weight * context.inverse_deviation
        return scaled - scaled.mean(context.dimensions, keepdim=True), None, None, None, None


def _activation(function: Any, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _HeldRatio.apply(inputs, lambda values: function(values, *args, **kwargs))


def _layer_norm(_function: Any, inputs: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    return _HeldDeviation.apply(inputs, shape, weight, bias, eps)


def _rms_norm(_function: Any, inputs: Tensor, shape: Any, weight: Any, eps: float | None) -> Any:
    mean_square = inputs.detach().square().mean(tuple(range(-len(shape), 0)), keepdim=True)
    return inputs * (mean_square + (eps or torch.finfo(inputs.dtype).eps)).rsqrt() * (1 if weight is None else weight)


def _unit_length(_function: Any, inputs: Tensor, p: float, dim: int, eps: float, out: None) -> Any:
    return inputs / inputs.detach().norm(p, dim, keepdim=True).clamp_min(eps)


def _constant(function: Any, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
    return function(inputs.detach(), *args, **kwargs)


def _attention(function: Any, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Any:
    return function(query.detach(), key.detach(), *args, **kwargs)


def _sum(function: Any, left: Tensor, right: Any, **kwargs: Any) -> Any:
    """A GELU that is written as a formula has `1 + tanh(...)` for its ratio."""
    is_ratio = isinstance(right, int | float) and right == 1 and type(left.grad_fn).__name__ == "_HeldRatioBackward"
    return function(left.detach() if is_ratio else left, right, **kwargs)


def _product(function: Any, left: Tensor, right: Any) -> Any:
    """Where both factors come from the text, as in a gated feed-forward layer, each gets half of the relevance."""
    if not getattr(right, "requires_grad", False):
        return function(left, right)
    return function(left, right.detach() / 2) + function(left.detach() / 2, right)


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("gelu", "silu", "tanh", "mish", "elu", "square"), _activation),  # ReLU needs no rule
    **dict.fromkeys(("softmax", "sigmoid", "erf", "rsqrt", "sqrt"), _constant),  # weights, gates, and deviations
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "normalize": _unit_length,
    "scaled_dot_product_attention": _attention,
    "mul": _product,
    **dict.fromkeys(("add", "__radd__"), _sum),
}
