"""Finding the row that names a table's columns.

It is the first row, unless a later one is plainly a header under a title. A known name is not enough for that, since
"Review", "Comment" and "include" are also common values.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import Named, Table, candidates, chosen_names, key_of, lacks_text

HEADER_WITHIN = 30  # rows
_LONGEST_NAME = 80
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_REMARK = re.compile("# |sep=")
_DECISIONS = ("include", "included")

Row = Sequence[Any]
PlacedRows = Iterator[tuple[str, Row]]


def known_roles(row: Row, named: Named) -> set[str]:
    """The roles that a row would name as the header; none if it names no text."""
    roles = {
        role for role, places in candidates(row, named).items() if any(key_of(row[n]) not in _DECISIONS for n in places)
    }
    return set() if lacks_text(roles, named) else roles


def extent(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return max((n for n, cell in enumerate(row, 1) if str(cell).strip()), default=0)


def _could_be_names(row: Row) -> bool:
    return not any(len(cell) > _LONGEST_NAME or _NUMBER.fullmatch(cell.strip()) for cell in map(str, row))


def header_of(rows: Sequence[Row], named: Named) -> tuple[int, Row]:
    """The header among a table's first rows, and its place."""
    roles = [known_roles(row, named) for row in rows]
    filled = [n for n, row in enumerate(rows) if roles[n] or (extent(row) and not _REMARK.match(str(row[0])))]
    if not filled:
        return 0, ()
    place, widest = filled[0], 0
    for above, n, below in zip(filled, filled[1:], [*filled[2:], filled[-1]], strict=False):
        row, widest = rows[n], max(widest, extent(rows[above]))
        gain = len(roles[n]) - len(roles[place])
        is_sure = len(roles[n]) > 1 or not roles[n].isdisjoint(chosen_names(named))
        widens = min(extent(row), len(rows[below])) > widest
        follows_title = widest == 1 and (above < n - 1 or (above == place and key_of(row[0]) in ("text", "abstract")))
        is_likely = _could_be_names(row) and (gain >= 0 if widens else gain > 0 and follows_title)
        if roles[n] and (is_likely or (is_sure and gain > 0)):
            place = n
    if not roles[place]:  # then the error shows the first row that is more than a title
        wide = next((n for n in filled if extent(rows[n]) > 1), place)
        place = place if roles[wide] else wide
    return place, rows[place]


def below_header(rows: PlacedRows, named: Named, path: Path, notes: Iterable[str] = ()) -> Table:
    first = list(islice(rows, HEADER_WITHIN))
    place, cells = header_of([cells for _, cells in first], named)
    header, notes = [str(cell).strip() for cell in cells], list(notes)
    above = [cells for _, cells in first[:place] if extent(cells)]
    if above:
        notes.append(f"The header is in {first[place][0]}, and what stands above it is left out")
    return Table(header, _without_repeats(chain(first[place + 1 :], rows), header, above, named, path, notes), notes)


def _without_repeats(
    rows: PlacedRows, header: Sequence[str], above: Sequence[Row], named: Named, path: Path, notes: list[str]
) -> PlacedRows:
    """Exports that were joined into one file repeat the header, and the rows above it."""

    def keys(row: Row) -> list[str]:
        return [key_of(cell) for cell in row[: extent(row)]]

    names = {spell(name) for name in header if name for spell in (str, str.lower, str.upper, str.title)}
    titles = {(row[0], extent(row)) for row in above if isinstance(row[0], str) and extent(row) < extent(header)}
    alerts = (names | {first for first, _ in titles}) - {""}  # so that an ordinary row costs one look-up
    repeats, first_place = 0, ""
    for place, cells in rows:
        if not alerts.isdisjoint(cells):
            if keys(cells) == keys(header) or (cells[0], extent(cells)) in titles:
                repeats, first_place = repeats + 1, first_place or place
                continue
            if len(known_roles(cells, named)) > 1 and _could_be_names(cells):
                raise InputError(f"{path}, {place}: a second, different header; put each table in a file of its own")
        yield place, cells
    if repeats:
        notes.append(f"Rows that repeat the header or its title are left out: {repeats:,}, from {first_place} on")
