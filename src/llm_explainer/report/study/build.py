"""Writing the report: one HTML page, and beside it each table as CSV and each figure as SVG."""

import base64
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from llm_explainer.report.study import browser, figures, tables, verdict
from llm_explainer.report.study.figures import Figure
from llm_explainer.report.study.gather import Study, View
from llm_explainer.report.study.page import asset, write_page, write_parts
from llm_explainer.report.study.tables import Table
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.stored import Run

PAGE, FILES = "report.html", "report"
_TERMS = [f"{kind}s-{least}" for kind in ("token", "word") for least in tables.OCCURRENCES]
_TABLES = ["sample", "methods", "phrases", "faithfulness-masking", "faithfulness-deletion", "paired-differences"]
_TABLES += ["normalised-aopc", "sign-inversion", "curves", "correlations", "definitions", *_TERMS]
_FIGURES = ["curves", "cost", "scatter", *_TERMS]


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
    collapsed = bool(verdict.collapse(study))
    sections = [_section(study, study.views[key], collapsed) for key in sorted(study.views)]
    failures = tables.failures(study)
    parts = [(s.prefix, p) for s in sections for p in (*s.shown, *s.data, *(figure for figure, _ in s.terms))]
    write_parts(path / FILES, [*parts, ("", failures)], _possible_files(study))
    script = asset("page.js")
    write_page(
        path / PAGE,
        Path(__file__).with_name("page.html.j2"),
        **{"study": study, "sections": sections, "failures": failures, "entries": entries},
        findings=verdict.cautions(study),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return path / PAGE


def _slug(target: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", target)[:30]


def _possible_files(study: Study) -> str:
    """A pattern for the names that any report of this run could have given a section's files."""
    targets, table, figure = ("|".join(names) for names in (map(_slug, study.labels), _TABLES, _FIGURES))
    return rf"(\d+-({targets})-)?(correct-)?(({table})\.csv|({figure})\.svg)"


def _section(study: Study, view: View, collapsed: bool) -> Section:
    targets = sorted({target for target, _ in study.views})
    title, prefix = ("Correctly classified documents only", "correct-") if view.correct_only else ("All documents", "")
    if len(targets) > 1:
        title += f", predicted “{view.target}”"
        prefix = f"{targets.index(view.target)}-{_slug(view.target)}-{prefix}"
    ranked_by = "deletion" if view.is_judged or collapsed or not view.removals else view.removals[0]
    section = Section(
        title,
        prefix,
        verdict.answer(study, view, ranked_by),
        view.correct_only,
        folded=view.correct_only or len(targets) > 1,
    )
    section.shown += [tables.sample(view, study.facts.unit), tables.completeness(view)]
    if view.phrases.numbers:
        section.shown.append(tables.phrases(view))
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
