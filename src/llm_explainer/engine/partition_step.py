"""The step in which the LLM cuts the text into clauses and phrases, as a hierarchy for SHAP."""

import json
import re
from dataclasses import dataclass

from llm_explainer.engine.dialogue import Dialogue
from llm_explainer.engine.forms import strict_object
from llm_explainer.engine.scheme import Partition
from llm_explainer.llm.chat import Effort, Pieces

_INDICES = {"type": "array", "items": {"type": "integer"}}
_LEVELS = {"clauses": 24, "phrases": 6}  # the longest that a constrained model can make each
SCHEMA = strict_object(**dict.fromkeys(_LEVELS, _INDICES))


def partition(dialogue: Dialogue, step: Partition) -> None:
    dialogue.say(step.template)
    for attempt in range(dialogue.scheme.definition.max_corrections + 1):
        if attempt:
            dialogue.correct()
        reply = dialogue.ask("phrases", Cuts(dialogue.size), step.cap(dialogue.size), output_schema=SCHEMA)
        try:
            levels = [list(json.loads(reply.content)[level]) for level in _LEVELS]
        except (ValueError, LookupError, TypeError, RecursionError):
            dialogue.faults["malformed_json"] += 1
            continue
        if all(type(index) is int and 0 <= index < dialogue.size for level in levels for index in level):
            dialogue.cuts = [{dialogue.groups[index][0] for index in level} for level in levels]
            return
        dialogue.faults["bad_index"] += 1


@dataclass(frozen=True)
class Cuts:
    size: int

    def pieces(self) -> Pieces:
        for opening, (level, longest) in zip("{,", _LEVELS.items(), strict=True):
            yield re.escape(f'{opening}"{level}":[0') + ("," if self.size > 2 else r"\]")
            start, choice = 0, "," if self.size > 2 else "]"
            while choice.endswith(","):
                following = range(start + 2, min(start + longest + 1, self.size))
                endings = [f"{n}," for n in following if n + 2 < self.size]
                endings += [rf"{n}\]" for n in following if n + longest >= self.size]
                choice = yield "|".join(endings)
                start = int(choice[:-1])
        yield r"\}"

    def sample(self, effort: Effort) -> str:
        levels = {level: list(range(0, self.size, longest // 3)) for level, longest in _LEVELS.items()}
        return json.dumps(levels, separators=(",", ":"))
