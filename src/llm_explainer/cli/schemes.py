"""`llm-explainer schemes`"""

from typing import Any

from llm_explainer.cli.flags import Parser, command


def _list_flags(parser: Parser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: the working folder")


def _copy_flags(parser: Parser) -> None:
    parser.add_argument("name", metavar="SCHEME")
    parser.add_argument("folder", metavar="DIR")


def _check_flags(parser: Parser) -> None:
    from llm_explainer.core.target import TargetOptions
    from llm_explainer.explainers.explainer import CriteriaOptions
    from llm_explainer.llm.options import LLMOptions

    parser.add_argument("name", metavar="SCHEME")
    parser.add_argument("--text", metavar="TEXT", help="default: a short review")
    parser.add_model("default: a stand-in, whose units are words")
    parser.add_options([TargetOptions, CriteriaOptions])
    parser.add_options([LLMOptions], only={"llm", "price", "context", "profiles"})


@command(_list_flags)
def list_(folder: str) -> None:
    """the shipped schemes, and those in a folder's subfolders"""
    from llm_explainer.api.workbench import list_schemes
    from llm_explainer.report.wording import printable

    for scheme in list_schemes(folder):
        print(printable(f"{scheme.identity}\n    {scheme.definition.description}"))


@command(_copy_flags)
def copy(name: str, folder: str) -> None:
    """copy a scheme to the next version in a folder of yours"""
    from llm_explainer.api.workbench import copy_scheme

    version, path = copy_scheme(name, folder)
    print(f"Edit the files in {path}, and use them as --method {version}")


@command(_check_flags)
def check(name: str, **options: Any) -> None:
    """validate a scheme, and print its prompts and cost (by default at gpt-6-luna's prices) without spending"""
    from llm_explainer.api.workbench import check_scheme
    from llm_explainer.cli.output import show_either
    from llm_explainer.report.rehearsal import describe_rehearsal

    show_either(False, None, describe_rehearsal(name, check_scheme(name, **options)))


@command(lambda parser: parser.add_commands(list_, copy, check))
def schemes() -> None:
    """list, copy and check the schemes by which an LLM explains"""
