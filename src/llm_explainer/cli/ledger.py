"""`llm-explainer ledger`"""

from typing import Any

from llm_explainer.cli import flags


def add_to(commands: Any) -> None:
    summary = "show what a run spent; export --per request lists each request"
    parser = commands.add_parser("ledger", help=summary, description=summary)
    parser.set_defaults(command=run)
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    flags.add_json(parser)


def run(folder: str, as_json: bool) -> None:
    from llm_explainer.cli.output import show_either
    from llm_explainer.report.runs import describe_spending
    from llm_explainer.runs.stored import Run

    stored = Run.open(folder)
    show_either(as_json, stored.spending(), describe_spending(stored))
