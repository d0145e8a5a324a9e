"""What reference managers export: RIS, and PubMed's MEDLINE. A field's column is its tag."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import Named, Table, chosen_names
from llm_explainer.runs.readers.tables import MAX_LINE_CHARACTERS, Lines

RIS_START, MEDLINE_START = re.compile(r"TY  -"), re.compile(r"PMID-")
_TAG = re.compile(r"^([A-Z][A-Z\d])[ \xa0]{2}[-–](?:[ \xa0]|$)")  # as word processors and web pages leave it

Tags = dict[str, tuple[str, ...]]

# The first of these tags that a record fills is taken.
_RIS: Tags = {"id": ("ID", "AN", "DO"), "title": ("TI", "T1"), "abstract": ("AB", "N2")}
_MEDLINE: Tags = {"id": ("PMID",), "title": ("TI", "BTI"), "abstract": ("AB",)}


def read_ris(path: Path, lines: Lines, named: Named) -> Table:
    import rispy

    # Read as lists, a tag's later lines are kept; rispy would otherwise drop a second AB line.
    tags = [*rispy.TAG_KEY_MAPPING, *chosen_names(named).values()]
    parser = rispy.RisParser(mapping={tag: tag for tag in tags}, list_tags=tags, skip_unknown_tags=True)

    def records() -> Iterator[tuple[str, dict[str, Any]]]:
        for place, record in _split(path, lines(), RIS_START):
            if not any(line.startswith("ER  -") for line in record):
                raise InputError(f"{path}, {place}: the record has no ER line; the file may be cut short")
            yield place, parser.parse_lines(iter(record))[0]

    return _table(records(), _RIS, named)


def read_medline(path: Path, lines: Lines, named: Named) -> Table:
    from Bio import Medline

    def records() -> Iterator[tuple[str, dict[str, Any]]]:
        for place, record in _split(path, lines(), MEDLINE_START):
            if stray := next((line for line in record if line[4:5] != "-" and not line.startswith(" " * 6)), None):
                raise InputError(f"{path}, record at {place}: {stray[:40]!r} is neither a tag nor indented")
            yield place, Medline.read(iter(record))

    return _table(records(), _MEDLINE, named)


def _split(path: Path, lines: Iterable[str], start: re.Pattern[str]) -> Iterator[tuple[str, list[str]]]:
    """One record's lines at a time, so that a large export is never whole in memory."""
    place, length = "", 0
    record: list[str] = []
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").rstrip()  # joined exports have a byte-order mark at each seam
        line = _TAG.sub(lambda match: f"{match[1]:<4}- ", line)
        if start.match(line):
            if record:
                yield place, record
            place, record, length = f"line {number}", [line], 0
        elif record and line:
            if (length := length + len(line)) > MAX_LINE_CHARACTERS:
                raise InputError(f"{path}, {place}: the record is longer than {MAX_LINE_CHARACTERS:,} characters")
            record.append(line)
    if record:
        yield place, record


def _table(records: Iterator[tuple[str, dict[str, Any]]], usual: Tags, named: Named) -> Table:
    columns = usual | {name: (name,) for name in chosen_names(named).values() if name not in usual}

    def cell(record: dict[str, Any], tags: Sequence[str]) -> str:
        values = (record.get(tag, "") for tag in tags)
        return next(filter(None, ((v if isinstance(v, str) else " ".join(v)).strip() for v in values)), "")

    return Table(list(columns), ((place, [cell(r, tags) for tags in columns.values()]) for place, r in records))
