"""The step in which the LLM states hypotheses about quoted phrases, and `mask_and_predict` tests them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, StrictInt, ValidationError

from llm_explainer.classifiers.passages import spelled
from llm_explainer.core.findings import Direction
from llm_explainer.engine import mask_tool
from llm_explainer.engine.dialogue import Dialogue
from llm_explainer.engine.forms import strict_object
from llm_explainer.engine.scheme import Hypothesise
from llm_explainer.llm.chat import Effort, Pieces, Tool, ToolCall
from llm_explainer.methods.search.claims import Hypothesis, criteria_naming, holds

MAX_QUOTES, MAX_QUOTE_WORDS = 8, 12
_CHOICE_WORDS = 3  # in a phrase that a constrained model can choose
_NAME = re.compile(r"[^\W\d_]+(?:[ '’/-][^\W\d_]+){0,5}")  # no figure, and too short for a statement of its own
_TEXT = {"type": "string"}


class _Stated(BaseModel):
    quotes: list[str] = Field(min_length=1, max_length=MAX_QUOTES)
    concept: str = ""
    direction: Direction
    criterion: StrictInt | None = 0
    rewrite: str | None = Field("", max_length=200)


def definition(description: str) -> Tool:
    hypothesis = strict_object(
        quotes={"type": "array", "items": _TEXT},
        concept=_TEXT,
        direction={"type": "string", "enum": ["supports", "opposes"]},
        criterion={"type": "integer"},
        rewrite=_TEXT,
    )
    parameters = strict_object(hypotheses={"type": "array", "items": hypothesis})
    return Tool(name=mask_tool.NAME, description=description, parameters=parameters)


def hypothesise(dialogue: Dialogue, step: Hypothesise, number: int) -> None:
    passages, least, most = dialogue.bench.passages, step.min_hypotheses, step.max_hypotheses
    for attempt in range(dialogue.scheme.definition.max_corrections + 1):
        choices = {spelled(phrase): phrase for phrase in passages.phrases(_CHOICE_WORDS)}
        fresh = [phrase for words, phrase in choices.items() if words not in dialogue.quoted]
        if (least := min(least, len(fresh))) <= 0:
            return
        if attempt:
            dialogue.correct(more_lists=least)
        else:
            dialogue.say(step.template, round=number, rounds=step.rounds, min_hypotheses=least, max_hypotheses=most)
        form = Hypotheses(fresh, dialogue.variables["criteria_list"], least, most, dialogue.variables["can_rewrite"])
        stage = f"hypotheses, round {number} of {step.rounds}"
        reply = dialogue.ask(stage, form, step.cap(dialogue.size), call_tool=True)
        dialogue.faults.update([] if reply.tool_calls else ["no_tool_call"])
        for call in reply.tool_calls:
            accepted = _answer(dialogue, call, room=most)
            least, most = least - accepted, most - accepted


def _answer(dialogue: Dialogue, call: ToolCall, room: int) -> int:
    entries = mask_tool.listed(dialogue, call, "hypotheses", '{"hypotheses": [{"quotes": ["..."], ...}]}')
    if entries is None:
        return 0
    results: list[dict[str, Any]] = []
    accepted = 0
    for entry in entries:
        results.append(_try(dialogue, entry) if accepted < room else _refuse(dialogue, "too_many", "too many"))
        accepted += results[-1]["error"] is None
    dialogue.answer_call(call.id, dialogue.render(dialogue.scheme.definition.result_template, results=results))
    return accepted


def _refuse(dialogue: Dialogue, fault: str, reason: str) -> dict[str, Any]:
    dialogue.faults[fault] += 1
    return {"error": reason}


def _try(dialogue: Dialogue, entry: Any) -> dict[str, Any]:
    bench, passages = dialogue.bench, dialogue.bench.passages
    try:
        stated = _Stated.model_validate(entry)
        stated.model_dump_json()  # half of a surrogate pair could be neither stored nor classified
    except (ValidationError, ValueError):
        return _refuse(dialogue, "malformed_json", f"it needs 1 to {MAX_QUOTES} quotes and a direction")
    found = [passages.find(quote) if len(spelled(quote)) <= MAX_QUOTE_WORDS else () for quote in stated.quotes]
    if not all(found):
        reason = f"quote {found.index(()) + 1} is not in the text, or has over {MAX_QUOTE_WORDS} words"
        return _refuse(dialogue, "invented_quote", reason)
    units = tuple(sorted(set().union(*found)))
    known = stated.criterion in range(1, len(dialogue.variables["criteria_list"]) + 1)
    name = stated.concept.strip()
    concept = name if len(name) <= 60 and _NAME.fullmatch(name) and spelled(name) != spelled(stated.quotes[0]) else None
    hypothesis = Hypothesis(units, stated.direction, concept, stated.criterion if known else None)
    if hypothesis not in dialogue.hypotheses:
        dialogue.hypotheses.append(hypothesis)
    dialogue.quoted.add(spelled(stated.quotes[0]))
    dialogue.tried[units] = outcome = bench.measure([units])[0]
    result = {"error": None, "quotes": stated.quotes, "holds": holds(stated.direction, outcome["effect"]), **outcome}
    replacement = " ".join((stated.rewrite or "").split())
    if not (replacement and dialogue.variables["can_rewrite"]) or spelled(replacement) == spelled(stated.quotes[0]):
        return result | {"rewrite": None}
    dialogue.rewrites[stated.quotes[0], replacement] = None
    return result | {
        "rewrite": {"text": replacement, **bench.rewrite(passages.rewritten(stated.quotes[0], replacement)[0])}
    }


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
