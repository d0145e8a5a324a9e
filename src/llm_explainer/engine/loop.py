"""The loop that runs a scheme's steps."""

from typing import Any

from llm_explainer.classifiers.passages import Mask
from llm_explainer.core.errors import LLMError
from llm_explainer.engine import hypotheses, mask_tool
from llm_explainer.engine.bench import Bench
from llm_explainer.engine.dialogue import Dialogue
from llm_explainer.engine.forms import NewLists, Prose, Singles
from llm_explainer.engine.partition_step import partition
from llm_explainer.engine.scheme import (
    Ask,
    Attribute,
    Hypothesise,
    Partition,
    ProbeEach,
    ProbeRounds,
    Say,
    Scheme,
    ShowEvidence,
)
from llm_explainer.engine.scoring_step import attribute
from llm_explainer.llm.chat import ChatModel, Message
from llm_explainer.methods.search.claims import split_criteria


def converse(scheme: Scheme, bench: Bench, model: ChatModel, criteria: str | None) -> Dialogue:
    definition = scheme.definition
    groups: list[Mask] = (
        bench.passages.groups if definition.whole_words else [(unit,) for unit in range(bench.probe.size)]
    )
    dialogue = Dialogue(scheme, model, bench, groups, _variables(bench, groups, criteria))
    if definition.probes:
        describe = hypotheses.definition if definition.has(Hypothesise) else mask_tool.definition
        dialogue.tool = describe(dialogue.render(definition.tool_template))
    for step in definition.steps:
        match step:
            case Say():
                dialogue.messages.append(Message(role=step.role, content=dialogue.render(step.template)))
            case Ask():
                dialogue.say(step.template)
                cap = step.cap(dialogue.size)
                dialogue.answers[step.name] = dialogue.ask(step.name.replace("_", " "), Prose(cap), cap).content
            case ProbeEach():
                _probe_each(dialogue, step)
            case ProbeRounds():
                for number in range(1, step.rounds + 1):
                    _probe_round(dialogue, step, number)
            case ShowEvidence():
                evidence = bench.evidence(step.method)
                scores = [float(f"{sum(evidence['scores'][unit] for unit in group):.3g}") for group in groups]
                dialogue.say(step.template, evidence=evidence | {"scores": scores})
            case Hypothesise():
                for number in range(1, step.rounds + 1):
                    hypotheses.hypothesise(dialogue, step, number)
            case Partition():
                partition(dialogue, step)
            case Attribute():
                attribute(dialogue, step)
    return dialogue


def _variables(bench: Bench, groups: list[Mask], criteria: str | None) -> dict[str, Any]:
    probe, example, info = bench.probe, bench.probe.example, bench.probe.example.classifier
    joined = len(groups) < probe.size
    return {
        "count": len(groups),
        "unit": "word" if joined else example.source.unit,
        "units": [bench.passages.spans(group)[0].text for group in groups] if joined else example.spellings,
        "texts": bench.passages.texts,
        "second_text_from": next((n for n, group in enumerate(groups) if example.units[group[0]].segment), None),
        "labels": info.labels,
        "multi_label": info.activation == "sigmoid",
        "target": info.labels[probe.target],
        "transformer": bool(example.windows),
        "mask_token": info.mask_token,
        "can_rewrite": info.removals[0] != "substitute",
        "criteria": criteria,
        "criteria_list": split_criteria(criteria),
        **bench.measure([()])[0],
    }


def _probe_each(dialogue: Dialogue, step: ProbeEach) -> None:
    def untried() -> list[int]:
        return [index for index in range(dialogue.size) if (index,) not in dialogue.tried]

    for attempt in range(dialogue.scheme.definition.max_corrections + 1):
        if not (missing := untried()):
            return
        if attempt:
            dialogue.correct(missing_masks=missing)
        else:
            dialogue.say(step.template)
        reply = dialogue.ask("masking each unit", Singles(missing), step.cap(dialogue.size), call_tool=True)
        if mask_tool.answer_calls(dialogue, reply, room=len(missing), singles=True) < len(missing):
            dialogue.faults["too_few_lists"] += 1
    _check_probed(dialogue)


def _probe_round(dialogue: Dialogue, step: ProbeRounds, number: int) -> None:
    # A text of a few units runs out of lists, and its rounds shrink and then stop.
    untried = 2**dialogue.size - 1 - len(dialogue.tried)
    least, most = min(step.min_lists, untried), min(step.max_lists, untried)
    stage = f"round {number} of {step.rounds}"
    for attempt in range(dialogue.scheme.definition.max_corrections + 1):
        if least <= 0:
            return
        if attempt:
            dialogue.correct(more_lists=least)
        else:
            dialogue.say(step.template, round=number, rounds=step.rounds, min_lists=least, max_lists=most)
        form = NewLists(dialogue.size, frozenset(dialogue.tried), least, most)
        reply = dialogue.ask(stage, form, step.cap(dialogue.size), call_tool=True)
        accepted = mask_tool.answer_calls(dialogue, reply, room=most, singles=False)
        least, most = least - accepted, most - accepted
        if least > 0:
            dialogue.faults["too_few_lists"] += 1
    _check_probed(dialogue)


def _check_probed(dialogue: Dialogue) -> None:
    if not dialogue.tried:
        raise LLMError(
            f"{dialogue.replies[-1].model} made no valid call to {mask_tool.NAME} after "
            f"{dialogue.corrections} corrections; check that the model and its server can call tools"
        )
