"""Tables and figures as a self-contained page, and as CSV and SVG files."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, Environment, StrictUndefined
from markupsafe import Markup

from llm_explainer.core.errors import StorageError
from llm_explainer.core.records import replacing
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.report import wording
from llm_explainer.report.study import svg
from llm_explainer.report.study.figures import Figure
from llm_explainer.report.study.tables import Table
from llm_explainer.runs.export import write_csv


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def write_parts(folder: Path, parts: Iterable[tuple[str, Table | Figure]], ours: str) -> None:
    """Each part comes with the prefix of its file's name.

    `ours` matches every name that this report could give a file. Such a file is removed unless it is written now.
    """
    written = set()
    for prefix, part in parts:
        if isinstance(part, Table):
            written.add(name := f"{prefix}{part.name}.csv")
            with replacing(folder / name) as unfinished:
                write_csv(unfinished, *part.flat())
        elif part.panels:
            written.add(name := f"{prefix}{part.name}.svg")
            with replacing(folder / name) as unfinished:
                unfinished.write_text(svg.sheet(part.panels, part.columns, part.title), encoding="utf-8")
    for stale in [file for file in folder.iterdir() if re.fullmatch(ours, file.name) and file.name not in written]:
        try:
            stale.unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"cannot remove {stale}, which is out of date: {error.strerror}") from None


def write_page(path: Path, template: Path, **variables: Any) -> None:
    loader = DictLoader({"parts": asset("parts.html.j2")})
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": _cell, "picture": lambda panel: Markup(svg.image(panel.parts, panel.title))}
    environment.tests["table"] = lambda part: isinstance(part, Table)
    page = environment.from_string(template.read_text(encoding="utf-8")).render(
        variables, style=Markup(asset("page.css"))
    )
    with replacing(path) as unfinished:
        unfinished.write_text(page, encoding="utf-8")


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
