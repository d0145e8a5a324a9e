"""The `llm-explainer` command. Nothing heavy is imported before the arguments are parsed."""

import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from llm_explainer.cli.audit import audit, check
from llm_explainer.cli.batch import compare, run
from llm_explainer.cli.explain import explain, replay
from llm_explainer.cli.flags import Parser
from llm_explainer.cli.icu import icu_
from llm_explainer.cli.mcp import mcp
from llm_explainer.cli.prompt import prompt
from llm_explainer.cli.schemes import schemes
from llm_explainer.cli.serve import serve
from llm_explainer.cli.stored import export, ledger, report
from llm_explainer.core.errors import ExplainerError

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="llm-explainer", description="Explain a text classifier's decision, and measure the explanation."
    )
    parser.add_argument("--version", action="version", version=version("llm-explainer"))
    parser.add_commands(
        explain, audit, check, prompt, replay, run, report, export, ledger, compare, schemes, mcp, serve, icu_
    )
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks a character must not lose the result
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = vars(parser.parse_args(arguments))
        return int(options.pop("command")(**options) or 0)
    except ExplainerError as error:
        from llm_explainer.report.wording import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except MemoryError:
        print("error: out of memory; finished results and paid replies are kept", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; finished results and paid replies are kept", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
