"""Small charts as SVG text. A report has about a hundred, which a plotting library would take a minute to draw."""

import math
import re
from collections.abc import Iterable, Sequence
from html import escape

from llm_explainer.report.wording import printable

WIDTH, HEIGHT = 340, 270
INK, FAINT = "#222", "#ddd"
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def text(x: float, y: float, content: str, anchor: str = "middle", more: str = "") -> str:
    shown = escape(_NOT_IN_XML.sub("?", printable(content)))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{shown}</text>'


def shortened(content: str, length: int) -> str:
    return content if len(content) <= length else f"{content[: length // 2 - 1]}…{content[-(length // 2) :]}"


class Axis:
    """Covers `values` with round ticks, between two places on the page."""

    def __init__(self, values: Iterable[float | None], start: float, end: float) -> None:
        known = [value for value in values if value is not None] or [0.0]
        low, high = min(known), max(known)
        if high - low < 1e-12:
            low, high = (0, 1) if abs(low) < 1e-12 else (low - abs(low) / 2, high + abs(high) / 2)
        rough = (high - low) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = power * next(size for size in (1, 2, 5, 10) if size * power >= rough * 0.999)
        self.ticks = [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return float(self.start + (self.end - self.start) * (value - low) / (high - low))


class Panel:
    def __init__(self, title: str, x_values: Iterable[float | None], x_label: str, left: float = 58) -> None:
        self.title, self.x = title, Axis(x_values, left, WIDTH - 18)
        self.top, self.bottom = 30, HEIGHT - 42
        self.parts = [text(WIDTH / 2, 16, shortened(title, 46), more='font-weight="bold"')]
        self.parts.append(text((left + WIDTH - 18) / 2, HEIGHT - 8, shortened(x_label, 44)))
        for tick in self.x.ticks:
            self.line([(self.x(tick), self.top), (self.x(tick), self.bottom)], FAINT if tick else "#888")
            self.parts.append(text(self.x(tick), self.bottom + 15, f"{tick:z.4g}"))

    def with_y(self, values: Iterable[float | None], label: str) -> Axis:
        y = Axis(values, self.bottom, self.top)
        for tick in y.ticks:
            self.line([(self.x.start, y(tick)), (self.x.end, y(tick))], FAINT if tick else "#888")
            self.parts.append(text(self.x.start - 5, y(tick) + 4, f"{tick:z.4g}", "end"))
        middle = (self.top + self.bottom) / 2
        self.parts.append(text(13, middle, shortened(label, 32), more=f'transform="rotate(-90 13 {middle})"'))
        return y

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: float = 1, dashes: str = "none") -> None:
        style = f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"'
        self.parts.append(f'<polyline points="{_points(points)}" {style}/>')

    def area(self, points: Sequence[tuple[float, float]], colour: str, opacity: float = 1) -> None:
        self.parts.append(f'<polygon points="{_points(points)}" fill="{colour}" fill-opacity="{opacity}"/>')


def _points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def image(parts: Iterable[str], title: str, width: float = WIDTH, height: float = HEIGHT) -> str:
    size = f'viewBox="0 0 {width} {height}" width="{width}" height="{height}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    label = escape(_NOT_IN_XML.sub("?", printable(title)))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style} role="img" aria-label="{label}">'
        f'<rect width="{width}" height="{height}" fill="#fff"/>{"".join(parts)}</svg>'
    )


def sheet(panels: Sequence[Panel], columns: int, title: str) -> str:
    """All the panels as one figure."""
    placed = [
        f'<g transform="translate({n % columns * WIDTH} {n // columns * HEIGHT})">{"".join(panel.parts)}</g>'
        for n, panel in enumerate(panels)
    ]
    return image(placed, title, min(columns, len(panels)) * WIDTH, math.ceil(len(panels) / columns) * HEIGHT)
