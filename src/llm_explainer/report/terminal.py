"""Explanations of one text, for a terminal. Users' text goes into Text objects, which read no markup."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from llm_explainer.core.explanation import Explanation
from llm_explainer.report import wording
from llm_explainer.report.wording import printable


def to_terminal(explanations: Sequence[Explanation]) -> Group:
    by_target = [list(_parts(list(alike))) for _, alike in groupby(explanations, key=lambda each: each.target)]
    return Group(*[part for parts in by_target for part in (Text("\n"), *parts)][1:])


def as_plain_text(parts: Iterable[RenderableType]) -> str:
    """As a wide terminal without colours would show them."""
    console = Console(width=200, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(Group(*parts))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _parts(explanations: Sequence[Explanation]) -> Iterator[RenderableType]:
    target, *others = wording.headline(explanations[0])
    yield Text(printable(target), style="bold")
    yield from (Text(printable(line)) for line in others)
    if any(explanation.signed for explanation in explanations):
        yield Text.assemble(("supports", _on(wording.SUPPORTS)), " ", ("opposes", _on(wording.OPPOSES)), " the target")
    for explanation in explanations:
        yield Text()
        yield Rule(Text(printable(explanation.method), style="bold"), align="left", style="dim")
        if not explanation.signed:
            yield Text(wording.NO_SIGN, style="dim")
        yield _coloured(explanation)
        if explanation.findings:
            yield Padding(Text(printable("\n".join(explanation.findings.summary))), (1, 0, 1, 2), expand=False)
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style="dim", min_width=9)
        facts.add_column(overflow="fold")
        for name, value in wording.facts(explanation):
            facts.add_row(name, Text(printable(value)))
        yield facts
    tables = list(wording.faithfulness_tables(explanations))
    for title, header, rows in tables:
        yield from (Text(), Text(title, style="bold"), plain_table(header, rows))
    if tables:
        yield Text("\n" + wording.LEGEND, style="dim")


def plain_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _coloured(explanation: Explanation) -> Text:
    text = Text(overflow="fold")
    for stretch in wording.stretches(explanation):
        if stretch.unread:
            text.append(f"[unread: {printable(stretch.text)}]", style="dim")
        elif stretch.unit and stretch.unit.score is None:
            text.append(printable(stretch.text), style="underline")
        else:
            text.append(printable(stretch.text), style=_on(stretch.colour) if stretch.colour else None)
    return text


def _on(colour: tuple[int, int, int]) -> str:
    return "#000000 on #{:02x}{:02x}{:02x}".format(*colour)
