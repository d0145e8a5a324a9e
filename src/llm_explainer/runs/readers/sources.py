"""Choosing the reader for a file, a list or a DataFrame."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers import formats, tables
from llm_explainer.runs.readers.columns import Named, Table
from llm_explainer.runs.readers.delimited import read_delimited
from llm_explainer.runs.readers.files import head_of, lines_of, suffix_of

Source = str | os.PathLike[str] | Iterable[Any]

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv", ".tab")
TABLE_SUFFIXES = (*_SPREADSHEETS, *_JSON, *_DELIMITED, ".parquet")
_EXPORTS = {".xml": formats.XML, ".bib": formats.BIBTEX, ".bibtex": formats.BIBTEX}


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
        raise InputError(f"{path} is a folder; name a file in it")
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"there is no file or folder {str(path)[:200]}")
    suffix, lines = suffix_of(path), partial(lines_of, path, encoding)
    if suffix in _SPREADSHEETS:
        return tables.read_spreadsheet(path, named, sheet)
    if suffix == ".parquet":
        return tables.read_parquet(path)
    if suffix in _JSON:
        return tables.read_json_lines(path, lines)
    if suffix not in _DELIMITED:
        if name := _EXPORTS.get(suffix) or formats.export_format(head_of(path, encoding)):
            return formats.read_export(path, name, named, encoding)
        if suffix != ".txt" and path.stat().st_size:
            raise InputError(
                f"{path} is none of CSV, TSV, xlsx, JSONL, Parquet, RIS, MEDLINE, BibTeX and XML; "
                "save a table as CSV, and references as RIS"
            )
    return read_delimited(path, lines, named)
