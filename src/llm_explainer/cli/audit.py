"""`llm-explainer audit` and `check`"""

import sys
from pathlib import Path
from typing import Any

from llm_explainer.cli.batch import FILES, REGRESSION, SOME_FAILED
from llm_explainer.cli.flags import Parser, command
from llm_explainer.core.errors import InputError


def _audit_flags(parser: Parser) -> None:
    from llm_explainer.api.options import AUDIT_OPTIONS

    parser.add_argument("source", metavar="FILE", help=FILES)
    parser.add_argument("--out", metavar="DIR", help="the folder for the page, the rules and all that was asked")
    parser.add_argument("--dry-run", action="store_true", help="show the most calls and the cost; spend nothing")
    parser.add_json()
    parser.add_model()
    parser.add_options(AUDIT_OPTIONS)


@command(_audit_flags)
def audit(source: str, out: str | None = None, dry_run: bool = False, as_json: bool = False, **options: Any) -> int:
    """find what a classifier relies on across a file, and where it errs; the same command resumes"""
    from llm_explainer.api import auditing
    from llm_explainer.auditing.result import PAGE_FILE
    from llm_explainer.cli import output
    from llm_explainer.report.audit.terminal import describe_audit, describe_audit_forecast
    from llm_explainer.report.runs import plain_lines

    if dry_run:
        forecast = auditing.dry_run_audit(source, **options)
        output.show_either(as_json, forecast, describe_audit_forecast(forecast))
        return 0
    if out is None:
        raise InputError("an audit needs --out, the folder for its results")
    with output.working() as progress:
        result = auditing.audit(source, out, progress=progress, **options)
    where = plain_lines(["", f"The page is {Path(out, PAGE_FILE)}, and the rules are beside it."])
    output.show_either(as_json, result, [*describe_audit(result), where])
    return SOME_FAILED if result.failures else 0


def _check_flags(parser: Parser) -> None:
    from llm_explainer.api.options import CHECK_OPTIONS

    parser.add_argument("rules", metavar="RULES", help="a rules file, or an audit's folder")
    parser.add_argument("source", metavar="FILE", help=FILES)
    parser.add_json()
    parser.add_model()
    parser.add_options(CHECK_OPTIONS)
    parser.add_connection()


@command(_check_flags)
def check(rules: str, source: str, as_json: bool = False, **options: Any) -> int:
    """measure an audit's rules again, with no LLM; exit with 6 if one fails its `must`"""
    from llm_explainer.api import auditing
    from llm_explainer.cli import output
    from llm_explainer.report.audit.terminal import describe_check
    from llm_explainer.report.wording import printable

    with output.working() as progress:
        result = auditing.check(rules, source, progress=progress, **options)
    output.show_either(as_json, result, describe_check(result))
    for rule in result.rules:
        if rule.problem:
            print(printable(f"regression: {rule.name}: {rule.problem}"), file=sys.stderr)
    return 0 if result.passed else REGRESSION
