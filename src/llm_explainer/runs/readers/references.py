"""Tagged exports: RIS, PubMed's MEDLINE, and Web of Science's plain text. A field's column is its tag."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import Named, Table, chosen_names
from llm_explainer.runs.readers.tables import MAX_LINE_CHARACTERS, Lines

# Word processors and web pages leave other spaces and dashes.
_TAG = re.compile(r"\s*([A-Z][A-Za-z\d]{1,11})(\s*)[-–](?:\s|$)")
_STANDARD_TAG = re.compile(r"^([A-Z][A-Z\d])[ \xa0]{2}[-–](?:[ \xa0]|$)")
# With fewer than two spaces, any other word may begin a line of an abstract, as in "HIV - a review".
_SURE_TAGS = {"TY", "ER", "TI", "T1", "AB", "N2", "PMID", "PMC", "PMCID", "DOI", "ISSN", "ISBN", "URL"}
_HEADING = re.compile("(aim|background|objective|purpose|method|design|setting|result|finding|conclusion)s?")
_WOS_TAG = re.compile(r"([A-Z][A-Z\d])(?:\s|$)")

Tags = dict[str, tuple[str, ...]]
Records = Iterator[tuple[str, Mapping[str, Any]]]  # each one's place, and from a tag to its text or lines
ParseLine = Callable[[str], tuple[str | None, str]]  # the tag, or None if the line continues a field, and the text

# The first of these tags that a record fills is taken.
_RIS: Tags = {"id": ("ID", "AN", "DO"), "title": ("TI", "T1", "CT", "BT"), "abstract": ("AB", "N2")}
_MEDLINE: Tags = {"id": ("PMID",), "title": ("TI", "BTI"), "abstract": ("AB",)}
_WEB_OF_SCIENCE: Tags = {"id": ("UT", "DI"), "title": ("TI",), "abstract": ("AB",)}


def read_ris(path: Path, lines: Lines, named: Named) -> Table:
    is_narrow = False  # whether the file puts one space after every tag

    def parse_line(line: str) -> tuple[str | None, str]:
        nonlocal is_narrow
        if match := _TAG.match(line):
            tag, spaces = match.groups()
            is_narrow = len(spaces) < 2 if tag == "TY" else is_narrow
            is_spaced = len(spaces) > 1 or spaces == "\t" or (is_narrow and len(tag) == 2)
            is_word = tag.isalpha() and tag.istitle() if len(tag) == 2 else _HEADING.fullmatch(tag.lower())
            if tag in _SURE_TAGS or (is_spaced and not is_word):
                return tag, line[match.end() :].strip()
        return None, line.strip()

    return _read_up_to_ends(path, lines, parse_line, "TY", _RIS, named)


def read_web_of_science(path: Path, lines: Lines, named: Named) -> Table:
    def parse_line(line: str) -> tuple[str | None, str]:
        return (match[1], line[3:].strip()) if (match := _WOS_TAG.match(line)) else (None, line.strip())

    return _read_up_to_ends(path, lines, parse_line, "PT", _WEB_OF_SCIENCE, named)


def _read_up_to_ends(path: Path, lines: Lines, parse_line: ParseLine, kind: str, usual: Tags, named: Named) -> Table:
    """A record is all the fields up to an ER line. Its `kind` tag usually comes first, and comes only once."""
    texts = {*usual["title"], *usual["abstract"]}

    def records() -> Records:
        record: dict[str, list[str]] = {}
        place, length, field, above_kind = "", 0, [""], set[str]()
        for number, line in enumerate(lines(), 1):
            tag, text = parse_line(line.rstrip())
            if not record:
                if tag in (None, "ER"):  # exports put headings and links between their records
                    continue
                place, length, above_kind = f"line {number}", 0, set()
            length = _longer(length, line, path, place)
            if tag == kind and kind in record:
                raise InputError(f"{path}, {place}: the record has no ER line before line {number}")
            if tag in above_kind:
                raise InputError(f"{path}, {place}: the {tag} above {kind} may belong to the record before; move it")
            if tag == "ER":
                yield place, record
                record = {}
            elif tag or text:
                above_kind = texts & record.keys() if tag == kind else above_kind
                field = record.setdefault(tag, []) if tag else field
                field.append(text)
        if not record.keys().isdisjoint({kind, *texts}):
            raise InputError(f"{path}, {place}: the record has no ER line; the file may be cut short")

    return tagged_table(path, records(), usual, named)


def read_medline(path: Path, lines: Lines, named: Named) -> Table:
    from Bio import Medline

    def records() -> Records:
        for place, record in _split_at_pmids(path, lines()):
            if stray := next((line for line in record if line[4:5] != "-" and not line.startswith(" " * 6)), None):
                raise InputError(f"{path}, record at {place}: {stray[:40]!r} is neither a tag nor indented")
            if not record[0].startswith("PMID-") or sum(line.startswith("TI  -") for line in record) > 1:
                raise InputError(f"{path}, from {place} on: a record does not begin with its PMID")
            yield place, Medline.read(iter(record))

    return tagged_table(path, records(), _MEDLINE, named)


def _split_at_pmids(path: Path, lines: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """One record's lines at a time, so that a large export is never whole in memory."""
    place, length = "", 0
    record: list[str] = []
    for number, line in enumerate(lines, 1):
        line = _STANDARD_TAG.sub(r"\1  - ", line.rstrip())
        if line.startswith("PMID-") or (not record and line.startswith(("TI  -", "AB  -"))):
            if record:
                yield place, record
            place, record, length = f"line {number}", [line], 0
        elif record and line:
            length = _longer(length, line, path, place)
            record.append(line)
    if record:
        yield place, record


def _longer(length: int, line: str, path: Path, place: str) -> int:
    if length + len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{path}, {place}: the record is longer than {MAX_LINE_CHARACTERS:,} characters")
    return length + len(line)


def tagged_table(path: Path, records: Records, usual: Tags, named: Named) -> Table:
    """The usual columns, and one for each tag that the user named."""
    own = {name: (name, name.upper(), name.lower()) for name in chosen_names(named).values() if name not in usual}
    columns = usual | own

    def cell(record: Mapping[str, Any], tags: Sequence[str]) -> str:
        values = (record.get(tag, "") for tag in tags)
        return next(filter(None, ((v if isinstance(v, str) else " ".join(v)).strip() for v in values)), "")

    def rows() -> Iterator[tuple[str, Sequence[Any]]]:
        unseen = list(own)
        for place, record in records:
            unseen = [name for name in unseen if not any(tag in record for tag in own[name])]
            yield place, [cell(record, tags) or None for tags in columns.values()]
        if unseen:
            raise InputError(f"{path} has no record with the field {unseen[0]!r}")

    return Table(list(columns), rows())
