"""Loading from Hugging Face, for classifiers and the embedded LLM alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from llm_explainer.core.errors import ExplainerError, InputError, first_line
from llm_explainer.core.records import digest

if TYPE_CHECKING:
    import torch


def choose_device(name: str | None) -> "torch.device":
    import torch

    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {first_line(error)}") from None


def folder_state(name: str) -> str | None:
    """Changes when a model is saved again into the folder; None if `name` is no folder."""
    if not Path(name).is_dir():
        return None
    files = [(file.name, file.stat()) for file in sorted(Path(name).iterdir()) if file.is_file()]
    return digest(str(Path(name).resolve()), [(file, s.st_size, s.st_mtime_ns) for file, s in files])


@contextmanager
def loading(name: str, failure: type[ExplainerError]) -> Iterator[None]:
    """Silences transformers, whose warnings we check for ourselves, and shortens its errors to one line."""
    import torch
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.inference_mode(False):  # weights that are made in a caller's inference mode never give gradients
            yield
    except ExplainerError:
        raise
    except Exception as error:  # files, the hub and each architecture all raise their own kinds
        raise failure(f"cannot load {name}: {first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
