"""CSV and TSV: which separator a file has, and whether its quotation marks are text."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import Named, Table
from llm_explainer.runs.readers.header import HEADER_WITHIN, below_header, extent, header_of, known_roles
from llm_explainer.runs.readers.tables import MAX_LINE_CHARACTERS, Lines


def read_delimited(path: Path, lines: Lines, named: Named) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    separators = ",;\t|" if ".csv" in path.name.lower() else "\t,;|"
    headers = {separator: _header(lines, separator, named) for separator in separators}

    def likelihood(separator: str) -> tuple[int, bool, int, int]:
        place, header = headers[separator]
        return len(known_roles(header, named)), extent(header) > 1, -place, extent(header)

    separator = max(separators, key=likelihood)
    quoted = separator != "\t" or _has_quoting(path, lines, extent(headers[separator][1]))
    return below_header(_rows(path, lines, separator, quoted), named, path)


def _header(lines: Lines, separator: str, named: Named) -> tuple[int, Sequence[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows += islice(csv.reader(lines(), delimiter=separator, skipinitialspace=True), HEADER_WITHIN)
    return header_of(rows, named)


def _rows(path: Path, lines: Lines, separator: str, quoted: bool) -> Iterator[tuple[str, list[str]]]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines(), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: a quotation mark is out of place ({error})") from None


def _has_quoting(path: Path, lines: Lines, width: int) -> bool:
    """Many TSV files have none, so their quotation marks are part of the text."""
    doubtful, proven = "", False
    try:
        for place, cells in _rows(path, lines, "\t", quoted=True):
            if any("\n" in cell for cell in cells):
                if _could_be_several_rows(cells, width):
                    doubtful = doubtful or place
                else:
                    proven = True
    except InputError:
        if _breaks_a_cell(path, lines, width):
            raise
        return False
    if doubtful and not proven:
        raise InputError(
            f"{path}, {doubtful}: a quotation mark opens a cell that ends on a later line, but those lines could be "
            "rows of their own; delete the mark if they are, or else save the table as CSV or xlsx"
        )
    return True


def _could_be_several_rows(cells: Sequence[str], width: int) -> bool:
    lines = [line for line in "\t".join(cells).split("\n") if line.strip()]
    return width == 1 or (any("\t" in cell for cell in cells) and all("\t" in line for line in lines))


def _breaks_a_cell(path: Path, lines: Lines, width: int) -> bool:
    """Whether reading without quoting would cut a quoted cell at its line break, and leave a short row."""
    rows = (cells for _, cells in _rows(path, lines, "\t", quoted=False) if cells)
    return any(
        cells[-1].startswith('"') and cells[-1].count('"') % 2 and min(len(cells), len(following)) < width
        for cells, following in pairwise(rows)
    )
