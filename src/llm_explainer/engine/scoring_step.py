"""The last step: the LLM's scores, by strict structured output."""

import json
import sys
from collections import Counter
from typing import Any

from llm_explainer.engine.dialogue import Dialogue
from llm_explainer.engine.forms import ScoreList, strict_object
from llm_explainer.engine.scheme import Attribute

_ENTRY = strict_object(index={"type": "integer"}, score={"type": "number"})
SCHEMA = strict_object(attributions={"type": "array", "items": _ENTRY})


def attribute(dialogue: Dialogue, step: Attribute) -> None:
    history = dialogue.messages
    for first in range(0, dialogue.size, step.batch):
        wanted = list(range(first, min(first + step.batch, dialogue.size)))
        stage = f"scores {wanted[0]} to {wanted[-1]}"
        dialogue.messages = list(history)
        dialogue.say(step.template, indices=wanted)
        for attempt in range(dialogue.scheme.definition.max_corrections + 1):
            if attempt:
                dialogue.correct(missing_scores=wanted)
            reply = dialogue.ask(stage, ScoreList(wanted), step.cap(len(wanted)), output_schema=SCHEMA)
            dialogue.scores |= read_scores(reply.content, wanted, dialogue.faults)
            if not (wanted := [index for index in wanted if index not in dialogue.scores]):
                break


def read_scores(content: str, wanted: list[int], faults: Counter[str]) -> dict[int, float]:
    """The wanted scores that were given, and given only once."""
    try:
        entries = [(entry["index"], entry["score"]) for entry in json.loads(content)["attributions"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        faults["malformed_json"] += 1
        return {}
    given: dict[int, list[Any]] = {index: [] for index in wanted}
    for index, score in entries:
        if type(index) is int and index in given:
            given[index].append(score)
        else:
            faults["bad_index"] += 1
    scores = {}
    for index, values in given.items():
        if len(values) > 1:
            faults["duplicate_score"] += 1
        elif values and type(values[0]) in (int, float) and abs(values[0]) <= sys.float_info.max:
            scores[index] = float(values[0])
        else:
            faults["missing_score"] += 1
    return scores
