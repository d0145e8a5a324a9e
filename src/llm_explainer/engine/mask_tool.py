"""`mask_and_predict`: checking the LLM's calls, and answering every one of them."""

import json
from contextlib import suppress
from typing import Any

from llm_explainer.classifiers.passages import Mask
from llm_explainer.engine.bench import Outcome
from llm_explainer.engine.dialogue import Dialogue
from llm_explainer.engine.forms import strict_object
from llm_explainer.llm.chat import Message, Tool, ToolCall

NAME = "mask_and_predict"
_MOST_ENTRIES = 50_000  # more than any step's max_tokens allows, and each would be answered

_REASONS = {
    "bad_index": "indices must be whole numbers from 0 to {last}, at least one",
    "not_single": "this step takes one index per list",
    "repeat": "already tried",
    "too_many": "too many lists for this step",
}


def definition(description: str) -> Tool:
    lists = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}
    return Tool(name=NAME, description=description, parameters=strict_object(masks=lists))


def answer_calls(dialogue: Dialogue, message: Message, *, room: int, singles: bool) -> int:
    """Run up to `room` valid, new lists, and return how many there were."""
    if not message.tool_calls:
        dialogue.faults["no_tool_call"] += 1
    accepted = 0
    for call in message.tool_calls:
        lists = listed(dialogue, call, "masks", '{"masks": [[0], [1, 2]]}')
        if lists is None:
            continue
        new: dict[Mask, Outcome] = {}
        results = []
        for indices in lists:
            result: Outcome = {"mask": indices, "error": None}
            mask = _mask(indices, dialogue.size)
            if fault := _fault(mask, singles, mask in dialogue.tried or mask in new, accepted + len(new) >= room):
                dialogue.faults[fault] += 1
                result["error"] = _REASONS[fault].format(last=dialogue.size - 1)
            else:
                new[mask] = result
            results.append(result)
        for result, outcome in zip(new.values(), dialogue.measure(list(new)), strict=True):
            result |= outcome
        dialogue.tried |= new
        accepted += len(new)
        dialogue.answer_call(call.id, dialogue.render(dialogue.scheme.definition.result_template, results=results))
    return accepted


def listed(dialogue: Dialogue, call: ToolCall, key: str, example: str) -> list[Any] | None:
    """The list that the call holds under `key`. If there is none, the call has been answered."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        entries = json.loads(call.arguments)[key]
        if call.name == NAME and isinstance(entries, list) and len(entries) <= _MOST_ENTRIES:
            return entries
    dialogue.faults["malformed_json" if call.name == NAME else "unknown_tool"] += 1
    dialogue.answer_call(call.id, f"Not run: call {NAME} with JSON like {example}.")
    return None


def _mask(indices: Any, size: int) -> Mask:
    """Empty unless all the indices are valid."""
    valid = isinstance(indices, list) and all(type(index) is int and 0 <= index < size for index in indices)
    return tuple(sorted(set(indices))) if valid else ()


def _fault(mask: Mask, singles: bool, repeated: bool, full: bool) -> str | None:
    faults = {"bad_index": not mask, "not_single": singles and len(mask) > 1, "repeat": repeated, "too_many": full}
    return next((fault for fault, found in faults.items() if found), None)
