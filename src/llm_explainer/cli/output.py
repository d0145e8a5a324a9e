"""Results go to standard output, and everything else to standard error."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from rich.console import Console
from rich.progress import Progress as Display
from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

from llm_explainer.core.explanation import Explanation
from llm_explainer.core.probe import Progress
from llm_explainer.report.terminal import to_terminal
from llm_explainer.report.wording import printable

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def working() -> Iterator[Progress]:
    """A spinner on a terminal, and a plain line now and then in a log."""
    console = Console(file=sys.stderr)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    display = Display(*columns, console=console, transient=True, redirect_stdout=False)
    task = display.add_task("starting")
    last_line = time.monotonic()

    def show(message: str) -> None:
        nonlocal last_line
        display.update(task, description=printable(message))
        if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            print(printable(message), file=sys.stderr)
            last_line = time.monotonic()

    if console.is_terminal:
        display.start()
    try:
        with redirect_stdout(sys.stderr):  # a user's function may print
            yield show
    finally:
        if console.is_terminal:
            display.stop()


def show(explanations: Sequence[Explanation], as_json: bool, *, replayed: bool) -> None:
    if as_json:
        print(json.dumps([explanation.model_dump(mode="json") for explanation in explanations], indent=2))
    else:
        Console().print(to_terminal(explanations))
        if replayed:
            print("Replayed: the costs are the recording's, and nothing was spent now.")
