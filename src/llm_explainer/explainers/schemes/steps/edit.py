"""The step in which the LLM writes edits and predicts their outcomes, and `mask_and_predict` tests them."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from llm_explainer.conversation.loop import Handler, Turn
from llm_explainer.core.findings import TriedEdit
from llm_explainer.core.records import first_problem
from llm_explainer.explainers.schemes import edit_tool, mask_tool
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.edit_grammar import EditGrammar, strongest_places
from llm_explainer.explainers.schemes.participation import check_took_part
from llm_explainer.explainers.schemes.step import Replied

_MOST_ENTRIES = 1000  # each is answered


class Edit(Replied):
    """After its `rounds` of edits, a closing one shows the LLM the last results, and lets it withdraw edits."""

    kind: Literal["edit"]
    rounds: int = Field(ge=1, le=100)
    min_edits: int = Field(ge=1)
    max_edits: int = Field(ge=1, le=100)
    variables = ("results", "round", "rounds", "min_edits", "max_edits")
    uses_findings = makes_edits = True
    tool_parameters = edit_tool.PARAMETERS

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_edits > self.max_edits:
            raise ValueError("min_edits is above max_edits")
        return self

    def most_calls(self, units: int) -> int:
        return self.rounds * self.max_edits

    def run(self, context: StepContext) -> None:
        for number in range(1, self.rounds + 1):
            context.conversation.carry_out(
                f"edits, round {number} of {self.rounds}", _Round(context, self, number).turn
            )
            check_took_part(context)
        if context.edits:
            context.conversation.carry_out("the closing round", _Round(context, self, self.rounds + 1).closing_turn)


class _Round:
    def __init__(self, context: StepContext, step: Edit, number: int) -> None:
        self._context, self._step, self._number = context, step, number
        self._owed, self._room = (step.min_edits, step.max_edits) if number <= step.rounds else (0, 0)

    def turn(self, correcting: bool) -> Turn | None:
        if self._owed <= 0 or self._context.is_out_of_calls:
            return None
        return self._asking(self._context.correction(more_lists=self._owed) if correcting else None)

    def closing_turn(self, correcting: bool) -> Turn | None:
        return None if correcting else self._asking(None)

    def _asking(self, correction: str | None) -> Turn:
        context, step = self._context, self._step
        numbers = {"round": self._number, "rounds": step.rounds, "min_edits": self._owed, "max_edits": self._room}
        probe, scores = context.environment.probe, context.scores or [0.0] * context.environment.probe.size
        support = scores if probe.chooses(probe.original()) else [-score for score in scores]
        places = strongest_places(context.environment.span_index, support)
        return Turn(
            correction or context.render(step.template, **numbers),
            EditGrammar(places, context.replacements, self._owed, self._room, len(context.edits)),
            step.cap(context.size),
            {mask_tool.NAME: Handler(self._answer, edit_tool.EXAMPLE)},
        )

    def _answer(self, arguments: dict[str, Any]) -> str | None:
        entries, withdrawn = arguments.get("edits", []), arguments.get("withdraw") or []
        is_call = "edits" in arguments or "withdraw" in arguments
        if not is_call or not all(
            isinstance(each, list) and len(each) <= _MOST_ENTRIES for each in (entries, withdrawn)
        ):
            return None
        for number in withdrawn:
            self._withdraw(number)
        results = [self._result(entry) for entry in entries]
        return self._context.render_stage(self._context.scheme.definition.result_template, results=results)

    def _withdraw(self, number: Any) -> None:
        edits = self._context.edits
        if type(number) is int and 1 <= number <= len(edits):
            edits[number - 1] = edits[number - 1].model_copy(update={"withdrawn": True})
        else:
            self._refuse("unknown_edit", "")

    def _result(self, entry: Any) -> dict[str, Any]:
        context = self._context
        if self._room <= 0:
            return self._refuse("too_many", "too many")
        try:
            stated = edit_tool.StatedEdit.model_validate(entry)
            stated.model_dump_json()  # half of a surrogate pair could be neither stored nor classified
        except ValidationError as error:
            return self._refuse("malformed_edit", first_problem(error))
        except ValueError:
            return self._refuse("malformed_edit", "it holds half of a character")
        trial = edit_tool.try_edit(context, stated)
        context.junk_filter = trial.junk_filter
        if trial.edit or trial.fault in ("junk_edit", "too_large"):  # these are no slips, and take their turn
            self._owed, self._room = self._owed - 1, self._room - 1
            for change in stated.changes:
                context.replacements.setdefault(change.old, set()).add(change.new)
        if trial.edit is None:
            context.is_out_of_calls = trial.fault is None
            return self._refuse(trial.fault, trial.error) if trial.fault else {"error": trial.error}
        about = stated.about_criteria(len(context.variables["criteria_list"]))
        context.edits.append(TriedEdit(**dict(trial.edit), expected=stated.expect, should=stated.should, **about))
        own = {"number": len(context.edits), "words": trial.edit.words, "expected": stated.expect}
        return {"error": None, **own, **trial.shown}

    def _refuse(self, fault: str, reason: str | None) -> dict[str, Any]:
        self._context.conversation.faults[fault] += 1
        return {"error": reason}
