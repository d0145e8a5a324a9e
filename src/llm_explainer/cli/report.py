"""`llm-explainer report`"""

from typing import Any


def add_to(commands: Any) -> None:
    summary = "write a run's report, as one HTML page with its tables and figures, from stored results"
    parser = commands.add_parser("report", help=summary, description=summary)
    parser.set_defaults(command=run)
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument(
        "--document", dest="documents", action="append", default=[], metavar="ID", help="one that the page must hold"
    )


def run(folder: str, documents: list[str]) -> None:
    from llm_explainer.report.study.build import write_report

    print(write_report(folder, documents=documents))
