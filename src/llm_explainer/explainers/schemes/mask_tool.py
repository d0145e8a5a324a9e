"""`mask_and_predict`, the one tool of a scheme. Its argument is a list, whose entries depend on the kind of step."""

from collections.abc import Callable
from typing import Any

from llm_explainer.conversation.loop import Handler
from llm_explainer.core.chat import strict_object

NAME = "mask_and_predict"
_MOST_ENTRIES = 50_000  # more than any step's max_tokens allows, and each would be answered


def parameters(key: str, entry_schema: dict[str, Any]) -> dict[str, Any]:
    return strict_object(**{key: {"type": "array", "items": entry_schema}})


def handlers(key: str, answer: Callable[[list[Any]], str], example: str) -> dict[str, Handler]:
    """`answer` is given the list that the call holds under `key`."""

    def run(arguments: dict[str, Any]) -> str | None:
        entries = arguments.get(key)
        return answer(entries) if isinstance(entries, list) and len(entries) <= _MOST_ENTRIES else None

    return {NAME: Handler(run, example)}
