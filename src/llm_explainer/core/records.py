"""The base of our validated records, and reading them from users' files."""

import hashlib
import json
import os
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError

from llm_explainer.core.errors import InputError, StorageError, first_line

MAX_FILE_BYTES = 1_000_000
PRIVATE = 0o600


def _stop_at_first_fault(schema: Any) -> None:
    """Only the first is shown, and listing each of a million faulty items would take gigabytes."""
    if isinstance(schema, dict) and schema.get("type") in ("list", "tuple", "dict"):
        schema["fail_fast"] = True
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _stop_at_first_fault(part)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        _stop_at_first_fault(schema := handler(source))
        return schema

    @classmethod
    def checked(cls, data: Any, source: str) -> Self:
        """Validate what a user gave, with a one-line error that starts with `source`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{source}: {first_problem(error)}") from None

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        """From its fields' values, in order."""
        return cls.model_validate(dict(zip(cls.model_fields, row, strict=True)))


def is_unset(value: Any) -> bool:
    """For a field that is left out when it is empty, as it was before the field existed."""
    return not value


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown")
    return f"{place}: {message}" if place else message


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise InputError(f"{path} is larger than the limit of {limit:,} bytes")
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> Any:
    return _parse(path, read_text(path), tomllib.loads, "TOML")


def read_json(path: Path, limit: int) -> Any:
    return _parse(path, read_text(path, limit), json.loads, "JSON")


def _parse(path: Path, text: str, loads: Callable[[str], Any], language: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid {language}: {first_line(error)}") from None


def make_private(path: Path) -> None:
    """Makes a file of ours that only its owner can open, whatever the folder allows, or closes one that exists."""
    try:
        path.touch(PRIVATE, exist_ok=False)
    except FileExistsError:
        with suppress(PermissionError):  # it is a colleague's, or the disk knows no modes
            path.chmod(PRIVATE)


@contextmanager
def replacing(path: Path, *, private: bool = True) -> Iterator[Path]:
    """A file to write, which then takes the place of `path`: whole, or not at all."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        if private:
            make_private(unfinished)
        yield unfinished
        unfinished.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or first_line(error)}") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


def digest(*parts: Any) -> str:
    # Keys stay unsorted: the order of a schema's properties changes an LLM's reply.
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
