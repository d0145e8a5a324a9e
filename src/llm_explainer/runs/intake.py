"""From rows to documents. They wait in a temporary database, so that memory does not grow with the file."""

import json
import math
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record, digest
from llm_explainer.runs.labels import LabelMap, spelling
from llm_explainer.runs.options import AS_PAIR, PLACEHOLDER, InputOptions
from llm_explainer.runs.readers.choice import SAMPLE_ROWS, ColumnChoice
from llm_explainer.runs.readers.columns import NO_VALUE, USUAL_NAMES, Named, Table
from llm_explainer.runs.readers.folders import open_folder
from llm_explainer.runs.readers.sources import Source, describe, open_table

_EXAMPLES = 5
_NO_ABSTRACT = re.compile(r"\[?(no abstract( is)?( available)?|abstract (not |un)available)\.?\]?\.?", re.IGNORECASE)


class Document(NamedTuple):
    id: str
    text: str
    pair: str | None
    label: str | None
    group: str | None
    title_only: bool

    @property
    def segments(self) -> tuple[str, ...]:
        return (self.text, self.pair) if self.pair else (self.text,)


class InputReport(Record):
    """`with_text` counts the records that can be explained, which is `with_abstract` plus `title_only`."""

    records: int
    with_text: int
    with_abstract: int
    title_only: int
    without_text: int
    duplicates: int
    clashing_ids: int
    documents: int
    examples: dict[str, list[str]]
    columns: dict[str, str]
    join: str | None
    notes: tuple[str, ...]
    labels: dict[str, str | None] = Field(default_factory=dict)
    conflicting_labels: int = 0
    conflicting_groups: int = 0


class Intake:
    def __init__(self, source: Source, options: InputOptions) -> None:
        self._join = options.join
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}
        self._columns: dict[str, str] = {}
        self._labels: dict[str, None] = {}  # those of the whole input, in order
        self._conflicts: set[tuple[str, str]] = set()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE documents (id PRIMARY KEY, text, pair, label, grp, title_only)")
        named = {role: getattr(options, f"{role}_column") for role in USUAL_NAMES}
        notes: list[str] = []
        for name, table in _tables(source, named, options):
            self._read(name, table, named)
            notes += table.notes
        counts = self._counts
        with_text = counts["with_abstract"] + counts["title_only"]
        self.report = InputReport(
            **{name: counts[name] for name in ("with_abstract", "title_only", "without_text", "duplicates")},
            **{name: counts[name] for name in ("clashing_ids", "conflicting_labels", "conflicting_groups")},
            records=with_text + counts["without_text"],
            with_text=with_text,
            documents=with_text - counts["duplicates"],
            examples=self._examples,
            columns=self._columns,
            join=options.join if {"title", "text"} <= self._columns.keys() else None,
            notes=tuple(notes),
        )
        if not with_text:
            raise InputError(f"{describe(source)} has no record with a text")

    def __iter__(self) -> Iterator[Document]:
        return map(Document._make, self._database.execute("SELECT * FROM documents ORDER BY rowid"))

    def shuffled(self, seed: int, at_a_time: int) -> Iterator[list[Document]]:
        """In an order that depends on the seed and the ids, and not on the file's order."""
        self._database.create_function("shuffled", 1, lambda name: digest(seed, name))
        with closing(self._database.execute("SELECT * FROM documents ORDER BY shuffled(id)")) as rows:
            while some := rows.fetchmany(at_a_time):
                yield [Document._make(row) for row in some]

    def keep_only(self, ids: Sequence[str], notes: Sequence[str]) -> None:
        self._database.execute(
            "DELETE FROM documents WHERE id NOT IN (SELECT value FROM json_each(?))", [json.dumps(ids)]
        )
        self.report = self.report.model_copy(update={"documents": len(ids), "notes": (*self.report.notes, *notes)})

    def map_labels(self, labels: LabelMap) -> None:
        """Labels that mean none of the model's are dropped, and the report lists them."""
        mapped = labels.of(self._labels)
        self._database.create_function("mapped", 1, mapped.get)
        self._database.execute("UPDATE documents SET label = mapped(label) WHERE label NOT NULL")
        self.report = self.report.model_copy(update={"labels": mapped})

    def close(self) -> None:
        self._database.close()

    def _read(self, source: str, table: Table, named: Named) -> None:
        if not any(table.header):
            raise InputError(f"{source} is empty")
        sample = list(islice(table.rows, SAMPLE_ROWS))
        choice = ColumnChoice(table.header, [cells for _, cells in sample], named, source)
        if "pair" in choice.columns and self._join == AS_PAIR:
            raise InputError(f"{source} has a pair column, so title and abstract cannot be the pair too")
        for role, number in choice.columns.items():
            self._columns.setdefault(role, table.header[number])
        for place, cells in chain(sample, table.rows):
            where = f"{source}, {place}"
            if any(str(cell).strip() for cell in cells[len(table.header) :]):
                raise InputError(f"{where}: more cells than the header; a text may lack its quotation marks")
            values = {role: _cell(cells, n, role, where) for role, n in choice.columns.items()}
            for role, n in choice.rivals:
                if n < len(cells) and isinstance(cells[n], dict | bytes):
                    continue
                if _cell(cells, n, role, where) not in ("", values[role]):
                    raise choice.doubt(role, n, place)
            if any(cell is None or str(cell).strip() for cell in cells):  # a blank line is no record
                self._take(place, values)

    def _take(self, place: str, values: dict[str, str]) -> None:
        title, text = values.get("title", ""), values.get("text", "")
        if not (title or text):
            self._count("without_text", values.get("id") or place)
            return
        self._count("with_abstract" if text else "title_only", None if text else values.get("id") or place)
        pair = values.get("pair") or None
        if title and text and self._join == AS_PAIR:
            text, pair = title, text
        elif title and text:
            text = PLACEHOLDER.sub(lambda match: title if match[1] == "title" else values["text"], self._join)
        label, group = values.get("label") or None, values.get("group") or None
        self._labels |= {label: None} if label else {}
        self._store(Document(values.get("id", ""), text or title, pair, label, group, title_only=not text))

    def _store(self, document: Document) -> None:
        """A repeated record is kept once. Another text under a known id is kept too, under a longer id."""
        content = digest(document.text, document.pair)[:12]
        for name in [document.id, f"{document.id}#{content}"] if document.id else [content]:
            known = self._database.execute(
                "SELECT text, pair, label, grp FROM documents WHERE id = ?", [name]
            ).fetchone()
            if known is None:
                self._database.execute("INSERT INTO documents VALUES (?,?,?,?,?,?)", document._replace(id=name))
                if document.id not in ("", name):
                    self._count("clashing_ids", document.id)
                return
            if known[:2] == (document.text, document.pair):
                self._count("duplicates", name)
                label = self._agreed("conflicting_labels", name, known[2], document.label)
                group = self._agreed("conflicting_groups", name, known[3], document.group)
                self._database.execute("UPDATE documents SET label = ?, grp = ? WHERE id = ?", [label, group, name])
                return

    def _agreed(self, kind: str, name: str, known: str | None, new: str | None) -> str | None:
        """What a record and its repeats say, so that their order does not matter. If they disagree, nothing."""
        if known and new and spelling(known) != spelling(new):
            self._conflicts.add((kind, name))
            self._count(kind, name)
        return None if (kind, name) in self._conflicts else known or new

    def _count(self, kind: str, example: str | None) -> None:
        self._counts[kind] += 1
        if example and self._counts[kind] <= _EXAMPLES:
            self._examples.setdefault(kind, []).append(example)


def _tables(source: Source, named: Named, options: InputOptions) -> Iterator[tuple[str, Table]]:
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112  (a long text may be given)
        return open_folder(Path(source), named, options.encoding, options.sheet)
    return iter([(describe(source), open_table(source, named, options.encoding, options.sheet))])


def _cell(cells: Sequence[Any], column: int, role: str, where: str) -> str:
    value = cells[column] if column < len(cells) else None
    if isinstance(value, list) and role == "text" and all(isinstance(part, str) for part in value):
        value = " ".join(value)  # some data sets keep an abstract as a list of sentences
    if isinstance(value, list | dict | bytes) and role in ("text", "title", "pair"):
        raise InputError(f"{where}: the {role} is a {type(value).__name__}, not a string")
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    text = "" if value is None else str(value).strip()
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{where}: the {role} holds half of a surrogate pair") from None
    return "" if text in NO_VALUE or (role == "text" and _NO_ABSTRACT.fullmatch(text)) else text
