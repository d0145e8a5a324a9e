"""The step in which the LLM states hypotheses about quoted phrases, and `mask_and_predict` tests them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, StrictInt, ValidationError, model_validator

from llm_explainer.conversation.loop import Turn
from llm_explainer.core.chat import Effort, Pieces, strict_object
from llm_explainer.core.findings import Direction
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import Record
from llm_explainer.explainers import findings
from llm_explainer.explainers.findings.claims import CALLS_PER_CLAIM, Hypothesis, holds
from llm_explainer.explainers.findings.criteria import criteria_naming
from llm_explainer.explainers.findings.span_index import UnitSet, spelled
from llm_explainer.explainers.schemes import mask_tool
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.environment import Measurement
from llm_explainer.explainers.schemes.step import Replied
from llm_explainer.metering.tape import Stage

MAX_QUOTES, MAX_QUOTE_WORDS = 8, 12
_NO_CALLS = "no classifier calls are left"
_CHOICE_WORDS = 3  # in a phrase that a constrained model can choose
_NAME = re.compile(r"[^\W\d_]+(?:[ '’/-][^\W\d_]+){0,5}")  # no figure, and too short for a statement of its own
_TEXT = {"type": "string"}
_HYPOTHESIS = strict_object(
    quotes={"type": "array", "items": _TEXT},
    concept=_TEXT,
    direction={"type": "string", "enum": ["supports", "opposes"]},
    criterion={"type": "integer"},
    rewrite=_TEXT,
)


class Hypothesise(Replied):
    """The LLM states hypotheses about quoted phrases, and is told how each fared."""

    kind: Literal["hypothesise"]
    rounds: int = Field(ge=1, le=100)
    min_hypotheses: int = Field(ge=1)
    max_hypotheses: int = Field(ge=1, le=100)
    variables = ("results", "round", "rounds", "min_hypotheses", "max_hypotheses")
    uses_findings = True
    tool_parameters = mask_tool.parameters("hypotheses", _HYPOTHESIS)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_hypotheses > self.max_hypotheses:
            raise ValueError("min_hypotheses is above max_hypotheses")
        return self

    def most_calls(self, units: int) -> int:
        """Each hypothesis has a removal and a rewrite, and is tested again at the end."""
        return self.rounds * self.max_hypotheses * (2 + CALLS_PER_CLAIM)

    def run(self, context: StepContext) -> None:
        phrases = {spelled(phrase): phrase for phrase in context.environment.span_index.phrases(_CHOICE_WORDS)}
        for number in range(1, self.rounds + 1):
            title = f"hypotheses, round {number} of {self.rounds}"
            context.conversation.carry_out(title, _Round(context, self, number, phrases).next_turn)


class _Stated(BaseModel):
    """A hypothesis as the LLM wrote it."""

    quotes: list[str] = Field(min_length=1, max_length=MAX_QUOTES)
    concept: str = ""
    direction: Direction
    criterion: StrictInt | None = 0
    rewrite: str | None = Field("", max_length=200)


class _Trial(Record):
    """How a hypothesis fared. `removed` is None if it was not run, and `error` then says why."""

    error: str | None = None
    units: UnitSet = ()
    holds: bool = False
    removed: Measurement | None = None
    rewritten: Measurement | None = None


class _Round:
    def __init__(
        self, context: StepContext, step: Hypothesise, number: int, phrases: dict[tuple[str, ...], str]
    ) -> None:
        self._context, self._step, self._number, self._phrases = context, step, number, phrases
        self._owed, self._room = step.min_hypotheses, step.max_hypotheses

    def next_turn(self, correcting: bool) -> Turn | None:
        context, step, variables = self._context, self._step, self._context.variables
        unquoted = [phrase for words, phrase in self._phrases.items() if words not in context.quoted]
        self._owed = least = min(self._owed, len(unquoted))  # a very short text runs out of phrases
        if least <= 0 or context.is_out_of_calls:
            return None
        numbers = {"round": self._number, "rounds": step.rounds, "min_hypotheses": least, "max_hypotheses": self._room}
        return Turn(
            context.correction(more_lists=least) if correcting else context.render(step.template, **numbers),
            Hypotheses(unquoted, variables["criteria_list"], least, self._room, variables["can_rewrite"]),
            step.cap(context.size),
            mask_tool.handlers("hypotheses", self._answer, '{"hypotheses": [{"quotes": ["..."], ...}]}'),
        )

    def _answer(self, entries: list[Any]) -> str:
        results = [self._result(entry) for entry in entries]
        return self._context.render_stage(self._context.scheme.definition.result_template, results=results)

    def _result(self, entry: Any) -> dict[str, Any]:
        if self._room <= 0:
            return self._refuse("too_many", "too many")
        try:
            stated = _Stated.model_validate(entry)
            stated.model_dump_json()  # half of a surrogate pair could be neither stored nor classified
        except (ValidationError, ValueError):
            return self._refuse("malformed_json", f"it needs 1 to {MAX_QUOTES} quotes and a direction")
        replacement = " ".join((stated.rewrite or "").split()) if self._context.variables["can_rewrite"] else ""
        trial = _try(self._context, stated, replacement)
        if trial.error == _NO_CALLS:
            self._context.is_out_of_calls = True
            return {"error": trial.error}
        if trial.removed is None:
            return self._refuse("invented_quote", trial.error)
        self._keep(stated, trial, replacement)
        rewrite = {"text": replacement, **dict(trial.rewritten)} if trial.rewritten else None
        return {"error": None, "quotes": stated.quotes, "holds": trial.holds, **dict(trial.removed), "rewrite": rewrite}

    def _refuse(self, fault: str, reason: str | None) -> dict[str, Any]:
        self._context.conversation.faults[fault] += 1
        return {"error": reason}

    def _keep(self, stated: _Stated, trial: _Trial, replacement: str) -> None:
        context, quote, name = self._context, stated.quotes[0], stated.concept.strip()
        concept = name if len(name) <= 60 and _NAME.fullmatch(name) and spelled(name) != spelled(quote) else None
        known = stated.criterion in range(1, len(context.variables["criteria_list"]) + 1)
        hypothesis = Hypothesis(trial.units, stated.direction, concept, stated.criterion if known else None)
        if hypothesis not in context.hypotheses:
            context.hypotheses.append(hypothesis)
        if trial.rewritten:
            context.rewrites[quote, replacement] = None
        context.quoted.add(spelled(quote))
        context.tried.add(trial.units)
        self._owed, self._room = self._owed - 1, self._room - 1


def _try(context: StepContext, stated: _Stated, replacement: str) -> _Trial:
    environment, span_index, quote = context.environment, context.environment.span_index, stated.quotes[0]

    def compute(probe: Probe) -> _Trial:
        # The releases that wrote format 1 refused a part of a word, and their conversations went on accordingly.
        find = partial(span_index.find, parts_too=not probe.closed)
        found = [find(each) if len(spelled(each)) <= MAX_QUOTE_WORDS else () for each in stated.quotes]
        if not all(found):
            return _Trial(error=f"quote {found.index(()) + 1} is not in the text, or has over {MAX_QUOTE_WORDS} words")
        units = tuple(sorted(set().union(*found)))
        is_new = replacement and spelled(replacement) != spelled(quote)
        calls = len(context.tried | {units}) + len({*context.rewrites, *[(quote, replacement)] * bool(is_new)})
        if not probe.closed and calls > (environment.budget.trials or calls):
            return _Trial(error=_NO_CALLS)
        (removed,) = environment.measure([units])
        rewritten = environment.measure_text(span_index.rewritten(quote, replacement)[0]) if is_new else None
        has_held = holds(probe, stated.direction, removed.effect)
        return _Trial(units=units, holds=has_held, removed=removed, rewritten=rewritten)

    stage = Stage(
        "hypothesis",
        {"findings": findings.VERSION},
        _Trial,
        compute,
        rebuild=compute,
        inputs=[stated.quotes, stated.direction, replacement],
        fits=lambda trial: all(0 <= unit < environment.probe.size for unit in trial.units),
    )
    return environment.tape.run(stage, environment.probe)


@dataclass(frozen=True)
class Hypotheses:
    """A constrained model quotes one real phrase in each, and can link it only to a criterion that names it."""

    phrases: Sequence[str]
    criteria: Sequence[str]
    least: int
    most: int
    rewrites: bool

    def pieces(self) -> Pieces:
        choices = {json.dumps(phrase, ensure_ascii=False)[1:]: phrase for phrase in self.phrases}
        for number in range(self.least):
            yield re.escape(("," if number else '{"hypotheses":[') + '{"quotes":["')
            phrase = choices.pop((yield "|".join(map(re.escape, choices))))
            criteria = "|".join(map(str, [0, *criteria_naming(phrase, self.criteria)]))
            yield (
                rf'\],"concept":"[a-z]{{3,14}}( [a-z]{{2,14}})?","direction":"(supports|opposes)",'
                rf'"criterion":({criteria}),"rewrite":"{"[a-z]{2,14}" if self.rewrites else ""}"\}}'
            )
        yield r"\]\}"

    def sample(self, effort: Effort) -> str:
        count = {"least": self.least, "typical": (self.least + self.most + 1) // 2, "most": self.most}[effort]
        quotes = {"least": 1, "typical": 2, "most": 4}[effort]
        spread = list(self.phrases[:: max(1, len(self.phrases) // (count * quotes))])
        entries = [
            {"quotes": spread[n::count][:quotes], "concept": "study design", "direction": "supports"}
            | {"criterion": 0, "rewrite": "something else"}
            for n in range(min(count, len(spread)))
        ]
        return json.dumps({"hypotheses": entries}, separators=(",", ":"), ensure_ascii=False)
