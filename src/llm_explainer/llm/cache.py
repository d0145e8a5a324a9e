"""Paid replies on disk: text only, never pickled, never evicted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import diskcache
from platformdirs import user_cache_path

from llm_explainer.core.errors import StorageError, first_line
from llm_explainer.core.records import digest
from llm_explainer.llm.chat import ChatModel, Form, Provider, Reply, Request

FORMAT = 1


def default_folder() -> Path:
    return Path(os.environ.get("LLM_EXPLAINER_CACHE") or user_cache_path("llm-explainer"))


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


class Store:
    """Text under keys made from any JSON values. With no folder, it lasts as long as the object."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._entries: Any = {}
        if folder is not None:
            with self._errors():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (versioned := folder / f"v{FORMAT}").mkdir(mode=0o700, exist_ok=True)
                self._entries = diskcache.Cache(
                    str(versioned), disk=_TextDisk, eviction_policy="none", sqlite_synchronous=2
                )

    def get(self, *key: Any) -> str | None:
        with self._errors():
            value: str | None = self._entries.get(digest(*key))
        return value

    def put(self, *key: Any, value: str) -> None:
        with self._errors():
            self._entries[digest(*key)] = value

    def close(self) -> None:
        if self._folder is not None:
            self._entries.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, sqlite3.Error, diskcache.Timeout) as error:
            raise StorageError(f"cannot use the cache in {self._folder}: {first_line(error)}") from None


@dataclass
class Cached:
    """Keyed on the endpoint, the request's body and the repeat number, and nothing else."""

    model: ChatModel
    provider: Provider
    store: Store
    repeat: int = 0

    def known(self, request: Request) -> Reply | None:
        stored = self.store.get(*self._key(request))
        if stored is None:
            return None
        return Reply.model_validate_json(stored).model_copy(update={"usd": 0.0, "cached": True})

    def complete(self, request: Request, form: Form) -> Reply:
        reply = self.known(request)
        if reply is None:
            reply = self.model.complete(request, form)
            self.store.put(*self._key(request), value=reply.model_dump_json())
        return reply

    def _key(self, request: Request) -> tuple[Any, ...]:
        body = self.provider.body(request)
        body.pop("service_tier", None)  # it sets the price, not the answer
        return self.provider.endpoint, body, self.repeat
