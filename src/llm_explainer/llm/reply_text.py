"""The answer within what a model wrote: after its thinking, and inside a fence or a sentence."""

import json
import re
from contextlib import suppress
from typing import Any

from llm_explainer.core.chat import Reply

# Some chat templates open the tag themselves, so that the reply only closes it.
_THINKING = re.compile(r"\s*<(think|thinking|thought)>.*?(</\1>|\Z)\s*|(?!\s*(\{|```)).*?</think>\s*", re.S)
_MOST_OBJECTS = 200  # bounds the time that a reply full of braces takes


def without_thinking(text: str) -> str:
    return text[thinking.end() :] if (thinking := _THINKING.match(text)) else text


def json_in(text: str, schema: dict[str, Any]) -> str | None:
    """The last object that has the schema's keys, since a draft comes before the answer."""
    shapes = [set(choice.get("required", ())) for choice in schema.get("anyOf", [schema])]
    found, end = None, 0
    for _ in range(_MOST_OBJECTS):
        if (start := text.find("{", end)) < 0:
            break
        end = start + 1
        with suppress(ValueError, RecursionError):
            value, stop = json.JSONDecoder().raw_decode(text, start)
            if any(shape <= value.keys() for shape in shapes):
                found, end = text[start:stop], stop
    return found


def with_bare_json(reply: Reply, schema: dict[str, Any] | None) -> Reply:
    if schema and (content := json_in(reply.message.content, schema)):
        return reply.model_copy(update={"message": reply.message.model_copy(update={"content": content})})
    return reply
