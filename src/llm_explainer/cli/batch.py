"""`llm-explainer run` and `compare`"""

import sys
from typing import Any

from llm_explainer.cli.flags import Parser, command
from llm_explainer.core.errors import InputError

SOME_FAILED, REGRESSION = 5, 6
FILES = "CSV, TSV, xlsx, JSONL, Parquet, RIS, MEDLINE, or a folder of text files"


def _add_batch(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help="the folder for the results")
    add("--dry-run", action="store_true", help="count the documents and estimate calls, cost and time; spend nothing")
    parser.add_json()
    parser.add_model()


def _run_flags(parser: Parser) -> None:
    from llm_explainer.api.options import RUN_OPTIONS

    parser.add_argument("source", metavar="FILE", help=FILES)
    _add_batch(parser)
    parser.add_methods()
    parser.add_options(RUN_OPTIONS)


@command(_run_flags)
def run(source: str, out: str | None = None, dry_run: bool = False, as_json: bool = False, **options: Any) -> int:
    """explain many documents into a folder, under a money cap; the same command resumes"""
    from llm_explainer.api import batch
    from llm_explainer.cli import output
    from llm_explainer.report.runs import describe_input, describe_results

    if dry_run:
        return _show_forecast(batch.dry_run, source, out, as_json, options)
    if out is None:
        raise InputError("a run needs --out, the folder for its results")
    with output.working() as progress:
        done = batch.run(source, out, progress=progress, on_status=output.status_lines(progress), **options)
    data = {"averages": done.averages(), "failures": done.failures(), "usd": done.usd, **dict(done.input)}
    output.show_either(as_json, data, [describe_input(done.input), "", *describe_results(done)])
    return SOME_FAILED if done.failed else 0


def _compare_flags(parser: Parser) -> None:
    from llm_explainer.api.options import COMPARE_AUDITS_OPTIONS, COMPARE_OPTIONS

    help = f"{FILES}; with none, an audit's schemes are compared on planted rules"
    parser.add_argument("source", nargs="?", default=None, metavar="FILE", help=help)
    _add_batch(parser)
    parser.add_methods(default="grounded")
    parser.add_options([*COMPARE_OPTIONS, *COMPARE_AUDITS_OPTIONS])
    help = f"exit with {REGRESSION} if the metric gets worse by more than this"
    parser.under("comparison").add_argument("--max-drop", type=float, metavar="D", help=help)


@command(_compare_flags)
def compare(
    source: str | None, out: str = "comparison", dry_run: bool = False, as_json: bool = False, **options: Any
) -> int:
    """set schemes (--method A,B) or LLMs (--llm X,Y) against the first, on the same documents"""
    from llm_explainer.api import comparing
    from llm_explainer.cli import output
    from llm_explainer.core.options import comma_list
    from llm_explainer.report.comparison import describe_comparison
    from llm_explainer.report.wording import printable

    if (max_drop := options.pop("max_drop", None)) is not None and not abs(max_drop) <= (
        40 if options.get("metric") == "size" else 2
    ):
        raise InputError("--max-drop is a change in the metric, such as 0.02, and not a percentage")
    options["llms"] = comma_list(options.pop("llm", ""))
    if dry_run:
        return _show_forecast(comparing.dry_run_comparison, source, out, as_json, options)
    with output.working() as progress:
        comparison = comparing.compare(
            source, out, progress=progress, on_status=output.status_lines(progress), **options
        )
    output.show_either(as_json, comparison, describe_comparison(comparison))
    reasons = [] if max_drop is None else comparison.regressions(max_drop)
    for reason in reasons:
        print(f"regression: {printable(reason)}", file=sys.stderr)
    has_no_result = any(each.usd_per_document is None for each in comparison.standings)
    return REGRESSION if reasons else SOME_FAILED if has_no_result else 0


def _show_forecast(dry_run: Any, source: str | None, out: str | None, as_json: bool, options: dict[str, Any]) -> int:
    from llm_explainer.cli import output
    from llm_explainer.report.audit.terminal import describe_audit_forecast
    from llm_explainer.report.runs import describe_forecast
    from llm_explainer.runs.forecast import Forecast

    with output.working() as progress:
        forecast = dry_run(source, out, progress=progress, **options)
    output.show_either(
        as_json,
        forecast,
        describe_forecast(forecast) if isinstance(forecast, Forecast) else describe_audit_forecast(forecast),
    )
    return 0
