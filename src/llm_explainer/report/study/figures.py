"""The report's figures. No two series differ by colour alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.example import QUANTITIES
from llm_explainer.core.explanation import CURVE_POINTS
from llm_explainer.faithfulness.statistics import Interval, both_given
from llm_explainer.report.study import svg
from llm_explainer.report.study.gather import FLOOR, View
from llm_explainer.report.study.svg import Panel
from llm_explainer.report.study.tables import Table
from llm_explainer.report.study.verdict import costs

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito
_DASHES = ("none", "8 3", "2 2", "8 3 2 3", "14 4", "5 5")
_BARS = {"positive": "#56a0e9", "negative": "#f09632", "no sign": "#a0a0a0"}
_CELL = 3  # scatter points this close are drawn as one


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    panels: Sequence[Panel]
    columns: int
    note: str


def style(names: Sequence[str], method: str) -> tuple[str, str]:
    number = names.index(method)
    return ("#777777", "1 4") if method == FLOOR else (_COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)])


class Key(Panel):
    """The legend, as a panel with no axes."""

    def __init__(self, names: Sequence[str]) -> None:
        self.title, self.parts = "Key: " + ", ".join(names), []
        spacing = min(22, (svg.HEIGHT - 50) / len(names))
        for number, method in enumerate(names):
            y, (colour, dashes) = 40 + spacing * number, style(names, method)
            self.line([(40, y), (84, y)], colour, 2, dashes)
            self.parts.append(svg.text(92, y + 4, svg.shortened(method, 38), "start"))


def draw_series(
    panel: Panel, xs: Sequence[float], lines: dict[str, list[Interval]], names: Sequence[str], label: str
) -> None:
    """Means as lines, and their intervals as bands."""
    y = panel.with_y([end for line in lines.values() for point in line for end in point[:3]], label)
    for name, line in lines.items():
        colour, dashes = style(names, name)
        mean, low, high = (
            [(panel.x(x), y(value)) for x, point in zip(xs, line, strict=True) if (value := point[n]) is not None]
            for n in range(3)
        )
        panel.area(low + high[::-1], colour, 0.15)
        panel.line(mean, colour, 2, dashes)


def curves(view: View) -> Figure:
    sides = {
        "all": ("A. All units", "move in the stated direction"),
        "positive": ("B. Positive units", f"fall in {QUANTITIES[view.output]}"),
        "negative": ("C. Negative units", f"rise in {QUANTITIES[view.output]}"),
    }
    shares, panels = np.linspace(0, 100, CURVE_POINTS + 1).tolist(), []
    for side, (title, label) in sides.items():
        lines = {m: [Interval(0, 0, 0, 0), *line] for m in view.rows if (line := view.curve(m, side))[0].n}
        panel = Panel(title, shares, "% of these units removed, strongest first")
        draw_series(panel, shares, lines, view.rows, label)
        panels.append(panel)
    note = "Means with 95% bands. In A the positive and negative units count by their number, as in the AOPC."
    return Figure("curves", f"Perturbation curves, under {view.removals[0]}", [*panels, Key(view.rows)], 2, note)


def against_cost(view: View, removal: str) -> Figure:
    gaps = {method: gap for method in view.methods if (gap := view.mean(method, removal, "gap")).n}
    panels = []
    for number, label in enumerate(("classifier calls", "seconds", "dollars")):
        spent = {method: costs(view, method)[number] for method in gaps}
        panel = Panel(f"Against {label}", [0, *spent.values()], f"{label} per document")
        y = panel.with_y([0, *(end for gap in gaps.values() for end in gap[:3])], f"gap under {removal}")
        last_label = -np.inf
        for method, gap in sorted(gaps.items(), key=lambda item: -(item[1].mean or 0)):
            x, height, colour = panel.x(spent[method]), y(gap.mean or 0), style(view.rows, method)[0]
            panel.line([(x, y(end)) for end in (gap.low, gap.high) if end is not None], colour, 1.5)
            panel.parts.append(f'<circle cx="{x:.1f}" cy="{height:.1f}" r="4" fill="{colour}"/>')
            last_label, on_the_left = max(height + 4, last_label + 13), x > svg.WIDTH * 0.55
            label_x, anchor = (x - 8, "end") if on_the_left else (x + 8, "start")
            panel.parts.append(svg.text(label_x, last_label, svg.shortened(method, 24), anchor))
        panels.append(panel)
    return Figure(
        "cost", "Faithfulness against cost", panels, 3, "Up and to the left is better; bars are 95% intervals."
    )


def scatter(view: View) -> Figure:
    panels = [
        _scatter(a, b, *both) for a, b, first, second in view.pairs() if len((both := both_given(first, second))[0])
    ]
    return Figure("scatter", "Scores of the same units", panels, 3, "Darker points stand for more units.")


def _scatter(x_name: str, y_name: str, xs: Floats, ys: Floats) -> Panel:
    panel = Panel(f"{x_name} and {y_name}", [xs.min(), xs.max()], x_name)
    y = panel.with_y([ys.min(), ys.max()], y_name)
    columns, rows = (
        np.rint(np.interp(v, [a.ticks[0], a.ticks[-1]], [a.start, a.end]) / _CELL) for a, v in ((panel.x, xs), (y, ys))
    )
    cells, counts = np.unique((columns * 1000 + rows).astype(int), return_counts=True)
    for shade in np.unique(shades := np.minimum(np.log10(counts).astype(int), 3)):
        dots = "".join(f"M{cell // 1000 * _CELL} {cell % 1000 * _CELL}h0" for cell in cells[shades == shade].tolist())
        style = f'stroke="#00508a" stroke-width="3.5" stroke-linecap="round" opacity="{0.4 + 0.2 * shade:.1f}"'
        panel.parts.append(f'<path d="{dots}" {style}/>')
    return panel


def terms(table: Table) -> Figure:
    panels = []
    for (method, direction), group in groupby(table.rows, key=lambda row: (row[0], row[1])):
        bars = [(row[2], row[3]) for row in group]
        # The interval of a rare term can be far longer than any bar, so it may run off the axis.
        reach = 2 * max(abs(value.mean) for _, value in bars)
        ends = [0, *(np.clip(end, -reach, reach) for _, value in bars for end in value[:3] if end is not None)]
        panel = Panel(f"{method}: {direction}", ends, "mean score", left=135)
        for number, (term, value) in enumerate(bars):
            y, zero, tip = panel.top + 10 + 19.5 * number, panel.x(0), panel.x(value.mean)
            panel.area([(zero, y - 7), (tip, y - 7), (tip, y + 7), (zero, y + 7)], _BARS[direction])
            whisker = [np.clip(panel.x(end), panel.x.start, panel.x.end) for end in value[1:3] if end is not None]
            panel.line([(x, y) for x in whisker], svg.INK)
            panel.parts.append(svg.text(128, y + 4, f"{svg.shortened(term, 14)} ({value.n})", "end"))
        panels.append(panel)
    note = (
        "Means with 95% intervals, cut at the axis; occurrences in brackets. These are the extremes of many means, "
        "which chance alone also has, so they are no test. ## marks a piece from inside a word."
    )
    return Figure(table.name, table.title, panels, 2, note)
