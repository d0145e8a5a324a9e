"""An open model that runs in this process. It has no tool calling, so calls are shown to it as plain turns."""

import re
import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_explainer.core.chat import Effort, Reply, ReplyGrammar, Request, Usage
from llm_explainer.core.errors import LLMError
from llm_explainer.inference.pretrained import folder_state, loading
from llm_explainer.llm.plain_turns import as_call, plain_turns

if TYPE_CHECKING:
    from llm_explainer.llm.decoding import Decoder

_DECODING = 1  # raise when the grammars or the decoder change, so that old cached replies are not reused
_PLACEHOLDER = "\x00"


def embedded_model(name: str, device: str | None) -> "EmbeddedModel":
    return _loaded(name, device, folder_state(name))


@lru_cache(maxsize=1)
def _loaded(name: str, device: str | None, state: str | None) -> "EmbeddedModel":
    return EmbeddedModel(name, device, state)


class EmbeddedModel:
    effort: Effort = "least"  # its grammars allow no more
    max_output = None

    def __init__(self, name: str, device: str | None, state: str | None) -> None:
        from transformers import AutoConfig, AutoTokenizer
        from transformers.utils import cached_file

        with loading(name, LLMError):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            revision = state or Path(cached_file(name, "config.json", local_files_only=True)).parent.name
            self.context: int = config.get_text_config().max_position_embeddings
        if not self._tokenizer.chat_template:
            raise LLMError(f"{name} has no chat template; give an instruction-tuned model")
        self.name, self._device = name, device
        self.endpoint = f"embedded:{name}@{revision}"
        self._encode = lru_cache(maxsize=4096)(self._token_ids)
        self._lock = threading.Lock()

    def body(self, request: Request) -> dict[str, Any]:
        """It is the cache's key, so it keeps the shape in which replies have been stored: a lone tool is `tool`."""
        messages, config = request.model_dump(exclude_defaults=True).values()
        if len(request.config.tools) == 1:
            config = dict(("tool", value[0]) if key == "tools" else (key, value) for key, value in config.items())
        return {"decoding": _DECODING, "messages": messages, "demands": config}

    def count(self, request: Request) -> int:
        with self._lock:
            return len(self._prompt(request))

    bound = count

    def check_ready(self) -> None:
        """Needs no key."""

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        with self._lock:
            prompt = self._prompt(request)
            text, written, finished = self._decoder.write(prompt, grammar.pieces(), request.config.max_tokens)
        return Reply(
            message=as_call(request, text),
            model=self.name,
            finish_reason="stop" if finished else "length",
            usage=Usage(input=len(prompt), output=written),
        )

    @cached_property
    def _decoder(self) -> "Decoder":
        """The weights load only when a reply is not in the cache."""
        from llm_explainer.llm.decoding import Decoder

        return Decoder(self.name, self._tokenizer, self._device)

    def _prompt(self, request: Request) -> list[int]:
        """The template and the contents are tokenised apart, so that no content can close its own turn."""
        turns = [("system" if m.role == "developer" else m.role, m.content) for m in plain_turns(request)]
        blanks = [{"role": role, "content": f"{_PLACEHOLDER}{n}{_PLACEHOLDER}"} for n, (role, _) in enumerate(turns)]
        # The grammar leaves no room to think, so a template must not open a thinking block.
        frame = self._tokenizer.apply_chat_template(
            blanks, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        ids: list[int] = []
        for place, part in enumerate(re.split(_PLACEHOLDER, frame)):
            ids += self._encode(turns[int(part)][1], True) if place % 2 else self._encode(part, False)
        return ids

    def _token_ids(self, text: str, as_text: bool) -> list[int]:
        encoded = self._tokenizer(text, add_special_tokens=False, split_special_tokens=as_text, verbose=False)
        return list(encoded["input_ids"])
