"""A causal model's next logits, reusing what the last prompt shares with this one."""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache
from transformers.cache_utils import LinearAttentionCacheLayerMixin

from llm_explainer.core.chat import shared_length

_TOKENS_PER_READ = 512  # bounds the memory that reading a long prompt takes


class _State(NamedTuple):
    ids: list[int]
    cache: Any


class PromptReader:
    """Attention's cache can be cut back. The recurrent or convolution state of a hybrid model cannot, so a copy of
    it is kept from where the last two prompts parted.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        layers = DynamicCache(config=model.config).layers
        self._is_hybrid = any(isinstance(layer, LinearAttentionCacheLayerMixin) for layer in layers)
        self._state, self._fork = self._blank(), self._blank()

    def next_logits(self, ids: list[int]) -> Any:
        # If a pass is interrupted, the layers no longer agree, so the next call must start afresh.
        state, self._state = self._state, self._blank()
        shared = ids[: shared_length(state.ids, ids[:-1])]
        cache = state.cache if len(shared) == len(state.ids) else self._rewound(state, shared)
        logits = self._read(ids[len(shared) :], cache)
        self._state = _State(list(ids), cache)
        return logits[0, -1].float().cpu().numpy()

    def _rewound(self, state: _State, shared: list[int]) -> Any:
        if not self._is_hybrid:
            state.cache.crop(len(shared) - len(state.ids))
            return state.cache
        fork, self._fork = self._fork, self._blank()
        if shared[: len(fork.ids)] != fork.ids:
            fork = self._blank()
        self._read(shared[len(fork.ids) :], fork.cache)
        self._fork = _State(shared, fork.cache)
        return deepcopy(fork.cache)

    def _read(self, ids: list[int], cache: Any) -> Any:
        logits = None
        for start in range(0, len(ids), _TOKENS_PER_READ):
            chunk = torch.tensor([ids[start : start + _TOKENS_PER_READ]], device=self._model.device)
            logits = self._model(chunk, cache=cache, use_cache=True, logits_to_keep=1).logits
        return logits

    def _blank(self) -> _State:
        """Without the config, a sliding window keeps all its past, and so can be cut back too."""
        return _State([], DynamicCache(config=self._model.config if self._is_hybrid else None))
