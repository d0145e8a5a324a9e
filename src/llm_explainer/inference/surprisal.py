"""How much a causal language model is surprised by each token of a text."""

from contextlib import nullcontext
from functools import lru_cache
from threading import Lock

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from llm_explainer.core.errors import InputError
from llm_explainer.inference.dense import DenseLayers
from llm_explainer.inference.pretrained import choose_device, loading

_TOKENS_PER_PASS = 256


class SurprisalModel:
    def __init__(self, name: str, device: str | None) -> None:
        place = choose_device(device)
        with loading(name, InputError):
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, loaded = AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
        if loaded["missing_keys"] or type(model).__name__ not in (model.config.architectures or ()):
            raise InputError(f"{name} is not a model that predicts the next token, such as GPT-2")
        self.name, self._model, self._lock = name, model.to(place).eval(), Lock()
        self._layers = DenseLayers(model, torch.float32) if place.type == "cpu" else None
        self.surprisals = lru_cache(maxsize=256)(self._surprisals)

    def _surprisals(self, text: str) -> tuple[list[int], list[float]]:
        """The tokens, and the surprisal of each in nats. A line break comes first, so that the first has one too."""
        found: list[float] = []
        with self._lock, torch.inference_mode(), self._layers.installed() if self._layers else nullcontext():
            ids = self._tokenizer(f"\n{text}", add_special_tokens=False, split_special_tokens=True, verbose=False)
            tokens = torch.tensor(ids["input_ids"], device=self._model.device)
            for start in range(0, len(tokens) - 1, _TOKENS_PER_PASS):
                part = tokens[start : start + _TOKENS_PER_PASS + 1]
                logits = self._model(part[None, :-1], use_cache=False).logits[0]
                found += torch.nn.functional.cross_entropy(logits, part[1:], reduction="none").tolist()
        return tokens[1:].tolist(), found
