"""A prompt's parts with their verdicts, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from llm_explainer.auditing.prompt.result import PartVerdict, PromptExplanation, PromptForecast, PromptPart
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.audit.wording import units
from llm_explainer.report.runs import plain_lines
from llm_explainer.report.terminal import plain_table
from llm_explainer.report.wording import counted, printable

_MEANINGS: dict[PartVerdict, str] = {
    "decides": "decisions change without it",
    "keeps the form": "without it, answers are no longer one of the labels",
    "moves": "answers move without it, but few or no decisions change",
    "backed up": "it matters only once the other idle parts are gone, so one of them does its work too",
    "no effect": "on these texts, it does no more than a line that says nothing",
}
_IN_TABLE, _IN_SENTENCE, _EXAMPLES = 60, 200, 5


def describe_prompt(result: PromptExplanation) -> Iterator[RenderableType]:
    decided = ", ".join(f"{count:,} “{label}”" for label, count in result.decisions.items())
    wrong = "" if result.errors is None else f" It is wrong on {result.errors:,} of {result.labelled:,} with a label."
    yield Text(printable(f"{result.classifier} on {counted(result.texts, 'text')}: {decided}.{wrong}"), style="bold")
    yield plain_lines(["", *_findings(result), ""])
    header = ["part", "verdict", "changes", "turns", "effect", *([] if result.errors is None else ["errors\nwithout"])]
    table = plain_table(header, [_row(result, part)[: len(header)] for part in result.parts])
    for column in table.columns[1:]:
        column.no_wrap = True
    yield table
    verdicts = {part.verdict for part in result.parts}
    legend = [f"{verdict}: {meaning}." for verdict, meaning in _MEANINGS.items() if verdict in verdicts]
    legend += ["A rating's decision is the nearest point of its scale."] if result.output == "value" else []
    legend.append(
        "“changes” counts the decisions that change without the part, and “turns” those that move further than "
        "under a line that says nothing. "
        f"“effect” is its mean push, in {units(result.output)}; such a line moves an answer "
        f"by {result.control_size:.2g}."
    )
    yield Text("\n" + "\n".join(legend), style="dim")
    yield plain_lines([*result.notes, f"It took {counted(result.classifier_calls, 'call')}, {dollars(result.usd)}."])


def describe_prompt_forecast(forecast: PromptForecast) -> Iterator[RenderableType]:
    work = f"{counted(forecast.parts, 'part')} on {counted(forecast.texts, 'text')}"
    calls = f"about {forecast.expected_calls:,} calls, and at most {forecast.most_calls:,}"
    cost = f"That is about {dollars(forecast.expected_usd)}, less what is cached. Nothing was spent."
    yield plain_lines([f"{work} would take {calls}.", *forecast.notes, cost])


def _findings(result: PromptExplanation) -> Iterator[str]:
    deciding = [part for part in result.parts if part.verdict == "decides"]
    # A paragraph says nothing new if one of its own lines decides.
    narrowest = [part for part in deciding if not any(_is_within(other, part) for other in deciding)]
    for part in sorted(narrowest, key=lambda part: -part.turned)[:_EXAMPLES]:
        turn = (
            "The decision turns"
            if result.texts == 1
            else f"{counted(part.turned, 'decision')} turn{'s' * (part.turned == 1)}"
        )
        yield f"{turn} on “{_short(part.text, _IN_SENTENCE)}”"
        if example := part.example:
            text = "" if result.texts == 1 else f"“{_short(example.text, _IN_SENTENCE)}” "
            yield f"  {text or 'It '}is {example.decision} with it, and {example.without} without."
    if not deciding:
        yield "No decision turns on any single part."
    if result.control_changed:
        yield (
            f"The prompt is fragile: adding a line that says nothing changes up to "
            f"{counted(result.control_changed, 'decision')}, and so can leaving out one that has no effect of its own."
        )
    if (turned := result.turned_by_idle) is not None:
        idle = sum(part.verdict == "no effect" and part.kind != "block" for part in result.parts)
        which = "the part" if idle == 1 else f"the {idle} parts"
        yield f"Leaving out {which} with no effect changes {counted(turned, 'decision') if turned else 'no decision'}."


def _is_within(line: PromptPart, block: PromptPart) -> bool:
    is_inside = line.role == block.role and block.lines[0] <= line.lines[0] <= block.lines[1]
    return is_inside and block.kind == "block" and line is not block


def _row(result: PromptExplanation, part: PromptPart) -> list[str]:
    first, last = part.lines
    place = f"{part.role} {first}" + (f"-{last}" if last > first else "")
    name = f"{place}, together" if part.kind == "block" else f"{place}: {_short(part.text, _IN_TABLE)}"
    effect = f"{part.effect:+z.2f}" + (
        "" if result.output == "value" or abs(part.effect) < 0.005 else f" {part.towards[:16]}"
    )
    return [name, part.verdict, f"{part.changed:,}", f"{part.turned:,}", effect, f"{part.errors or 0:,}"]


def _short(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
