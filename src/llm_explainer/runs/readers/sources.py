"""Choosing the reader for a file, a folder, a list or a DataFrame."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers import references, tables
from llm_explainer.runs.readers.columns import Named, Table

Source = str | os.PathLike[str] | Iterable[Any]

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_TEXTS = (".txt", ".md")


def describe(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"


def open_table(source: Source, named: Named, encoding: str, sheet: str | None) -> Table:
    if hasattr(source, "iloc"):
        return tables.from_dataframe(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, os.PathLike | Iterable):
        raise InputError(f"cannot read a {type(source).__name__}; give a path, a list or a DataFrame")
    if not isinstance(source, str | os.PathLike):
        return tables.from_records(list(source), describe(source))
    path = Path(source)
    if os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises for a long text given as a path)
        return _read_folder(path, encoding)
    suffix, lines = Path(path.name.lower().removesuffix(".gz")).suffix, partial(_lines, path, encoding)
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"there is no file or folder {str(path)[:200]}")
    if suffix in _SPREADSHEETS:
        return tables.read_spreadsheet(path, named, sheet)
    if suffix == ".parquet":
        return tables.read_parquet(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return tables.read_json_lines(path, lines)
    if suffix not in (".csv", ".tsv", ".tab"):  # PubMed's exports come as .nbib, .txt and even .ris
        for line in islice(lines(), 100):
            if references.RIS_START.match(line):
                return references.read_ris(path, lines, named)
            if references.MEDLINE_START.match(line):
                return references.read_medline(path, lines, named)
        if suffix != ".txt":
            raise InputError(f"{path} is none of CSV, TSV, xlsx, JSONL, Parquet, RIS and MEDLINE")
    return tables.read_delimited(path, lines, named)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(iter(partial(file.readline, tables.MAX_LINE_CHARACTERS), "")):
                if len(line) == tables.MAX_LINE_CHARACTERS:
                    raise InputError(f"{path}, line {number + 1}: longer than {len(line):,} characters")
                yield line if number else line.removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text; give its --encoding, such as cp1252 or utf-16") from None
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _whole(path: Path, encoding: str) -> str:
    limit = tables.MAX_LINE_CHARACTERS
    return tables.joined(_lines(path, encoding), limit, f"{path} is longer than {limit:,} characters")


def _read_folder(folder: Path, encoding: str) -> Table:
    """A document per text file. The subfolder that holds it is its label."""
    names = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    texts = [name for name in names if name.suffix.lower() in _TEXTS]
    rows = ((str(n), [n.as_posix(), _whole(folder / n, encoding), n.parent.name]) for n in texts)
    others = len(names) - len(texts)
    return Table(["id", "text", "label"], rows, [f"{others} files that are not .txt or .md left out"] if others else [])
