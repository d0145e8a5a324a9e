"""Writing the report: one HTML page, and beside it each table as CSV and each figure as SVG."""

import base64
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from llm_explainer.core.records import replacing
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.report import wording
from llm_explainer.report.study import browser, figures, svg, tables, verdict
from llm_explainer.report.study.figures import Figure
from llm_explainer.report.study.gather import Study, View
from llm_explainer.report.study.tables import Table
from llm_explainer.runs.export import write_csv
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.stored import Run

PAGE, FILES = "report.html", "report"


@dataclass
class Section:
    """One view's part of the page. Its files' names start with `prefix`."""

    title: str
    prefix: str
    answer: list[str]
    correct_only: bool
    folded: bool
    shown: list[Table | Figure] = field(default_factory=list)
    terms: list[tuple[Figure, bool]] = field(default_factory=list)  # and whether it starts open
    data: list[Table] = field(default_factory=list)  # what stands behind the figures


def write_report(folder: str | os.PathLike[str] | Run, *, documents: Sequence[str] = ()) -> Path:
    """Write the report of a run into its folder, from stored results alone, and return the page's path.

    The page's browser holds a limited number of documents; `documents` names some that it must hold.
    """
    path = folder.path if isinstance(folder, Run) else Path(folder)
    with RunFolder.reading(path) as stored, stored.database.snapshot():
        study = Study(stored)
        entries = browser.entries(stored, study, documents)
    collapse = verdict.collapse(study)
    sections = [_section(study, study.views[key], bool(collapse)) for key in sorted(study.views)]
    failures = tables.failures(study)
    _write_files(path / FILES, sections, failures)
    with replacing(path / PAGE) as unfinished:
        page = _render(study=study, sections=sections, collapse=collapse, failures=failures, entries=entries)
        unfinished.write_text(page, encoding="utf-8")
    return path / PAGE


def _section(study: Study, view: View, collapsed: bool) -> Section:
    targets = sorted({target for target, _ in study.views})
    title, prefix = ("Correctly classified documents only", "correct-") if view.correct_only else ("All documents", "")
    if len(targets) > 1:
        title += f", predicted “{view.target}”"
        prefix = f"{targets.index(view.target)}-{re.sub(r'[^A-Za-z0-9]+', '-', view.target)[:30]}-{prefix}"
    ranked_by = "deletion" if collapsed or not view.removals else view.removals[0]
    section = Section(
        title, prefix, verdict.answer(view, ranked_by), view.correct_only, folded=view.correct_only or len(targets) > 1
    )
    section.shown += [tables.sample(view, study.facts["settings"]["unit"]), tables.completeness(view)]
    if view.removals:
        section.shown += [tables.faithfulness(view, removal) for removal in view.removals]
        section.shown += [figures.curves(view), tables.paired(view), figures.against_cost(view, ranked_by)]
        section.shown += [tables.normalised(view), tables.inversion(view)]
        section.data.append(tables.curve_points(view))
    if len(view.methods) > 1:
        section.shown += [tables.correlations(view), figures.scatter(view)]
    if view.definitions.counts:
        section.shown.append(tables.definitions(view))
    for kind, least, table in tables.strongest_terms(view):
        section.terms.append((figures.terms(table), (kind, least) == ("word", 10)))
        section.data.append(table)
    return section


def _write_files(folder: Path, sections: Sequence[Section], failures: Table) -> None:
    parts = [(s.prefix, p) for s in sections for p in (*s.shown, *s.data, *(figure for figure, _ in s.terms))]
    for prefix, part in [*parts, ("", failures)]:
        if isinstance(part, Table):
            with replacing(folder / f"{prefix}{part.name}.csv") as unfinished:
                write_csv(unfinished, *part.flat())
        elif part.panels:
            with replacing(folder / f"{prefix}{part.name}.svg") as unfinished:
                unfinished.write_text(svg.sheet(part.panels, part.columns, part.title), encoding="utf-8")


def _render(**variables: Any) -> str:
    template, style, script = (
        Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("page.html.j2", "page.css", "page.js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": _cell, "picture": lambda panel: Markup(svg.image(panel.parts, panel.title))}
    environment.tests["table"] = lambda part: isinstance(part, Table)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.from_string(template).render(
        variables, style=Markup(style), script=Markup(script), script_hash=script_hash
    )


def _cell(value: Any, column: str) -> Any:
    if isinstance(value, Interval):
        mean, bracket, ends = wording.with_interval(value).partition(" (")
        return Markup("{} <small>{}</small>").format(mean, bracket.strip() + ends)
    if isinstance(value, float) and column.endswith(" p") and value < 0.001:
        return "<0.001"
    if isinstance(value, float) and column in ("flip", "calls"):
        return f"{value:,.1f}"
    if value is None or isinstance(value, float):
        return wording.figure(value)
    return f"{value:,}" if isinstance(value, int) else value
