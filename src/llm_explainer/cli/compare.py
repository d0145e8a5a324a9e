"""`llm-explainer compare`"""

import sys
from argparse import SUPPRESS
from typing import Any

from llm_explainer.cli import flags
from llm_explainer.core.errors import InputError

REGRESSION = 6


def add_to(commands: Any) -> None:
    summary = "set schemes (--method A,B) or LLMs (--llm X,Y) against the first, on the same documents"
    parser = commands.add_parser("compare", help=summary, description=summary, argument_default=SUPPRESS)
    parser.set_defaults(command=run)
    add = parser.add_argument_group("comparison").add_argument
    add("--repeats", type=int, metavar="N", help="conversations per document, whose scores are averaged (default: 1)")
    add("--metric", choices=["gap", "aopc"], help="default: gap")
    add("--max-drop", type=float, metavar="D", help=f"exit with {REGRESSION} if the metric falls by more than this")
    flags.add_batch(parser)
    flags.add_methods(parser, default="grounded")
    flags.add_llm(parser, cap="for the whole folder; a paid LLM needs it")


def run(
    source: str,
    out: str = "comparison",
    llm: str = "",
    max_drop: float | None = None,
    dry_run: bool = False,
    as_json: bool = False,
    **options: Any,
) -> int:
    from llm_explainer.api.batch.compare import compare, forecast_comparison
    from llm_explainer.cli import output
    from llm_explainer.report.runs import describe_forecast
    from llm_explainer.report.wording import printable
    from llm_explainer.report.workbench import describe_comparison

    if max_drop is not None and not abs(max_drop) <= 2:
        raise InputError("--max-drop is a change in probability, such as 0.02")
    options["llms"] = flags.comma_list(llm)
    if dry_run:
        with output.working() as progress:
            forecast = forecast_comparison(source, out, progress=progress, **options)
        output.show_either(as_json, forecast, describe_forecast(forecast))
        return 0
    with output.working() as progress:
        comparison = compare(source, out, progress=progress, on_status=output.status_lines(progress), **options)
    output.show_either(as_json, comparison, describe_comparison(comparison))
    reasons = [] if max_drop is None else comparison.regressions(max_drop)
    for reason in reasons:
        print(f"regression: {printable(reason)}", file=sys.stderr)
    return REGRESSION if reasons else 0
