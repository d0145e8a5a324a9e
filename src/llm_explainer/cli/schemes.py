"""`llm-explainer schemes`"""

from argparse import SUPPRESS
from typing import Any

from llm_explainer.cli import flags


def add_to(commands: Any) -> None:
    summary = "list, copy and check the schemes by which an LLM explains"
    actions = commands.add_parser("schemes", help=summary, description=summary).add_subparsers(required=True)
    listing = actions.add_parser("list", help="the shipped schemes, and those in a folder's subfolders")
    listing.set_defaults(command=show_list)
    listing.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: the working folder")

    copying = actions.add_parser("copy", help="copy a scheme to the next version in a folder of yours")
    copying.set_defaults(command=copy)
    copying.add_argument("name", metavar="SCHEME")
    copying.add_argument("folder", metavar="DIR")

    summary = "validate a scheme, and print its prompts and cost (by default at GPT-4o's prices) without spending"
    checking = actions.add_parser("check", help=summary, description=summary, argument_default=SUPPRESS)
    checking.set_defaults(command=check)
    checking.add_argument("name", metavar="SCHEME")
    checking.add_argument("--text", metavar="TEXT", help="default: a short review")
    checking.add_argument("--model", metavar="M", help="default: a stand-in, whose units are words")
    checking.add_argument("--unit", choices=["token", "word", "sentence"])
    flags.add_criteria(checking.add_argument)
    flags.add_pricing(checking.add_argument)


def show_list(folder: str) -> None:
    from llm_explainer.api.workbench import list_schemes
    from llm_explainer.report.wording import printable

    for scheme in list_schemes(folder):
        print(printable(f"{scheme.identity}\n    {scheme.definition.description}"))


def copy(name: str, folder: str) -> None:
    from llm_explainer.api.workbench import copy_scheme

    version, path = copy_scheme(name, folder)
    print(f"Edit the files in {path}, and use them as --method {version}")


def check(name: str, **options: Any) -> None:
    from llm_explainer.api.workbench import check_scheme
    from llm_explainer.cli.output import show_either
    from llm_explainer.report.workbench import describe_rehearsal

    show_either(False, None, describe_rehearsal(name, check_scheme(name, **options)))
