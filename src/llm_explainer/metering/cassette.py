"""The cassette file: one call's example, its classifier's answers, its LLM's replies and its stages' outputs."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import Field, JsonValue

from llm_explainer.core.chat import GenerateConfig, Message, Reply, Request, shared_length
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Example, check_unit_count
from llm_explainer.core.records import Record, read_json, replacing
from llm_explainer.core.versions import Versions

FORMAT: Final = 5  # its stages and example have fields that formats 2 to 4 lack, each with a default
MAX_CASSETTE_BYTES = 200_000_000
MAX_MESSAGES = 10_000_000  # in all requests together, each of which repeats the one before

_NUMBER_LIST = re.compile(r"\[\n[-\d.e+,\s]+\]")
_SPAN = re.compile(r'\{\n\s+"text": .*,\n\s+"start": \d+,\n\s+"end": \d+(,\n\s+"segment": 1)?\n\s+\}')


class Exchange(Record):
    """A request and its reply. The request starts with the first `keeps` messages of the exchange before
    (its reply included), and has that one's `demands` if it states none."""

    keeps: int = Field(ge=0)
    adds: tuple[Message, ...]
    demands: GenerateConfig | None = None
    reply: Reply


class StoredStage(Record):
    """`options` are those that the user gave, and `inputs` is a digest of all else that the output follows from."""

    stage: str
    versions: Versions
    options: dict[str, JsonValue] = Field(default_factory=dict)
    inputs: str
    output: dict[str, JsonValue]


class Cassette(Record):
    cassette: Literal[1, 2, 3, 4, 5]
    llm: str | None
    methods: dict[str, str]  # from the name that was given to the version that ran
    options: dict[str, JsonValue]
    example: Example
    exchanges: tuple[Exchange, ...]
    stages: tuple[StoredStage, ...] = ()
    answers: dict[str, tuple[float, ...]]

    @classmethod
    def load(cls, path: Path) -> "Cassette":
        data = read_json(path, MAX_CASSETTE_BYTES)
        if not isinstance(data, dict) or "cassette" not in data:
            raise InputError(f"{path} is not a cassette")
        if data["cassette"] not in range(1, FORMAT + 1):
            raise InputError(f"{path} has cassette format {data['cassette']!r}; upgrade llm-explainer to read it")
        try:
            data["exchanges"] = _map_contents(data.get("exchanges"), "\n".join)
        except (TypeError, RecursionError):
            raise InputError(f"{path}: a message's content must be a list of lines") from None
        cassette = cls.checked(data, str(path))
        check_unit_count(len(cassette.example.units), cassette.example.source.unit)
        return cassette

    def save(self, path: Path) -> None:
        data = self.model_dump(mode="json", exclude_defaults=True)
        data["exchanges"] = _map_contents(data["exchanges"], lambda content: content.split("\n"))
        text = json.dumps(data, indent=1, ensure_ascii=False)
        for short in (_NUMBER_LIST, _SPAN):
            text = short.sub(lambda match: re.sub(r"\n\s*", " ", match[0]), text)
        with replacing(path, private=False) as unfinished:
            unfinished.write_text(text + "\n", encoding="utf-8")


def conversation_of(exchanges: Sequence[Exchange]) -> list[tuple[Request, Reply]]:
    if sum(exchange.keeps for exchange in exchanges) > MAX_MESSAGES:
        raise InputError(f"the cassette's requests hold more than {MAX_MESSAGES:,} messages")
    pairs = []
    before: tuple[Message, ...] = ()
    demands = None
    for exchange in exchanges:
        if (demands := exchange.demands or demands) is None:
            raise InputError("the cassette's first exchange has no demands")
        request = Request(messages=before[: exchange.keeps] + exchange.adds, config=demands)
        pairs.append((request, exchange.reply))
        before = (*request.messages, exchange.reply.message)
    return pairs


def as_exchanges(conversation: list[tuple[Request, Reply]]) -> tuple[Exchange, ...]:
    exchanges = []
    before: tuple[Message, ...] = ()
    demands = None
    for request, reply in conversation:
        keeps = shared_length(before, request.messages)
        changed = request.config if request.config != demands else None
        exchanges.append(Exchange(keeps=keeps, adds=request.messages[keeps:], demands=changed, reply=reply))
        before, demands = (*request.messages, reply.message), request.config
    return tuple(exchanges)


def check_writable(path: Path) -> None:
    """Fail before the work, not after it, and never replace a file that is not a cassette."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            with path.open("rb") as file:
                start = file.read(40)
            if start and b'"cassette"' not in start:
                raise InputError(f"{path} exists and is not a cassette; record to another file")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")


def _map_contents(node: Any, change: Any) -> Any:
    """Message contents are stored as lists of lines, so that they read and diff well."""
    if isinstance(node, list):
        return [_map_contents(item, change) for item in node]
    if isinstance(node, dict):
        is_message = "role" in node
        return {k: change(v) if is_message and k == "content" else _map_contents(v, change) for k, v in node.items()}
    return node
