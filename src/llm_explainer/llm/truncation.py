"""Noticing that a server read only part of a request, as Ollama does when its context is full.

The only sign is the number of tokens that it reports. Its tokenizer is unknown, so that number is held against the
fewest tokens that any would make: of the whole request, and of what was added since the one before.
"""

import json
from collections.abc import Sequence
from itertools import pairwise

import regex

from llm_explainer.core.chat import Message, Reply, Request

_PIECES = regex.compile(r"\p{L}+|\d{1,3}|[^\s\p{L}\d]+(?![\p{L}])")  # a tokenizer seldom joins two of these
_SHARE = 0.8  # of the pieces, which leaves room for one that does
_ALWAYS_FITS = 1024  # tokens by our own count: half of the smallest context that a server has by default

_Reading = tuple[Request, int]  # and how many tokens the server read of it


def was_truncated(request: Request, reply: Reply, earlier: Sequence[tuple[Request, Reply]], counted: int) -> bool:
    """`counted` is our own count of the request's tokens."""
    if reply.usage is None or counted < _ALWAYS_FITS:
        return False
    readings = [
        (before, answer.usage.input)
        for before, answer in earlier
        if answer.usage and answer.adaptations == reply.adaptations and _continues(request, before)
    ]
    if reply.usage.input < _fewest_tokens(request.messages):
        return True
    return bool(readings) and _surplus(readings[-1], (request, reply.usage.input)) < -_dropped_extras(readings, request)


def _continues(request: Request, before: Request) -> bool:
    return request.messages[: len(before.messages)] == before.messages


def _fewest_tokens(messages: Sequence[Message]) -> float:
    texts = (message.content + "".join(call.arguments for call in message.tool_calls) for message in messages)
    return _SHARE * sum(len(_PIECES.findall(text)) for text in texts)


def _surplus(first: _Reading, second: _Reading) -> float:
    """How much more the reading grew than the added messages must have made it."""
    return second[1] - first[1] - _fewest_tokens(second[0].messages[len(first[0].messages) :])


def _dropped_extras(readings: Sequence[_Reading], request: Request) -> float:
    """The most that a server can have spent on a schema or on tools in the last request, and not in this one."""
    then, now = readings[-1][0].config, request.config
    schema = len(json.dumps(then.output_schema)) if then.output_schema not in (None, now.output_schema) else 0
    if now.call_tool or not then.call_tool:
        return schema
    # Some show the tools only when a call is wanted. What that takes was seen when calls began.
    seen = [_surplus(a, b) for a, b in pairwise(readings) if b[0].config.call_tool and not a[0].config.call_tool]
    return schema + min([*seen, sum(len(tool.model_dump_json()) for tool in then.tools)])
