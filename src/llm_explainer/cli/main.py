"""The `llm-explainer` command. Nothing heavy is imported before the arguments are parsed."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from llm_explainer.cli import compare, explain, export, icu, ledger, replay, report, run, schemes, serve
from llm_explainer.core.errors import ExplainerError, InputError

INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(version("llm-explainer"))
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="llm-explainer", description="Explain a text classifier's decision, and measure the explanation."
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version and exit"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (explain, replay, run, report, export, ledger, compare, schemes, serve, icu):
        command.add_to(commands)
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
