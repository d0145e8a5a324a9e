"""A run's folder: its documents, and one result for each of them and each method. docs/runs.md has the format."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import filelock
from pydantic import BaseModel, TypeAdapter

from llm_explainer.core.database import Database, now
from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.explanation import Explanation, Faithfulness
from llm_explainer.core.records import PRIVATE
from llm_explainer.metering.cassette import Exchange
from llm_explainer.runs import roster
from llm_explainer.runs.intake import Document

Item = TypeVar("Item")

FORMAT = 3  # format 2 lacks the table `absent`, and format 1 also the algorithms' versions
RUN_FILE, LOCK_FILE = "run.sqlite", "run.lock"
_MAX_RECORD_BYTES = 500_000_000
_SCHEMA = f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL, pair TEXT, label TEXT, grp TEXT,
    title_only INTEGER NOT NULL);
CREATE TABLE results (
    document INTEGER NOT NULL REFERENCES documents, method TEXT NOT NULL, error TEXT, target TEXT,
    aopc REAL, gap REAL, floor_aopc REAL, seconds REAL, finished TEXT NOT NULL, versions TEXT NOT NULL,
    explanation BLOB, transcript BLOB, PRIMARY KEY (document, method));
CREATE TABLE {roster.ABSENT_TABLE};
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


class _Scored(BaseModel):
    """An explanation's figures alone, which are quicker to read than its units."""

    faithfulness: Faithfulness


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At even steps from the first to the last."""
    count = min(most, len(items))
    return [items[step * (len(items) - 1) // max(1, count - 1)] for step in range(count)]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder, and keeps other processes from working on it."""
    lock = filelock.FileLock(path / LOCK_FILE, mode=PRIVATE, blocking=False)  # freed if the process dies
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is working on {path}; wait for it to end") from None
    except OSError as error:
        raise StorageError(f"cannot use the folder {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """What it reads is of the documents in the last input, unless it says otherwise."""

    def __init__(self, path: Path, database: Database) -> None:
        self.path, self.database = path, database
        if not database.all("SELECT 1 FROM sqlite_master WHERE name = 'absent'"):  # an older format, perhaps read-only
            database.all(f"CREATE TEMP TABLE {roster.ABSENT_TABLE}")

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
        with locked(path), closing(Database(path / RUN_FILE, FORMAT, _SCHEMA)) as database:
            yield cls(path, database)

    def facts(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self.database.all("SELECT * FROM facts ORDER BY rowid")}

    def store_facts(self, facts: Mapping[str, Any]) -> None:
        """A fact that is None is removed."""
        with self.database.transaction() as connection:
            update = "INSERT INTO facts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2"
            connection.executemany(update, [(name, json.dumps(value)) for name, value in facts.items()])
            connection.execute("DELETE FROM facts WHERE value = 'null'")

    def methods(self, *, failed_too: bool = False, absent_too: bool = False) -> list[str]:
        """Those with at least one result, in the order in which they were added."""
        query = """SELECT name FROM facts WHERE name IN (SELECT DISTINCT 'method ' || method FROM results
            INDEXED BY progress WHERE (? OR error IS NULL) AND (? OR document NOT IN absent)) ORDER BY rowid"""
        names = self.database.all(query, [failed_too, absent_too])
        return [name.removeprefix("method ") for (name,) in names]

    def count_documents(self) -> int:
        return int(self.database.all("SELECT count(*) FROM documents WHERE number NOT IN absent")[0][0])

    def match(self, documents: Iterable[Document]) -> roster.Overlap:
        """Sets an input beside the stored documents, and changes nothing. The next three methods work on that input."""
        with self.database.transaction() as connection:
            return roster.match(connection, documents)

    def adopt(self, facts: Mapping[str, Any]) -> None:
        """Makes it the run's input, with these facts: all of that, or none."""
        with self.database.transaction() as connection:
            connection.execute("BEGIN")
            connection.execute(f"PRAGMA user_version = {FORMAT}")  # from here on, an older release could not read it
            roster.adopt(connection)
            self.store_facts(facts)

    def finished_methods(self, document_id: str) -> set[str]:
        query = """SELECT method FROM input JOIN results INDEXED BY progress ON document = number
            WHERE id = ? AND error IS NULL"""
        return {method for (method,) in self.database.all(query, [document_id])}

    def count_waiting(self, methods: Sequence[str]) -> int:
        """Queue the documents that lack one of these results, with those that have failed before last."""
        results = (
            f"FROM results INDEXED BY progress WHERE document = number AND method IN ({','.join('?' * len(methods))})"
        )
        with self.database.transaction() as connection:
            connection.execute("DROP TABLE IF EXISTS temp.queue")
            connection.execute(
                f"""CREATE TEMP TABLE queue AS SELECT number FROM input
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
            FROM documents CROSS JOIN results ON document = number
            WHERE number NOT IN absent {"" if document_id is None else "AND id = ?"} ORDER BY number, results.rowid"""
        for *fields, method, packed, error, seconds in self.database.each(query, [document_id] if document_id else []):
            explanation = self._unpack(packed, Explanation.model_validate_json) if packed else None
            yield Document._make(fields), MethodOutcome(method, explanation, error, seconds)

    def some_explanations(self, most: int) -> Iterator[Explanation]:
        """One for each of so many documents, from the oldest to the newest, whether they are absent or not."""
        query = "SELECT min(rowid) FROM results INDEXED BY progress WHERE error IS NULL GROUP BY document"
        for row in spread(self.database.all(query), most):
            ((packed,),) = self.database.all("SELECT explanation FROM results WHERE rowid = ?", row)
            yield self._unpack(packed, Explanation.model_validate_json)

    def has_masking(self) -> bool:
        """Whether the classifier has a mask token. The columns of `results` are then under masking."""
        return any("mask" in result.classifier.removals for result in self.some_explanations(1))

    def mean_gaps_under_deletion(self) -> dict[tuple[str, str], float]:
        """By method and target. It reads every scored explanation, since no column need hold that gap."""
        query = "SELECT method, target, explanation FROM results WHERE gap NOT NULL AND document NOT IN absent"
        gaps = defaultdict(list)
        for method, target, packed in self.database.each(query):
            gaps[method, target].append(self._unpack(packed, _Scored.model_validate_json).faithfulness.deletion.gap)
        return {key: fmean(values) for key, values in gaps.items()}

    def transcript(self, document_id: str, method: str) -> tuple[Exchange, ...]:
        query = """SELECT transcript FROM results JOIN documents ON document = number
            WHERE id = ? AND method = ? AND number NOT IN absent"""
        rows = self.database.all(query, [document_id, method])
        if not rows:
            raise InputError(f"{self.path} has no result of {method} for the document {document_id!r}")
        return self._unpack(rows[0][0], _TRANSCRIPT.validate_json) if rows[0][0] else ()

    def _unpack(self, packed: bytes, validate: Any) -> Any:
        try:
            return validate(zlib.decompressobj().decompress(packed, _MAX_RECORD_BYTES))
        except (zlib.error, ValueError, TypeError):
            raise StorageError(f"{self.path / RUN_FILE} holds a damaged record") from None
