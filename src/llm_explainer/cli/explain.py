"""`llm-explainer explain` and `replay`"""

import sys
from pathlib import Path
from typing import Any

import llm_explainer
from llm_explainer.cli.flags import Parser, command
from llm_explainer.core.errors import InputError


def _explain_flags(parser: Parser) -> None:
    from llm_explainer.api.options import EXPLAIN_OPTIONS

    parser.add_argument("text", metavar="TEXT", help="the text, or - to read standard input")
    parser.add_json()
    parser.add_model()
    parser.add_methods()
    parser.add_options(EXPLAIN_OPTIONS)


@command(_explain_flags)
def explain(text: str, as_json: bool = False, **options: Any) -> None:
    """explain the decision on one text, and score each explanation"""
    from llm_explainer.cli.output import show, working

    text = _standard_input() if text == "-" else text
    with working() as progress:
        explanations = llm_explainer.explain_each(text, progress=progress, **options)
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


def _replay_flags(parser: Parser) -> None:
    parser.add_argument(
        "cassette", metavar="FILE", help="a cassette from explain --record, or an audit's folder or cassette"
    )
    parser.add_json()
    parser.add_methods(default="those recorded")


@command(_replay_flags)
def replay(cassette: str, methods: list[str] | None = None, as_json: bool = False) -> None:
    """show a recorded explanation or audit again, with no network, key or model"""
    from llm_explainer.auditing.result import is_audit
    from llm_explainer.cli.output import REPLAYED, show, show_either, working

    if is_audit(Path(cassette)):
        from llm_explainer.report.audit.terminal import describe_audit

        audit = llm_explainer.replay_audit(cassette, ",".join(methods or ()) or None)
        return show_either(as_json, audit, [*describe_audit(audit), REPLAYED])
    with working() as progress:
        progress("replaying")
        explanations = llm_explainer.replay(cassette, methods)
    return show(explanations, as_json, replayed=True)
