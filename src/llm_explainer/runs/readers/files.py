"""Opening a text file, which may be gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers import tables

_HEAD_CHARACTERS = 50_000


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Without an encoding, it gives bytes."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb" if encoding is None else "rt", encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text; give its --encoding, such as cp1252 or utf-16") from None
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    with opened(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, tables.MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == tables.MAX_LINE_CHARACTERS:
                raise InputError(f"{path}, line {number}: longer than {len(line):,} characters")
            yield line.removeprefix("\ufeff")  # joined exports have a byte-order mark at each seam


def head_of(path: Path, encoding: str) -> str:
    with opened(path, encoding) as file:
        return str(file.read(_HEAD_CHARACTERS)).lstrip("\ufeff \t\n")


def text_of(path: Path, encoding: str) -> str:
    limit = tables.MAX_LINE_CHARACTERS
    return tables.joined(lines_of(path, encoding), limit, f"{path} is longer than {limit:,} characters")
