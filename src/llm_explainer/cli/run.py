"""`llm-explainer run`"""

from argparse import SUPPRESS
from typing import Any

from llm_explainer.cli import flags
from llm_explainer.core.errors import InputError

SOME_FAILED = 5


def add_to(commands: Any) -> None:
    summary = "explain many documents into a folder, under a money cap; the same command resumes"
    parser = commands.add_parser("run", help=summary, description=summary, argument_default=SUPPRESS)
    parser.set_defaults(command=run)
    flags.add_batch(parser)
    flags.add_methods(parser, default="rank-search,shap,ig; with --llm or --criteria, grounded for the first")
    flags.add_llm(parser, cap="for the whole folder; a paid LLM needs it")


def run(
    source: str,
    out: str | None = None,
    dry_run: bool = False,
    as_json: bool = False,
    **options: Any,
) -> int:
    from llm_explainer.api.batch import dry_run as forecasting
    from llm_explainer.api.batch import run as running
    from llm_explainer.cli import output
    from llm_explainer.report.runs import describe_forecast, describe_input, describe_results

    if dry_run:
        with output.working() as progress:
            forecast = forecasting.dry_run(source, out, progress=progress, **options)
        output.show_either(as_json, forecast, describe_forecast(forecast))
        return 0
    if out is None:
        raise InputError("a run needs --out, the folder for its results")
    with output.working() as progress:
        done = running.run(source, out, progress=progress, on_status=output.status_lines(progress), **options)
    data = {"averages": done.averages(), "failures": done.failures(), "usd": done.usd, **dict(done.input)}
    output.show_either(as_json, data, [describe_input(done.input), "", *describe_results(done)])
    return SOME_FAILED if done.failed else 0
