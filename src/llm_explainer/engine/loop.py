"""The loop that runs a scheme's steps."""

from typing import Any

from llm_explainer.core.errors import LLMError
from llm_explainer.core.explanation import Attribution, Conversation
from llm_explainer.core.probe import Probe
from llm_explainer.engine import mask_tool
from llm_explainer.engine.dialogue import Dialogue, Measure
from llm_explainer.engine.forms import NewLists, Prose, Singles
from llm_explainer.engine.scheme import Ask, Attribute, ProbeEach, ProbeRounds, Say, Scheme
from llm_explainer.engine.scoring_step import attribute
from llm_explainer.llm.chat import ChatModel, Message


def converse(scheme: Scheme, probe: Probe, model: ChatModel, measure: Measure, criteria: str | None) -> Dialogue:
    variables = _variables(probe, criteria) | measure([()])[0]
    dialogue = Dialogue(scheme, model, measure, probe.size, variables, probe.progress)
    if scheme.definition.probes:
        dialogue.tool = mask_tool.definition(dialogue.render(scheme.definition.tool_template))
    for step in scheme.definition.steps:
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
            case Attribute():
                attribute(dialogue, step)
    return dialogue


def summarise(dialogue: Dialogue, llm: str) -> Attribution:
    replies = dialogue.replies
    usages = [reply.usage for reply in replies if reply.usage]
    return Attribution(
        scores=[dialogue.scores.get(index) for index in range(dialogue.size)],
        usd=sum(reply.usd for reply in replies),
        conversation=Conversation(
            llm=llm,
            answered_by=tuple(dict.fromkeys(reply.model for reply in replies)),
            scheme=dialogue.scheme.identity,
            scheme_digest=dialogue.scheme.digest,
            requests=len(replies),
            cached_requests=sum(reply.cached for reply in replies),
            input_tokens=sum(usage.input for usage in usages),
            output_tokens=sum(usage.output for usage in usages),
            uncached_usd=sum(reply.price for reply in replies),
            probes=len(dialogue.tried),
            corrections=dialogue.corrections,
            faults=dict(dialogue.faults),
            answers=dialogue.answers,
        ),
    )


def _variables(probe: Probe, criteria: str | None) -> dict[str, Any]:
    example, info = probe.example, probe.example.classifier
    return {
        "count": probe.size,
        "unit": example.source.unit,
        "units": example.spellings,
        "second_text_from": next((n for n, unit in enumerate(example.units) if unit.segment), None),
        "labels": info.labels,
        "multi_label": info.activation == "sigmoid",
        "target": info.labels[probe.target],
        "transformer": bool(example.windows),
        "mask_token": info.mask_token,
        "criteria": criteria,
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
