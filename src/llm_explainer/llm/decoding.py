"""Greedy decoding that llguidance holds to a grammar."""

from contextlib import nullcontext, suppress
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch
from transformers import AutoModelForCausalLM

from llm_explainer.core.chat import Pieces
from llm_explainer.core.errors import LLMError
from llm_explainer.inference.dense import DenseLayers
from llm_explainer.inference.heap import trim_now_and_then
from llm_explainer.inference.pretrained import choose_device, loading
from llm_explainer.llm.prompt_reader import PromptReader


class Decoder:
    def __init__(self, name: str, tokenizer: Any, device: str | None) -> None:
        place = choose_device(device)
        with loading(name, LLMError):
            dtype = torch.float32 if place.type == "cpu" else "auto"
            model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
            self._vocabulary = llguidance.hf.from_tokenizer(tokenizer)
        self._model = model.to(place).eval()
        self._layers = DenseLayers(model, torch.float32) if place.type == "cpu" else None
        self._reader = PromptReader(self._model)

    def write(self, prompt: list[int], pieces: Pieces, max_tokens: int) -> tuple[str, int, bool]:
        """The reply, its length in tokens, and whether it ended within `max_tokens`."""
        trim_now_and_then()
        ids, end, finished = list(prompt), len(prompt) + max_tokens, True
        with (
            suppress(StopIteration),
            torch.inference_mode(),
            self._layers.installed() if self._layers else nullcontext(),
        ):
            pattern = next(pieces)
            while True:
                start = len(ids)
                if not (finished := self._extend(ids, pattern, end)):
                    break
                pattern = pieces.send(self._vocabulary.decode_str(ids[start:]))
        reply = ids[len(prompt) : end]
        return self._vocabulary.decode_str(reply), len(reply), finished

    def _extend(self, ids: list[int], pattern: str, end: int) -> bool:
        """Append the likeliest tokens up to the first whole match. Forced ones cost no pass of their own."""
        matcher = llguidance.LLMatcher(self._vocabulary, llguidance.LLMatcher.grammar_from_regex(pattern), log_level=0)
        while not matcher.is_accepting() and len(ids) < end:
            chosen = matcher.compute_ff_tokens()
            if not chosen:
                allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8))
                best = self._reader.next_logits(ids)[allowed].argmax() if len(allowed) > 1 else 0
                chosen = [int(allowed[best])]
            if not matcher.consume_tokens(chosen):
                raise LLMError(f"constrained decoding failed: {matcher.get_error().splitlines()[0]}")
            ids += chosen
        return matcher.is_accepting() and len(ids) <= end
