"""`llm-explainer explain`"""

import sys
from argparse import SUPPRESS
from typing import Any

from llm_explainer.cli import flags
from llm_explainer.core.errors import InputError


def add_to(commands: Any) -> None:
    summary = "explain the decision on one text, and score each explanation"
    parser = commands.add_parser("explain", help=summary, description=summary, argument_default=SUPPRESS)
    parser.set_defaults(command=run)
    parser.add_argument("text", metavar="TEXT", help="the text, or - to read standard input")
    parser.add_argument("--pair", metavar="TEXT", help="the second text, for a classifier of pairs")
    flags.add_json(parser)
    flags.add_classifier(parser)
    flags.add_methods(parser, default="grounded,shap,ig")
    flags.add_llm(parser, cap="default: 0.25")
    parser.add_argument("--no-cache", dest="cache", action="store_false", help="neither read nor write the reply cache")
    cassettes = parser.add_argument_group("cassettes").add_mutually_exclusive_group()
    cassettes.add_argument("--record", metavar="FILE", help="save the LLM's and the classifier's answers")
    cassettes.add_argument("--replay", metavar="FILE", help="take all answers from a cassette")


def run(text: str, as_json: bool = False, **options: Any) -> None:
    from llm_explainer.api.explain import explain_each
    from llm_explainer.cli.output import show, working

    text = _standard_input() if text == "-" else text
    with working() as progress:
        explanations = explain_each(text, progress=progress, **options)
    show(explanations, as_json, replayed="replay" in options)


def _standard_input() -> str:
    from llm_explainer.core.example import MAX_CHARACTERS

    # Bytes, so that line endings stay as they are and offsets fit the user's file.
    data = sys.stdin.buffer.read(4 * MAX_CHARACTERS + 1)
    if len(data) > 4 * MAX_CHARACTERS:
        raise InputError(f"standard input is longer than the limit of {MAX_CHARACTERS:,} characters")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8 text") from None
