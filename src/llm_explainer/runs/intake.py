"""From rows to documents. They wait in a temporary database, so that memory does not grow with the file."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from pydantic import Field

from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record, digest
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import AS_PAIR, PLACEHOLDER, InputOptions
from llm_explainer.runs.readers.columns import NO_VALUE, USUAL_NAMES, find_columns
from llm_explainer.runs.readers.sources import Source, describe, open_table

_EXAMPLES = 5


class Document(NamedTuple):
    id: str
    text: str
    pair: str | None
    label: str | None
    group: str | None
    title_only: bool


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


class Intake:
    def __init__(self, source: Source, options: InputOptions) -> None:
        self._source, self._join = describe(source), options.join
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE documents (id PRIMARY KEY, text, pair, label, grp, title_only)")
        named = {role: getattr(options, f"{role}_column") for role in USUAL_NAMES}
        table = open_table(source, named, options.encoding, options.sheet)
        if not any(table.header):
            raise InputError(f"{self._source} is empty")
        columns = find_columns(table.header, named, self._source)
        if "pair" in columns and options.join == AS_PAIR:
            raise InputError(f"{self._source} has a pair column, so title and abstract cannot be the pair too")
        for place, cells in table.rows:
            self._take(place, cells, columns, len(table.header))
        counts = self._counts
        with_text = counts["with_abstract"] + counts["title_only"]
        self.report = InputReport(
            **{name: counts[name] for name in ("with_abstract", "title_only", "without_text", "duplicates")},
            clashing_ids=counts["clashing_ids"],
            records=with_text + counts["without_text"],
            with_text=with_text,
            documents=with_text - counts["duplicates"],
            examples=self._examples,
            columns={role: table.header[number] for role, number in columns.items()},
            join=options.join if {"title", "text"} <= columns.keys() else None,
            notes=tuple(table.notes),
        )
        if not with_text:
            raise InputError(f"{self._source} has no record with a text")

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
        theirs = self._database.execute("SELECT DISTINCT label FROM documents WHERE label NOT NULL").fetchall()
        mapped = {label: labels.find(label) for (label,) in theirs}
        self._database.create_function("mapped", 1, mapped.get)
        self._database.execute("UPDATE documents SET label = mapped(label) WHERE label NOT NULL")
        self.report = self.report.model_copy(update={"labels": mapped})

    def close(self) -> None:
        self._database.close()

    def _take(self, place: str, cells: Sequence[Any], columns: dict[str, int], width: int) -> None:
        if any(str(cell).strip() for cell in cells[width:]):
            raise InputError(
                f"{self._source}, {place}: more cells than the header; a text may lack its quotation marks"
            )
        values = {role: self._cell(cells[n], role, place) if n < len(cells) else "" for role, n in columns.items()}
        title, text = values.get("title", ""), values.get("text", "")
        if not (title or text):
            if any(cell is None or str(cell).strip() for cell in cells):  # a blank line is no record
                self._count("without_text", values.get("id") or place)
            return
        self._count("with_abstract" if text else "title_only", None if text else values.get("id") or place)
        pair = values.get("pair") or None
        if title and text and self._join == AS_PAIR:
            text, pair = title, text
        elif title and text:
            text = PLACEHOLDER.sub(lambda match: title if match[1] == "title" else values["text"], self._join)
        label, group = values.get("label") or None, values.get("group") or None
        self._store(Document(values.get("id", ""), text or title, pair, label, group, title_only=not text))

    def _store(self, document: Document) -> None:
        """A repeated record is kept once. Another text under a known id is kept too, under a longer id."""
        content = digest(document.text, document.pair)[:12]
        for name in [document.id, f"{document.id}#{content}"] if document.id else [content]:
            known = self._database.execute("SELECT text, pair FROM documents WHERE id = ?", [name]).fetchone()
            if known is None:
                self._database.execute("INSERT INTO documents VALUES (?,?,?,?,?,?)", document._replace(id=name))
                if document.id not in ("", name):
                    self._count("clashing_ids", document.id)
                return
            if known == (document.text, document.pair):
                self._count("duplicates", name)
                return

    def _cell(self, value: Any, role: str, place: str) -> str:
        if isinstance(value, list) and role == "text" and all(isinstance(part, str) for part in value):
            value = " ".join(value)  # some data sets keep an abstract as a list of sentences
        if isinstance(value, list | dict | bytes) and role in ("text", "title", "pair"):
            raise InputError(f"{self._source}, {place}: the {role} is a {type(value).__name__}, not a string")
        if isinstance(value, float):
            value = None if math.isnan(value) else int(value) if value.is_integer() else value
        text = "" if value is None else str(value).strip()
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{self._source}, {place}: the {role} holds half of a surrogate pair") from None
        return "" if text in NO_VALUE else text

    def _count(self, kind: str, example: str | None) -> None:
        self._counts[kind] += 1
        if example and self._counts[kind] <= _EXAMPLES:
            self._examples.setdefault(kind, []).append(example)
