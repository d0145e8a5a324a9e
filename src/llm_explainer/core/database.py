"""A SQLite file that threads share, with a format version and errors that say what to do."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.records import make_private


class Database:
    def __init__(self, path: Path | None, format: int, schema: str | None = None, *, durable: bool = False) -> None:
        """With no `schema` it is only read. A `durable` commit survives a power cut; any survives a crash.

        With no `path` it is in memory.
        """
        self._path, self._lock = path, threading.RLock()
        with self._errors():
            if path and schema is not None:
                _make_private(path)
            self._connection = sqlite3.connect(self._address(schema), uri=True, timeout=60, check_same_thread=False)
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if version > format:
                raise InputError(f"{path} has run format {version}; upgrade llm-explainer to read it")
            if schema is not None:
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                if not version:
                    self._connection.executescript(f"BEGIN; {schema}; PRAGMA user_version = {format}; COMMIT")

    def _address(self, schema: str | None) -> str:
        if self._path is None:
            return ":memory:"
        address = self._path.resolve().as_uri()
        if schema is not None:
            return address
        # A finished run may be on a read-only disk, where SQLite cannot make its helper files.
        frozen = not os.access(self._path.parent, os.W_OK) and not Path(f"{self._path}-wal").exists()
        return f"{address}?mode=ro&immutable={int(frozen)}"

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors(), self._connection:
            yield self._connection

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads that see the same state, although a run goes on writing."""
        with self.transaction() as connection:
            connection.execute("BEGIN")
            yield

    def all(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._lock, self._errors():
            return self._connection.execute(query, values).fetchall()

    def each(self, query: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        with self._errors():
            # Through a generator, since closing the cursor itself fails once its database is closed.
            yield from (row for row in self._connection.execute(query, values))

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"cannot use {self._path}: {error}") from None


def _make_private(path: Path) -> None:
    """SQLite gives new helper files the database's mode, but a crash may have left older ones."""
    try:
        for file in (path, *filter(Path.exists, (Path(f"{path}-wal"), Path(f"{path}-shm")))):
            make_private(file)
    except OSError as error:
        raise StorageError(f"cannot use {path}: {error.strerror}") from None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
