"""Spreadsheets, JSON Lines and Parquet."""

import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError, first_line
from llm_explainer.runs.readers.columns import Named, Table, plain
from llm_explainer.runs.readers.header import HEADER_WITHIN, below_header, header_of, known_roles

MAX_LINE_CHARACTERS = 20_000_000  # also of a cell, a reference and a text file
MAX_LIST_CHARACTERS = 500_000_000
MAX_UNPACKED_BYTES = 2_000_000_000

Lines = Callable[[], Iterator[str]]  # reads the file again each time


def joined(lines: Iterable[str], limit: int, refusal: str) -> str:
    kept, length = [], 0
    for line in lines:
        if (length := length + len(line)) > limit:
            raise InputError(refusal)
        kept.append(line)
    return "".join(kept)


def read_spreadsheet(path: Path, named: Named, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; save it as CSV")
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
                if sheet in (None, name)
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable spreadsheet: {first_line(error)}") from None
    if not sheets:
        raise InputError(f"{path} has no sheet {sheet!r}")
    tops = {name: each.to_python(nrows=HEADER_WITHIN) for name, each in sheets.items()}
    roles = {name: known_roles(header_of(top, named)[1], named) for name, top in tops.items()}
    chosen, *others = sorted(sheets, key=lambda name: -len(roles[name]))
    rivals = [name for name in others if "text" in roles[name] or len(roles[name]) == len(roles[chosen]) > 0]
    if rivals:
        raise InputError(f"{path} has texts in the sheets {chosen!r} and {rivals[0]!r}; choose one with --sheet")
    cells = sheets[chosen].iter_rows() if sheets[chosen].start else iter(())
    rows = ((f"row {number}", row) for number, row in enumerate(cells, 1))
    return below_header(rows, named, path, [f"sheet {chosen!r} of {len(sheets)}"] if len(sheets) > 1 else [])


def read_json_lines(path: Path, lines: Lines) -> Table:
    def parsed(text: str, place: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, {place}: not valid JSON ({first_line(error)})") from None

    def records() -> Iterator[tuple[str, Any]]:
        return ((f"line {n}", parsed(line, f"line {n}")) for n, line in enumerate(lines(), 1) if line.strip())

    if next(filter(str.strip, lines()), "").lstrip().startswith("["):
        refusal = f"{path} is one list of more than {MAX_LIST_CHARACTERS:,} characters; save it as JSON Lines"
        return from_records(parsed(joined(lines(), MAX_LIST_CHARACTERS, refusal), "as one list"), str(path))
    return _from_places(records, str(path))


def from_records(records: Sequence[Any], source: str) -> Table:
    """Each record is a text, or a mapping from names to cells."""
    return _from_places(lambda: ((f"record {n}", record) for n, record in enumerate(records, 1)), source)


def _from_places(records: Callable[[], Iterable[tuple[str, Any]]], source: str) -> Table:
    def mappings() -> Iterator[tuple[str, Mapping[Any, Any]]]:
        for place, record in records():
            if not isinstance(record, str | Mapping | None):
                raise InputError(f"{source}, {place}: expected a text or named fields, not a {type(record).__name__}")
            yield place, record if isinstance(record, Mapping) else {"text": record}

    spellings: dict[tuple[str, int], list[Any]] = {}  # records may differ in their keys, and in how they spell them
    for keys in dict.fromkeys(tuple(record) for _, record in mappings()):
        names = [plain(key) for key in keys]
        for n, (name, key) in enumerate(zip(names, keys, strict=True)):
            # Two spellings in one record are two columns, though either of `_id` and `id` will do.
            known = spellings.setdefault((name, 0 if name == "id" else names[:n].count(name)), [])
            known += [] if key in known else [key]
    rows = (
        (place, [next((record[key] for key in keys if key in record), None) for keys in spellings.values()])
        for place, record in mappings()
    )
    return Table([str(keys[0]) for keys in spellings.values()], rows)


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    def rows() -> Iterator[tuple[str, Sequence[Any]]]:
        batches = (zip(*(column.to_pylist() for column in batch), strict=True) for batch in file.iter_batches(1000))
        with file:
            yield from ((f"row {n}", cells) for n, cells in enumerate(chain.from_iterable(batches), 1))

    try:
        file = pyarrow.parquet.ParquetFile(path)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from None
    return Table(file.schema_arrow.names, rows())


def from_dataframe(frame: Any) -> Table:
    frame = frame.to_frame("text") if frame.ndim == 1 else frame
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return Table([str(name) for name in frame.columns], ((f"row {n}", row) for n, row in enumerate(cells, 1)))
