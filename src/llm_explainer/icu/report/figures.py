"""Calibration, fidelity curves, and the paper's figure 3."""

from typing import TYPE_CHECKING

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.explanation import Explanation
from llm_explainer.icu.data.cohort import HOURS
from llm_explainer.icu.fidelity import COUNTS, SIDES
from llm_explainer.icu.report.tables import TOP, at, ranked
from llm_explainer.icu.results import Results
from llm_explainer.report.study import svg
from llm_explainer.report.study.figures import Figure, Key, draw_series, style
from llm_explainer.report.study.svg import Panel

if TYPE_CHECKING:
    from llm_explainer.icu.models.risk import RiskModel

_COHORT, _STAY, _IMPORTANT = "#b9cfe3", "#222222", "#d55e00"
_BINS = 10
_BOX = [5, 25, 50, 75, 95]


def calibration(results: Results) -> Figure:
    points = {}
    for name in results.folds:
        died, risks = results.pooled(name)
        points[name] = [(risks[part].mean(), died[part].mean()) for part in np.array_split(np.argsort(risks), _BINS)]
    reach = [0, float(np.max(list(points.values())))]
    panel = Panel("Risk against outcome", reach, "mean predicted risk")
    y = panel.with_y(reach, "share who died")
    panel.line([(panel.x(value), y(value)) for value in reach], "#888")
    for name, line in points.items():
        colour, dashes = style(list(points), name)
        panel.line([(panel.x(risk), y(share)) for risk, share in line], colour, 2, dashes)
    return Figure(
        "calibration", "Calibration", [panel, Key(list(points))], 2, "By tenths of the risk. The diagonal is perfect."
    )


def fidelity_curves(results: Results, model: str) -> Figure:
    explainers, panels = results.folds[model][0].explainers, []
    names = [explainer.name for explainer in explainers]
    for side in SIDES:
        for metric, label in (("auroc", "AUROC"), ("auprc", "AUPRC"), ("probability", "probability")):
            panel = Panel(f"Fidelity{side}, {label}", [0, *COUNTS], "attributes replaced")
            lines = {e.name: [getattr(at(e, side, count), metric) for count in COUNTS] for e in explainers}
            draw_series(panel, COUNTS, lines, names, f"change in {label}")
            panels.append(panel)
    return Figure(
        f"fidelity-{model}", f"Fidelity over k: {model}", [*panels, Key(names)], 3, "Bands are 95% intervals."
    )


def stay(model: "RiskModel", values: Floats, explanation: Explanation) -> Figure:
    attributes, spread = model.about.attributes, model.preparation.arrays["spread"]
    top = np.argsort(-ranked(explanation), kind="stable")[:TOP].tolist()
    panels, drawn = [], set()
    for rank, place in enumerate(top, 1):
        attribute = attributes[place]
        unit = "" if attribute.part == "count" else model.variables[attribute.variable].unit
        if attribute.hour is None:
            panels.append(_feature(f"{rank}. {attribute}", unit, spread[:, place], values[place]))
        elif attribute.variable not in drawn:
            drawn.add(attribute.variable)
            first = place - attribute.hour + 1
            hours, marked = slice(first, first + HOURS), {n - first for n in top if 0 <= n - first < HOURS}
            panels.append(
                _vital(f"{rank}. {attribute.variable.replace('_', ' ')}", unit, spread[:, hours], values[hours], marked)
            )
    note = (
        "Blue is the training cohort: a feature's distribution, or each hour's quartiles with whiskers from 5% to 95%. "
        "The line is this stay, and orange diamonds mark the important hours; a hollow one had no measurement."
    )
    return Figure(
        "figure-3", f"This stay among the others, by {explanation.method} (the paper's figure 3)", panels, 3, note
    )


def _feature(title: str, unit: str, percentiles: Floats, value: float) -> Panel:
    middle, known = percentiles[1:-1], not np.isnan(value)
    counts, edges = np.histogram(middle, _BINS + 2)
    panel = Panel(title, [edges[0], edges[-1], value if known else None], unit or "value")
    y = panel.with_y([0, 1.15 * counts.max()], "% of the cohort")
    for count, left, right in zip(counts, map(panel.x, edges), map(panel.x, edges[1:]), strict=False):
        panel.area([(left, y(0)), (left, y(count)), (right - 1, y(count)), (right - 1, y(0))], _COHORT)
    x = panel.x(value) if known else panel.x.start
    if known:
        panel.line([(x, panel.top), (x, panel.bottom)], _IMPORTANT, 3)
    label, on_the_left = f"this stay: {value:.5g}" if known else "not measured; imputed", x > svg.WIDTH * 0.6
    panel.parts.append(
        svg.text(x + (-6 if on_the_left else 6), panel.top + 14, label, "end" if on_the_left else "start")
    )
    return panel


def _vital(title: str, unit: str, percentiles: Floats, values: Floats, marked: set[int]) -> Panel:
    boxes, shown = percentiles[_BOX], np.append(percentiles[_BOX], values)
    panel = Panel(title, [0, HOURS + 1], "hour")
    y = panel.with_y(shown[~np.isnan(shown)].tolist(), unit or "value")
    for hour, box in enumerate(boxes.T, 1):
        if not np.isnan(box).any():
            x, (low, first, middle, third, high) = panel.x(hour), map(y, box)
            panel.line([(x, low), (x, high)], "#7f9db9")
            panel.area([(x - 3.5, first), (x - 3.5, third), (x + 3.5, third), (x + 3.5, first)], _COHORT)
            panel.line([(x - 3.5, middle), (x + 3.5, middle)], "#4a6f94")
    measured = np.flatnonzero(~np.isnan(values)).tolist()
    panel.line([(panel.x(hour + 1), y(values[hour])) for hour in measured], _STAY, 1.5)
    panel.parts += [
        f'<circle cx="{panel.x(hour + 1):.1f}" cy="{y(values[hour]):.1f}" r="2" fill="{_STAY}"/>' for hour in measured
    ]
    for hour in sorted(marked):
        x, height = panel.x(hour + 1), y(values[hour]) if hour in measured else panel.bottom - 7
        diamond = [(x - 6, height), (x, height - 6), (x + 6, height), (x, height + 6), (x - 6, height)]
        panel.area(diamond, _IMPORTANT, float(hour in measured))
        panel.line(diamond, _IMPORTANT)
    return panel
