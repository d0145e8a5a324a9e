"""The paper's last step: the LLM writes the scores, by strict structured output."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from llm_explainer.conversation.loop import Turn
from llm_explainer.core.chat import Effort, Pieces, strict_object
from llm_explainer.core.explanation import Attribution
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.step import Replied

_ENTRY = strict_object(index={"type": "integer"}, score={"type": "number"})
_SCHEMA = strict_object(attributions={"type": "array", "items": _ENTRY})


class Attribute(Replied):
    """The LLM scores `batch` units at a time, each batch branching from the same history."""

    kind: Literal["attribute"]
    batch: int = Field(ge=1)
    variables = ("indices",)
    ends = True

    def run(self, context: StepContext) -> Attribution:
        given: dict[int, float] = {}
        for first in range(0, context.size, self.batch):
            with context.conversation.branch():
                given |= self._ask_for(context, range(first, min(first + self.batch, context.size)))
        # The units behind one index share its score.
        scores = [
            given[index] / len(group) if index in given else None
            for index, group in enumerate(context.groups)
            for _ in group
        ]
        return context.final_scores(lambda _: Attribution(scores=scores), inputs=scores)

    def _ask_for(self, context: StepContext, indices: range) -> dict[int, float]:
        scores: dict[int, float] = {}

        def next_turn(correcting: bool) -> Turn | None:
            if not (missing := [index for index in indices if index not in scores]):
                return None
            return Turn(
                context.correction(missing_scores=missing)
                if correcting
                else context.render(self.template, indices=missing),
                ScoreList(missing),
                self.cap(len(missing)),
                output_schema=_SCHEMA,
                read=lambda reply: scores.update(read_scores(reply.content, missing, context.conversation.faults)),
            )

        context.conversation.carry_out(f"scores {indices[0]} to {indices[-1]}", next_turn)
        return scores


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


@dataclass(frozen=True)
class ScoreList:
    indices: Sequence[int]

    def pieces(self) -> Pieces:
        entries = ",".join(rf'\{{"index":{index},"score":-?[0-9]\.[0-9]{{1,4}}\}}' for index in self.indices)
        yield rf'\{{"attributions":\[{entries}\]\}}'

    def sample(self, effort: Effort) -> str:
        entries = [{"index": index, "score": -0.0123} for index in self.indices]
        return json.dumps({"attributions": entries}, separators=(",", ":"))
