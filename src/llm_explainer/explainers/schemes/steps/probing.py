"""The paper's steps, in which the LLM chooses lists of indices to mask."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from llm_explainer.conversation.loop import Task, Turn
from llm_explainer.core.chat import Message, ReplyGrammar
from llm_explainer.explainers.findings.span_index import UnitSet
from llm_explainer.explainers.schemes import mask_tool
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.mask_grammars import NewLists, Singles
from llm_explainer.explainers.schemes.participation import check_took_part
from llm_explainer.explainers.schemes.step import Replied

_PARAMETERS = mask_tool.parameters("masks", {"type": "array", "items": {"type": "integer"}})
_REASONS = {
    "bad_index": "indices must be whole numbers from 0 to {last}, at least one",
    "not_single": "this step takes one index per list",
    "repeat": "already tried",
    "too_many": "too many lists for this step",
}


class ProbeEach(Replied):
    """The LLM masks every unit alone."""

    kind: Literal["probe-each"]
    variables = ("results",)
    tool_parameters = _PARAMETERS

    def most_calls(self, units: int) -> int:
        return units

    def run(self, context: StepContext) -> None:
        def next_turn(correcting: bool) -> Turn | None:
            if not (missing := [index for index in range(context.size) if (index,) not in context.tried]):
                return None
            prompt = context.correction(missing_masks=missing) if correcting else context.render(self.template)
            return _masking_turn(context, self, prompt, Singles(missing), len(missing), len(missing))

        context.conversation.carry_out("masking each unit", next_turn)


class ProbeRounds(Replied):
    """The LLM masks lists of its own choice, never the same twice."""

    kind: Literal["probe-rounds"]
    rounds: int = Field(ge=1, le=100)
    min_lists: int = Field(ge=1)
    max_lists: int = Field(ge=1, le=1000)
    variables = ("results", "round", "rounds", "min_lists", "max_lists")
    tool_parameters = _PARAMETERS

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_lists > self.max_lists:
            raise ValueError("min_lists is above max_lists")
        return self

    def most_calls(self, units: int) -> int:
        return self.rounds * self.max_lists

    def run(self, context: StepContext) -> None:
        for number in range(1, self.rounds + 1):
            context.conversation.carry_out(f"round {number} of {self.rounds}", self._round(context, number))
            check_took_part(context)

    def _round(self, context: StepContext, number: int) -> Task:
        # The counts are of all lists tried so far. A text of a few units runs out, and its rounds shrink and then stop.
        enough, full = (min(len(context.tried) + n, 2**context.size - 1) for n in (self.min_lists, self.max_lists))

        def next_turn(correcting: bool) -> Turn | None:
            least, most = enough - len(context.tried), full - len(context.tried)
            if least <= 0:
                return None
            numbers = {"round": number, "rounds": self.rounds, "min_lists": least, "max_lists": most}
            prompt = context.correction(more_lists=least) if correcting else context.render(self.template, **numbers)
            grammar = NewLists(context.size, frozenset(context.tried), least, most)
            return _masking_turn(context, self, prompt, grammar, least, most)

        return next_turn


def _masking_turn(
    context: StepContext, step: Replied, prompt: str, grammar: ReplyGrammar, least: int, most: int
) -> Turn:
    """A turn that wants between `least` and `most` new lists."""
    before = len(context.tried)

    def answer(lists: list[Any]) -> str:
        return _answer(context, lists, full=before + most, singles=isinstance(step, ProbeEach))

    def count_shortfall(_reply: Message) -> None:
        if len(context.tried) < before + least:
            context.conversation.faults["too_few_lists"] += 1

    handlers = mask_tool.handlers("masks", answer, '{"masks": [[0], [1, 2]]}')
    return Turn(prompt, grammar, step.cap(context.size), handlers, read=count_shortfall)


def _answer(context: StepContext, lists: list[Any], *, full: int, singles: bool) -> str:
    """Every list gets the classifier's answer, or the reason why it was not run."""
    results = [{"mask": given, "error": None} for given in lists]
    new: dict[UnitSet, dict[str, Any]] = {}
    for result in results:
        indices = _valid_indices(result["mask"], context.size)
        faults = {
            "bad_index": not indices,
            "not_single": singles and len(indices) > 1,
            "repeat": indices in context.tried,
            "too_many": len(context.tried) >= full,
        }
        if fault := next((fault for fault, found in faults.items() if found), None):
            context.conversation.faults[fault] += 1
            result["error"] = _REASONS[fault].format(last=context.size - 1)
        else:
            new[indices] = result
            context.tried.add(indices)
    unit_sets = [tuple(unit for index in indices for unit in context.groups[index]) for indices in new]
    for result, measurement in zip(new.values(), context.environment.measure(unit_sets), strict=True):
        result.update(measurement)
    return context.render(context.scheme.definition.result_template, results=results)


def _valid_indices(given: Any, size: int) -> UnitSet:
    """Empty unless all of them are valid."""
    valid = isinstance(given, list) and all(type(index) is int and 0 <= index < size for index in given)
    return tuple(sorted(set(given))) if valid else ()
