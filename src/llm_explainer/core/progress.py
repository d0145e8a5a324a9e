"""Telling the user what is going on."""

from collections.abc import Callable

from llm_explainer.core.options import Options

Progress = Callable[[str], None]


def silent(_message: str) -> None:
    """The Progress that shows nothing."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda message: progress(f"{prefix}: {message}")


class ProgressOptions(Options):
    progress: Progress = silent
