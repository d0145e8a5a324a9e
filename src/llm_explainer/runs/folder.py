"""A run's folder: its documents, and one result for each of them and each method. docs/runs.md has the format."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from pydantic import TypeAdapter

from llm_explainer.core.database import Database, now
from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.explanation import Explanation
from llm_explainer.metering.cassette import Exchange
from llm_explainer.runs.intake import Document

FORMAT = 2  # it has the tables of format 1, and its facts and results say which versions made them
RUN_FILE, LOCK_FILE = "run.sqlite", "run.lock"
_MAX_RECORD_BYTES = 500_000_000
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL, pair TEXT, label TEXT, grp TEXT,
    title_only INTEGER NOT NULL);
CREATE TABLE results (
    document INTEGER NOT NULL REFERENCES documents, method TEXT NOT NULL, error TEXT, target TEXT,
    aopc REAL, gap REAL, floor_aopc REAL, seconds REAL, finished TEXT NOT NULL, versions TEXT NOT NULL,
    explanation BLOB, transcript BLOB, PRIMARY KEY (document, method));
CREATE INDEX progress ON results (document, method, error, target, aopc, gap, floor_aopc)
"""
_DOCUMENT = "id, text, pair, label, grp, title_only"
_TRANSCRIPT = TypeAdapter(tuple[Exchange, ...])


@dataclass(frozen=True)
class MethodOutcome:
    """Of one method on one document: an explanation, or the error that came instead. `seconds` omits scoring."""

    method: str
    explanation: Explanation | None = None
    error: str | None = None
    seconds: float = 0.0
    the_documents_fault: bool = False


class RunFolder:
    def __init__(self, path: Path, database: Database) -> None:
        self.path, self.database = path, database

    @classmethod
    @contextmanager
    def reading(cls, path: Path) -> Iterator["RunFolder"]:
        """Safe while another process writes."""
        if not (path / RUN_FILE).is_file():
            raise InputError(f"{path} holds no run")
        database = Database(path / RUN_FILE, FORMAT)
        try:
            yield cls(path, database)
        finally:
            database.close()

    @classmethod
    @contextmanager
    def writing(cls, path: Path) -> Iterator["RunFolder"]:
        lock = filelock.FileLock(path / LOCK_FILE, blocking=False)  # the system frees it if the process dies
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another process is working on {path}; wait for it to end") from None
        except OSError as error:
            raise StorageError(f"cannot use the folder {path}: {error.strerror}") from None
        try:
            database = Database(path / RUN_FILE, FORMAT, _SCHEMA)
            try:
                yield cls(path, database)
            finally:
                database.close()
        finally:
            lock.release()

    def facts(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self.database.all("SELECT * FROM facts ORDER BY rowid")}

    def methods(self, *, failed_too: bool = False) -> list[str]:
        """Those with at least one result, in the order in which they were added."""
        query = "SELECT DISTINCT 'method ' || method FROM results INDEXED BY progress WHERE ? OR error IS NULL"
        names = self.database.all(f"SELECT name FROM facts WHERE name IN ({query}) ORDER BY rowid", [failed_too])
        return [name.removeprefix("method ") for (name,) in names]

    def count_documents(self) -> int:
        return int(self.database.all("SELECT count(*) FROM documents")[0][0])

    def check_text(self, document: Document) -> int | None:
        """The document's number, or None if it is new. Raises if its results are of another text."""
        query = """SELECT number, text = ? AND pair IS ? OR NOT EXISTS
            (SELECT 1 FROM results WHERE document = number AND error IS NULL) FROM documents WHERE id = ?"""
        for number, unchanged in self.database.all(query, [document.text, document.pair, document.id]):
            if not unchanged:
                raise InputError(
                    f"the text of document {document.id!r} is not the one explained in {self.path}; "
                    "give it another id, or use another --out"
                )
            return int(number)
        return None

    def extend(self, facts: Mapping[str, Any], documents: Iterable[Document]) -> None:
        """Add these, all or none, and make the documents the ones that `count_waiting` goes through."""
        with self.database.transaction() as connection:
            connection.execute("CREATE TEMP TABLE IF NOT EXISTS wanted (number INTEGER PRIMARY KEY)")
            connection.execute("DELETE FROM wanted")
            connection.execute(f"PRAGMA user_version = {FORMAT}")  # from here on, an older release could not read it
            update = "INSERT INTO facts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2"
            connection.executemany(update, [(name, json.dumps(value)) for name, value in facts.items()])
            for document in documents:
                self.check_text(document)
                connection.execute(
                    f"""INSERT INTO documents ({_DOCUMENT}) VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                    SET text = ?2, pair = ?3, label = coalesce(?4, label), grp = coalesce(?5, grp), title_only = ?6""",
                    document,
                )
                connection.execute("INSERT INTO wanted SELECT number FROM documents WHERE id = ?", [document.id])

    def finished_methods(self, number: int | None) -> set[str]:
        query = "SELECT method FROM results INDEXED BY progress WHERE document = ? AND error IS NULL"
        return {method for (method,) in self.database.all(query, [number])}

    def count_waiting(self, methods: Sequence[str]) -> int:
        """Queue the documents that lack one of these results, with those that have failed before last."""
        results = (
            f"FROM results INDEXED BY progress WHERE document = number AND method IN ({','.join('?' * len(methods))})"
        )
        with self.database.transaction() as connection:
            connection.execute("DROP TABLE IF EXISTS temp.queue")
            connection.execute(
                f"""CREATE TEMP TABLE queue AS SELECT number FROM wanted
                WHERE (SELECT count(*) {results} AND error IS NULL) < {len(methods)}
                ORDER BY EXISTS (SELECT 1 {results} AND error NOT NULL), number""",
                [*methods, *methods],
            )
        return int(self.database.all("SELECT count(*) FROM queue")[0][0])

    def queued(self, place: int) -> tuple[int, Document]:
        query = f"SELECT number, {_DOCUMENT} FROM queue JOIN documents USING (number) WHERE queue.rowid = ?"
        number, *fields = self.database.all(query, [place + 1])[0]
        return number, Document._make(fields)

    def store(self, number: int, outcome: MethodOutcome, transcript: tuple[Exchange, ...], packages: str) -> None:
        result = outcome.explanation
        scores = result.faithfulness if result else None
        figures = (scores.main.aopc, scores.main.gap, scores.random_floor.main.aopc) if scores else (None,) * 3
        row = [number, outcome.method, outcome.error, result and result.target, *figures, outcome.seconds, now()]
        row += [packages, result and zlib.compress(result.model_dump_json().encode(), 1)]
        row += [zlib.compress(_TRANSCRIPT.dump_json(transcript, exclude_defaults=True)) if transcript else None]
        with self.database.transaction() as connection:
            connection.execute(f"INSERT OR REPLACE INTO results VALUES ({','.join('?' * len(row))})", row)

    def outcomes(self, document_id: str | None = None) -> Iterator[tuple[Document, MethodOutcome]]:
        """By document, in the order in which they were added."""
        query = f"""SELECT {_DOCUMENT}, method, explanation, error, seconds
            FROM documents CROSS JOIN results ON document = number {"" if document_id is None else "WHERE id = ?"}
            ORDER BY number, results.rowid"""
        for *fields, method, packed, error, seconds in self.database.each(query, [document_id] if document_id else []):
            explanation = self._unpack(packed, Explanation.model_validate_json) if packed else None
            yield Document._make(fields), MethodOutcome(method, explanation, error, seconds)

    def transcript(self, document_id: str, method: str) -> tuple[Exchange, ...]:
        query = "SELECT transcript FROM results JOIN documents ON document = number WHERE id = ? AND method = ?"
        rows = self.database.all(query, [document_id, method])
        if not rows:
            raise InputError(f"{self.path} has no result of {method} for the document {document_id!r}")
        return self._unpack(rows[0][0], _TRANSCRIPT.validate_json) if rows[0][0] else ()

    def _unpack(self, packed: bytes, validate: Any) -> Any:
        try:
            return validate(zlib.decompressobj().decompress(packed, _MAX_RECORD_BYTES))
        except (zlib.error, ValueError, TypeError):
            raise StorageError(f"{self.path / RUN_FILE} holds a damaged record") from None
