"""`mask_and_predict` for edits: its arguments, and testing one edit that the LLM has written."""

from typing import Any, get_args

from pydantic import BaseModel, Field, StrictBool, StrictInt

from llm_explainer.core.chat import strict_object
from llm_explainer.core.findings import MeasuredEdit, Outcome
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import Record
from llm_explainer.explainers import edits
from llm_explainer.explainers.edits.changes import Fault, Refused, Replacement, excerpts, locate
from llm_explainer.explainers.edits.trials import EditTester
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.metering.tape import Stage

MAX_CHANGES = 8
_SHOWN_AROUND = 12  # characters on each side of a change, when the LLM is told how its edit reads
_TEXT, _NUMBER, _TRUTH = ({"type": kind} for kind in ("string", "integer", "boolean"))
_OUTCOME = {"type": "string", "enum": list(get_args(Outcome))}
_EDIT = strict_object(
    should=_OUTCOME,
    changes={"type": "array", "items": strict_object(old=_TEXT, new=_TEXT, occurrence=_NUMBER)},
    expect=_OUTCOME,
    criterion={"anyOf": [strict_object(number=_NUMBER, met_before=_TRUTH, met_after=_TRUTH), {"type": "null"}]},
)
PARAMETERS = strict_object(edits={"type": "array", "items": _EDIT}, withdraw={"type": "array", "items": _NUMBER})
EXAMPLE = (
    '{"edits":[{"should":"flips","changes":[{"old":"...","new":"...","occurrence":1}],"expect":"flips",'
    '"criterion":null}],"withdraw":[]}'
)


class _OfCriterion(BaseModel):
    number: StrictInt
    met_before: StrictBool
    met_after: StrictBool


class StatedEdit(BaseModel):
    """An edit as the LLM wrote it."""

    should: Outcome | None = None
    changes: list[Replacement] = Field(min_length=1, max_length=MAX_CHANGES)
    expect: Outcome
    criterion: _OfCriterion | None = None

    def about_criteria(self, count: int) -> dict[str, Any]:
        """An edit bears on a criterion only if it changes whether the text meets it."""
        named = self.criterion
        if named is None or named.met_before == named.met_after or not 1 <= named.number <= count:
            return {}
        return {"criterion": named.number, "meets": named.met_after}


class Trial(Record):
    """`edit` is None if it was not run. `error` then says why, and `fault` is None if the calls ran out."""

    error: str | None = None
    fault: Fault | None = None
    edit: MeasuredEdit | None = None
    shown: dict[str, Any] = Field(default_factory=dict)  # for the result template
    junk_filter: str | None = None


def try_edit(context: StepContext, stated: StatedEdit) -> Trial:
    environment = context.environment

    def compute(probe: Probe) -> Trial:
        junk_filter = None if environment.pretending else environment.junk_filter
        tester, screened_by = EditTester(probe, environment.span_index, junk_filter), junk_filter and junk_filter.name
        try:
            changes = locate(environment.span_index, stated.changes)
            source = tester.admit(changes, context.edits)
        except Refused as refusal:
            return Trial(error=str(refusal), fault=refusal.fault, junk_filter=screened_by)
        if environment.budget.trials and len(context.edits) >= environment.budget.trials:
            return Trial(error="no classifier calls are left", junk_filter=screened_by)
        fresh, as_shown = environment.answers_to(source)
        shown = {
            "reads": [part.after for part in excerpts(probe.example.source, changes, _SHOWN_AROUND)],
            "outcome": tester.outcome(as_shown),
            "margin": round(float(tester.decision.margin(as_shown)), 1) + 0.0,
            **dict(environment.rounded(as_shown[None])[0]),
        }
        return Trial(edit=tester.measured(changes, source, fresh), shown=shown, junk_filter=screened_by)

    inputs = [[change.model_dump() for change in stated.changes], [edit.text for edit in context.edits]]
    return environment.tape.run(
        Stage("edit", {"edits": edits.VERSION}, Trial, compute, inputs=inputs), environment.probe
    )
