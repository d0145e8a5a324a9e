"""The rules file: TOML that an audit writes, and that users edit and add to."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import tomlkit

from llm_explainer.auditing.rules.naming import describe
from llm_explainer.auditing.rules.passage import NUMBER
from llm_explainer.auditing.rules.rule import TOLERANCE, Measured, NamedRule, Rule, WrittenRule
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import read_toml

FORMAT: Final = 1
MAX_RULES = 200
_LINE = 100
_HEAD = f"""\
# What the classifier relies on. Edit these rules and add your own, then measure them again:
#     llm-explainer check rules.toml FILE --model M
# Under a rule's name, must = "not matter" or must = "matter" makes that check a gate.
# An effect counts there from a log-odds of {TOLERANCE}, or from the rule's own tolerance.
format = {FORMAT}
"""


def rules_as_toml(rules: Sequence[Rule]) -> str:
    return "\n".join([_HEAD, *(_as_toml(rule) for rule in rules)])


def _as_toml(rule: Rule) -> str:
    fields: dict[str, Any] = {"name": rule.name, "named_by": rule.named_by, "label": rule.label}
    fields |= rule.condition.model_dump(mode="json", exclude_defaults=True)
    interval = [round(end, 3) for end in rule.interval]
    fields["measured"] = {"effect": round(rule.effect, 3), "interval": interval, "share": round(rule.share, 4)}
    return "[[rules]]\n" + "".join(f"{key} = {_value(value)}\n" for key, value in fields.items())


def _value(value: Any) -> str:
    """Tables are inline, so that a line added anywhere in a rule belongs to the rule."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        lines = [""]
        for item in map(_value, value):
            lines += [""] if len(lines[-1]) + len(item) > _LINE else []
            lines[-1] += f"{item}, "
        return (
            f"[{lines[0][:-2]}]" if len(lines) == 1 else "[\n" + "".join(f"    {line[:-1]}\n" for line in lines) + "]"
        )
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return tomlkit.string(value, literal=True).as_string()
    return str(tomlkit.item(value).as_string())


def as_written(rule: NamedRule) -> WrittenRule:
    if not isinstance(rule, NamedRule):
        raise InputError(f"a {type(rule).__name__} is no rule; give a rules file, or the rules of an audit")
    if isinstance(rule, WrittenRule):
        return rule
    measured = (
        Measured(effect=rule.effect, interval=rule.interval, share=rule.share) if isinstance(rule, Rule) else None
    )
    return WrittenRule(**{name: getattr(rule, name) for name in NamedRule.model_fields}, measured=measured)


def read_rules(path: Path) -> list[WrittenRule]:
    data = read_toml(path)
    if str(version := data.pop("format", FORMAT)) != str(FORMAT):
        raise InputError(f"{path} has rules format {version!r}; upgrade llm-explainer to read it")
    entries = data.pop("rules", [])
    if data:
        raise InputError(f"{path}: unknown key {min(data)!r}; each rule starts with a line [[rules]]")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: each rule starts with a line [[rules]]")
    if len(entries) > MAX_RULES:
        raise InputError(f"{path} has {len(entries):,} rules, above the limit of {MAX_RULES}")
    return [_read_rule(entry, f"{path}, rule {number}") for number, entry in enumerate(entries, 1)]


def _read_rule(entry: dict[str, Any], place: str) -> WrittenRule:
    if unknown := entry.keys() - {*WrittenRule.model_fields, "kind"}:
        raise InputError(f"{place}: unknown key {min(unknown)!r}; the keys are {', '.join(WrittenRule.model_fields)}")
    rule = WrittenRule.checked(_tidied(entry), place)
    wildcards = [word for cue in rule.cues for word in cue.words if re.fullmatch(r"\w{3,}\*|\*\w{3,}", word)]
    if wildcards and not rule.measured:
        raise InputError(f"{place}: {wildcards[0]!r} is no wildcard; list each word, or give a pattern")
    return rule if rule.name else rule.changed(name=describe(rule), named_by="code")


def _tidied(entry: dict[str, Any]) -> dict[str, Any]:
    """What people also type, and can mean one thing only."""
    tidied = dict(entry)
    if isinstance(must := entry.get("must"), str):
        tidied["must"] = " ".join(must.lower().replace("_", " ").replace("-", " ").split()).removeprefix("must ")
    if isinstance(entry.get("words"), str):
        tidied["words"] = [entry["words"]]
    if isinstance(words := tidied.get("words"), list):
        tidied["words"] = [
            re.sub(NUMBER, NUMBER, each, flags=re.I) if isinstance(each, str) else each for each in words
        ]
    tidied |= {key: entry[key].lower() for key in ("where", "form", "unit") if isinstance(entry.get(key), str)}
    if type(entry.get("label")) is int:
        tidied["label"] = str(entry["label"])
    if isinstance(entry.get("together_with"), dict):
        tidied["together_with"] = _tidied(entry["together_with"])
    return tidied
