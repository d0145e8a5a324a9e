"""The step in which the LLM cuts the text into clauses and phrases, as a hierarchy for SHAP."""

import json
import re
from dataclasses import dataclass
from typing import Literal

from llm_explainer.conversation.loop import Turn
from llm_explainer.core.chat import Effort, Message, Pieces, strict_object
from llm_explainer.core.explanation import Attribution
from llm_explainer.explainers.baselines.partition_shap import PartitionShap, partition_shap
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.participation import did_nothing
from llm_explainer.explainers.schemes.step import Replied

_LEVELS = {"clauses": 24, "phrases": 6}  # the longest that a constrained model can make each
_SCHEMA = strict_object(**{level: {"type": "array", "items": {"type": "integer"}} for level in _LEVELS})


class Partition(Replied):
    kind: Literal["partition"]
    ends = True

    def algorithms(self) -> list[str]:
        return [PartitionShap.name]

    def run(self, context: StepContext) -> Attribution:
        cuts: list[set[int]] = []

        def keep(reply: Message) -> None:
            cuts.extend(_read_cuts(reply, context))

        def next_turn(correcting: bool) -> Turn | None:
            if cuts:
                return None
            prompt = context.correction() if correcting else context.render(self.template)
            return Turn(prompt, Cuts(context.size), self.cap(context.size), output_schema=_SCHEMA, read=keep)

        context.conversation.carry_out("phrases", next_turn)
        if not cuts:
            did_nothing(context, "gave no valid partition")
        options = context.algorithms[PartitionShap.name].options
        return context.final_scores(lambda probe: partition_shap(probe, options, cuts), [sorted(c) for c in cuts])


def _read_cuts(reply: Message, context: StepContext) -> list[set[int]]:
    """The units that start a clause, and those that start a phrase. Empty if the reply is not valid."""
    try:
        levels = [list(json.loads(reply.content)[level]) for level in _LEVELS]
    except (ValueError, LookupError, TypeError, RecursionError):
        context.conversation.faults["malformed_json"] += 1
        return []
    if not all(type(index) is int and 0 <= index < context.size for level in levels for index in level):
        context.conversation.faults["bad_index"] += 1
        return []
    if context.size > max(_LEVELS.values()) and not any(map(any, levels)):  # only a short text can be one phrase
        context.conversation.faults["no_cut"] += 1
        return []
    return [{context.groups[index][0] for index in level} for level in levels]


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
