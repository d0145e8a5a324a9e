"""The tools that an LLM is offered in an audit, and reading their arguments."""

from typing import Any, Literal

from pydantic import Field

from llm_explainer.auditing.rules.conditions import Phrase
from llm_explainer.auditing.rules.rule import NamedRule
from llm_explainer.core.chat import Tool, strict_object
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record

LIMITS = {"insertions": 150, "rules_to_try": 8, "rules": 20, "words": 250}


def _list_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _optional(kind: str) -> dict[str, Any]:
    return {"type": [kind, "null"]}


_TEXT = {"type": "string"}
_CUE = {
    "words": _list_of(_TEXT),
    **{name: _optional("string") for name in ("pattern", "form", "where")},
    **{name: _optional("integer") for name in ("longer_than", "shorter_than", "at_least")},
    "unit": {"enum": ["words", "characters", "sentences", None], **_optional("string")},
    "absent": _optional("boolean"),
}
_RULES = _list_of(strict_object(name=_TEXT, **_CUE, together_with={"anyOf": [strict_object(**_CUE), {"type": "null"}]}))
_SENTENCES = {kind: _list_of(_TEXT) for kind in ("meets", "denies", "mentions")}

CONTRAST = Tool(
    name="contrast",
    description="Put each word, phrase or sentence of each group into short texts, and measure it against controls.",
    parameters=strict_object(
        groups=_list_of(strict_object(name=_TEXT, insertions=_list_of(_TEXT))),
        where={"type": "string", "enum": ["anywhere", "start", "end"]},
    ),
)
TRY_RULES = Tool(
    name="try_rules",
    description="Measure rules by switching each on and off in real documents, after pruning its idle words.",
    parameters=strict_object(rules=_RULES),
)
SUBMIT = Tool(
    name="submit",
    description="Hand in the rules to be tested on unseen documents, and the sentences for each criterion.",
    parameters=strict_object(rules=_RULES, criteria=_list_of(strict_object(number={"type": "integer"}, **_SENTENCES))),
)
TOOLS = (CONTRAST, TRY_RULES, SUBMIT)


class Group(Record):
    name: str = Field(max_length=200)
    insertions: tuple[Phrase, ...] = Field(min_length=1)


class Contrast(Record):
    groups: tuple[Group, ...] = Field(min_length=1)
    where: Literal["anywhere", "start", "end"] = "anywhere"


def read_contrast(arguments: dict[str, Any]) -> Contrast:
    contrast = Contrast.checked(_given(arguments), "contrast")
    insertions = [each for group in contrast.groups for each in group.insertions]
    if len(insertions) > LIMITS["insertions"]:
        raise InputError(f"contrast: {len(insertions)} insertions are more than the {LIMITS['insertions']} allowed")
    if not all(each.strip() for each in insertions):
        raise InputError("contrast: an insertion is blank")
    return contrast


def read_proposed(arguments: dict[str, Any], most: int) -> tuple[list[NamedRule], list[str]]:
    """The valid rules, and what is wrong with the others."""
    if not isinstance(entries := arguments.get("rules"), list):
        return [], ["rules must be a list"]
    rules, problems = [], [f"only the first {most} rules were taken"] if len(entries) > most else []
    for number, entry in enumerate(entries[:most], 1):
        try:
            rule = NamedRule.checked(_given(entry), f"rule {number}").changed(named_by="llm", label=None)
            if any(len(cue.words) > LIMITS["words"] for cue in rule.cues):
                raise InputError(f"rule {number}: it has more than {LIMITS['words']} words")
            rules.append(rule.changed(name=" ".join(rule.name.split())))
        except InputError as error:
            problems.append(str(error))
    return rules, problems


def _given(entry: Any, depth: int = 2) -> Any:
    """A strict schema makes the LLM write null, or something empty, for each field that it does not use."""
    if not isinstance(entry, dict) or not depth:
        return entry
    values = {key: _given(value, depth - 1) for key, value in entry.items()}
    return {key: value for key, value in values.items() if value}
