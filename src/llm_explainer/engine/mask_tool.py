"""`mask_and_predict`: checking the LLM's calls, and answering every one of them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from llm_explainer.core.probe import Probe
from llm_explainer.engine.dialogue import Dialogue, Measure, Outcome
from llm_explainer.engine.forms import Mask
from llm_explainer.llm.cache import Store
from llm_explainer.llm.chat import Message, Tool

NAME = "mask_and_predict"
_LOGIT_DECIMALS, _PROBABILITY_DECIMALS = 3, 4
_NOISE = 1e-3  # logits this close are the same answer, computed in another batch or on another machine

_REASONS = {
    "bad_index": "indices must be whole numbers from 0 to {last}, at least one",
    "not_single": "this step takes one index per list",
    "repeat": "already tried",
    "too_many": "too many lists for this step",
}


def definition(description: str) -> Tool:
    lists = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}
    parameters = {"type": "object", "properties": {"masks": lists}, "required": ["masks"]}
    return Tool(name=NAME, description=description, parameters=parameters | {"additionalProperties": False})


def measurer(probe: Probe, store: Store | None) -> Measure:
    """The classifier's answers as the LLM sees them.

    They are part of the next request, so a last digit that rounded the other way would miss the cache
    and be paid for again. Stored answers are therefore reused for as long as fresh ones agree with them.
    """
    example = probe.example
    text_key = ("answers", example.classifier.name, example.source.model_dump())

    def measure(masks: Sequence[Mask]) -> list[Outcome]:
        logits = probe.logits(probe.masks(masks))
        if store is not None and masks:
            stored = np.array(json.loads(store.get(*text_key, masks) or "[]"))
            if stored.shape == logits.shape and np.allclose(stored, logits, rtol=0, atol=_NOISE):
                logits = stored
            else:
                store.put(*text_key, masks, value=json.dumps(logits.tolist()))
        return outcomes(probe, logits)

    return measure


def outcomes(probe: Probe, logits: Any) -> list[Outcome]:
    # Adding zero turns -0.0 into 0.0.
    rounded = zip(
        logits.round(_LOGIT_DECIMALS) + 0.0, probe.probability(logits).round(_PROBABILITY_DECIMALS), strict=True
    )
    return [{"logits": row.tolist(), "probability": float(chance)} for row, chance in rounded]


def answer_calls(dialogue: Dialogue, message: Message, *, room: int, singles: bool) -> int:
    """Run up to `room` valid, new lists, and return how many there were."""
    if not message.tool_calls:
        dialogue.faults["no_tool_call"] += 1
    accepted = 0
    for call in message.tool_calls:
        lists = _lists(call.arguments) if call.name == NAME else None
        if lists is None:
            dialogue.faults["malformed_json" if call.name == NAME else "unknown_tool"] += 1
            dialogue.answer_call(call.id, f'Not run: call {NAME} with JSON like {{"masks": [[0], [1, 2]]}}.')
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


def _lists(arguments: str) -> list[Any] | None:
    try:
        lists = json.loads(arguments)["masks"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return lists if isinstance(lists, list) else None


def _mask(indices: Any, size: int) -> Mask:
    """Empty unless all the indices are valid."""
    valid = isinstance(indices, list) and all(type(index) is int and 0 <= index < size for index in indices)
    return tuple(sorted(set(indices))) if valid else ()


def _fault(mask: Mask, singles: bool, repeated: bool, full: bool) -> str | None:
    faults = {"bad_index": not mask, "not_single": singles and len(mask) > 1, "repeat": repeated, "too_many": full}
    return next((fault for fault, found in faults.items() if found), None)
