"""`llm-explainer report`, `export` and `ledger`, which read a run's folder"""

from pathlib import Path
from typing import Any

import llm_explainer
from llm_explainer.cli.flags import Parser, command


def _report_flags(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--document", dest="documents", action="append", metavar="ID", help="one that it must hold")


@command(_report_flags)
def report(folder: str, **options: Any) -> None:
    """write a run's report, as one HTML page with its tables and figures, from stored results"""
    from llm_explainer.auditing.result import is_audit

    if is_audit(Path(folder)):
        from llm_explainer.report.audit.page import write_audit_page

        return print(write_audit_page(llm_explainer.Audit.open(folder), Path(folder)))
    return print(llm_explainer.write_report(folder, **options))


def _export_flags(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--out", required=True, metavar="FILE", help="a name that ends in .csv, .jsonl or .parquet")
    parser.add_argument("--per", choices=["document", "unit", "request"], help="what a row is (default: document)")


@command(_export_flags)
def export(folder: str, out: str, **options: Any) -> None:
    """write a run's results, or its ledger, as a table"""
    llm_explainer.Run.open(folder).export(out, **options)


def _ledger_flags(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_json()


@command(_ledger_flags)
def ledger(folder: str, as_json: bool = False) -> None:
    """show what a run spent; export --per request lists each request"""
    from llm_explainer.cli.output import show_either
    from llm_explainer.metering.ledger import LEDGER_FILE
    from llm_explainer.report.runs import describe_spending

    # An audit's folder has the same ledger, and none of a run's other files.
    stored = llm_explainer.Run(Path(folder)) if Path(folder, LEDGER_FILE).is_file() else llm_explainer.Run.open(folder)
    show_either(as_json, stored.spending(), describe_spending(stored))
