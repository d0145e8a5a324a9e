"""`llm-explainer export`"""

from typing import Any


def add_to(commands: Any) -> None:
    summary = "write a run's results, or its ledger, as a table"
    parser = commands.add_parser("export", help=summary, description=summary)
    parser.set_defaults(command=run)
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--out", required=True, metavar="FILE", help="a name that ends in .csv, .jsonl or .parquet")
    parser.add_argument(
        "--per", choices=["document", "unit", "request"], default="document", help="what a row is (default: document)"
    )


def run(folder: str, out: str, per: Any) -> None:
    from llm_explainer.runs.stored import Run

    Run.open(folder).export(out, per)
