"""The ways of computing a model's logits, and choosing the fastest that agrees with the plain one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from llm_explainer.classifiers.neural import architecture, encoder
from llm_explainer.core.classifier import Floats
from llm_explainer.inference.dense import DenseLayers

Pass = Callable[[Sequence[Tensor]], Tensor]  # from groups of shape (rows, 2, length) to all their logits

TOLERANCE = 1e-4  # of the largest value, or of 1 if that is more


def agree(found: Floats, expected: Floats) -> bool:
    return bool(np.abs(found - expected).max() <= TOLERANCE * max(1, np.abs(expected).max()))


class Plain:
    """The model as transformers runs it."""

    def __init__(self, model: Any, uses_type_ids: bool) -> None:
        self.model, self.uses_type_ids = model, uses_type_ids

    def __call__(self, groups: Sequence[Tensor]) -> Tensor:
        return torch.cat([self._output(group)["logits"] for group in groups])

    def _output(self, group: Tensor) -> Any:
        options = {"token_type_ids": group[:, 1]} if self.uses_type_ids else {}
        return self.model(input_ids=group[:, 0], attention_mask=torch.ones_like(group[:, 0]), **options)


class FastProducts:
    """Any architecture, with only its linear layers replaced."""

    def __init__(self, plain: Plain, dtype: torch.dtype) -> None:
        self._plain, self._layers = plain, DenseLayers(plain.model, dtype)

    def __call__(self, groups: Sequence[Tensor]) -> Tensor:
        with self._layers.installed():
            return self._plain(groups)


class Shortcuts:
    def __init__(self, plain: Plain, dtype: torch.dtype) -> None:
        self._plain, self._dtype = plain, dtype
        self._builders: list[Callable[[torch.dtype], Pass]] = [partial(FastProducts, plain)]
        # A user's own code might agree on the samples, and differ on a text with a marker or of another length.
        if encoder.fits(plain.model) and architecture.is_stock(plain.model):
            self._builders.insert(0, partial(encoder.Encoder, plain.model, uses_type_ids=plain.uses_type_ids))
        self._in_use = cache(lambda build: build(dtype))  # each holds a copy of the weights

    def fastest(self, trial: Callable[[Pass], Floats]) -> Pass:
        """The first that gives the plain pass's `trial` in fp32, where a wrong one cannot hide in the noise."""
        expected = trial(self._plain)
        for build in self._builders:
            with suppress(AttributeError, IndexError, RuntimeError, TypeError, ValueError):  # it does not fit
                exact = self._in_use(build) if self._dtype == torch.float32 else build(torch.float32)
                if agree(trial(exact), expected):
                    chosen: Pass = self._in_use(build)
                    return chosen
        return self._plain
