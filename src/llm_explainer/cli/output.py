"""Results go to standard output, and everything else to standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from pydantic_core import to_json
from rich.console import Console, RenderableType
from rich.progress import Progress as Display
from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

from llm_explainer.core.explanation import Explanation
from llm_explainer.core.progress import Progress
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.runs import duration
from llm_explainer.report.terminal import to_terminal
from llm_explainer.report.wording import printable
from llm_explainer.runs.options import Status

REPLAYED = "Replayed: the costs are the recording's, and nothing was spent now."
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


def status_lines(progress: Progress) -> Callable[[Status], None]:
    start = 0.0

    def show(status: Status) -> None:
        nonlocal start
        start = start or time.monotonic()
        parts = [f"{status.done:,} of {status.total:,} documents"]
        parts += [f"{status.failures:,} failures"] if status.failures else []
        parts += [f"{dollars(status.usd)} of {dollars(status.cap)}"] if status.cap else []
        if status.stopping:
            parts.append("stopping: waiting for the replies that are paid for")
        elif status.done:
            parts.append(f"{duration((time.monotonic() - start) * (status.total / status.done - 1))} left")
        progress(", ".join(parts))

    return show


def show_either(as_json: bool, data: object, parts: Iterable[RenderableType]) -> None:
    if as_json:
        print(to_json(data, indent=2, ensure_ascii=True).decode())
    else:
        console = Console()
        for part in parts:
            console.print(part)


def show(explanations: Sequence[Explanation], as_json: bool, *, replayed: bool) -> None:
    note = [REPLAYED] if replayed else []
    show_either(as_json, explanations, [to_terminal(explanations), *note])
