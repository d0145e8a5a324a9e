"""An audit as one page, with no script and nothing to fetch."""

from pathlib import Path

from markupsafe import Markup

from llm_explainer.auditing.result import PAGE_FILE, Audit, Mistake
from llm_explainer.auditing.rules.rule import Version
from llm_explainer.report.audit import wording
from llm_explainer.report.audit.changes import changes
from llm_explainer.report.study.page import write_page
from llm_explainer.report.wording import printable


def write_audit_page(audit: Audit, folder: Path) -> Path:
    here = Path(__file__).parent
    write_page(
        path := folder / PAGE_FILE,
        here / "page.html.j2",
        audit=audit,
        say=wording,
        plain=printable,
        whole=_whole,
        changes=changes,
        widest=max((abs(rule.effect) for rule in audit.rules), default=1),
        own_style=Markup((here / "page.css").read_text(encoding="utf-8")),
    )
    return path


def _whole(version: Version | Mistake) -> str:
    return printable(version.text if version.pair is None else f"{version.text}\n\nSecond text: {version.pair}")
