"""Counting a remote model's tokens without asking it."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import regex

from llm_explainer.core.chat import Request
from llm_explainer.llm.profiles import Profile

DOWNLOAD_SECONDS = 10
_FRAMING = 4  # tokens around each message
_MARGIN = 1.1  # the overhead of tools and schemas is not published
_FIXED_MARGIN = 200

# Pieces that a tokenizer seldom cuts further. Many open models spend a token on every digit.
_PIECES = r" ?[A-Za-z]{{1,7}}|\d{{1,{digits}}}| ?[!-/:-@\[-`{{-~]{{1,2}}|\s+|."
_LIKE_OPENAI, _LIKE_ANY = (regex.compile(_PIECES.format(digits=digits)) for digits in (3, 1))


@cache
def _vocabulary(name: str) -> Any:
    """tiktoken's encoding, or None if it does not arrive in time: its download has no timeout of its own."""
    import tiktoken

    found = []

    def load() -> None:
        with suppress(Exception):
            found.append(tiktoken.get_encoding(name))

    thread = threading.Thread(target=load, daemon=True)
    thread.start()
    thread.join(DOWNLOAD_SECONDS)
    return found[0] if found else None


class TokenCounter:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._measure = lru_cache(maxsize=4096)(self._text_tokens)  # each request repeats the one before

    def count(self, request: Request) -> int:
        return _total(request, self._measure)

    def bound(self, request: Request) -> int:
        profile = self._profile
        exact = profile.encoding and profile.encoding_confirmed and _vocabulary(profile.encoding)
        measure = self._measure if exact else lambda text: len(text.encode())
        return round(_total(request, measure) * _MARGIN) + _FIXED_MARGIN

    def _text_tokens(self, text: str) -> int:
        name = self._profile.encoding
        if name and (vocabulary := _vocabulary(name)):
            return len(vocabulary.encode_ordinary(text))
        return len((_LIKE_OPENAI if name else _LIKE_ANY).findall(text))


def _total(request: Request, measure: Callable[[str], int]) -> int:
    config = request.config
    texts = [message.content for message in request.messages]
    texts += [call.name + call.arguments for message in request.messages for call in message.tool_calls]
    texts += [tool.model_dump_json() for tool in config.tools]
    texts += [json.dumps(config.output_schema)] if config.output_schema else []
    return sum(measure(text) + _FRAMING for text in texts)
