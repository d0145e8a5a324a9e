"""Paid answers on disk: JSON text only, never pickled, never evicted."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diskcache

from llm_explainer.core.errors import StorageError, first_line
from llm_explainer.core.records import digest, make_private

FORMAT = 1


class _TextDisk(diskcache.Disk):  # type: ignore[misc]
    """diskcache would unpickle any row marked as pickled, and so run code for whoever can write there."""

    def put(self, key: Any) -> tuple[str, bool]:
        return _text(key), True

    def get(self, key: Any, raw: bool) -> str:
        return _text(key, raw)

    def store(self, value: Any, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, _text(value)

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        return _text(value, mode == diskcache.core.MODE_RAW)

    def remove(self, file_path: str) -> None:
        """We write no files, so a row that names one must not have it deleted."""


def _text(value: Any, plain: bool = True) -> str:
    if type(value) is not str or not plain:
        raise ValueError("it holds something other than text")
    return value


class Cache:
    """JSON values under keys made of JSON values. With no folder, it lasts as long as the object."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._opening = folder, threading.Lock()
        self._entries: Any = {} if folder is None else None

    def get(self, key: Sequence[Any]) -> Any:
        """None if nothing is stored under the key."""
        with self._opened() as entries:
            return json.loads(entries.get(digest(*key), "null"))

    def put(self, key: Sequence[Any], value: Any) -> None:
        with self._opened() as entries:
            entries[digest(*key)] = json.dumps(value)

    def close(self) -> None:
        if isinstance(self._entries, diskcache.Cache):
            self._entries.close()

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """The folder is made on first use, so work that pays for nothing needs none."""
        try:
            with self._opening:
                if self._entries is None and self._folder is not None:
                    self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    (versioned := self._folder / f"v{FORMAT}").mkdir(mode=0o700, exist_ok=True)
                    make_private(versioned / "cache.db")
                    self._entries = diskcache.Cache(
                        str(versioned), disk=_TextDisk, eviction_policy="none", sqlite_synchronous=2
                    )
            yield self._entries
        except (OSError, ValueError, sqlite3.Error, diskcache.Timeout) as error:
            raise StorageError(f"cannot use the cache in {self._folder}: {first_line(error)}") from None
