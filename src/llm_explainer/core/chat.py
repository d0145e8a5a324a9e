"""One request to one reply, in terms that no provider owns."""

from collections.abc import Generator, Sequence
from typing import Any, Literal, Protocol

from pydantic import Field, model_validator

from llm_explainer.core.records import Record, is_unset


class ToolCall(Record):
    id: str
    name: str
    arguments: str


class Message(Record):
    role: Literal["developer", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None

    @property
    def shown(self) -> str:
        return self.content + "".join(f"{call.name} {call.arguments}" for call in self.tool_calls)


class Tool(Record):
    name: str
    description: str
    parameters: dict[str, Any]


def strict_object(**properties: Any) -> dict[str, Any]:
    """A JSON schema. Azure rejects bounds in a strict one, so lengths and ranges are checked in our own code."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


class GenerateConfig(Record):
    """All of a request but its messages. With `call_tool`, the reply must call one of the tools."""

    max_tokens: int
    sampling: dict[str, float] = Field(default_factory=dict)
    tools: tuple[Tool, ...] = ()
    call_tool: bool = False
    output_schema: dict[str, Any] | None = None
    logprobs: bool = Field(False, exclude_if=is_unset)

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, data: Any) -> Any:
        """Cassettes and run folders of format 1 hold a single `tool`."""
        if isinstance(data, dict) and "tool" in data:
            return {key: value for key, value in data.items() if key != "tool"} | {"tools": [data["tool"]]}
        return data


class Request(Record):
    messages: tuple[Message, ...]
    config: GenerateConfig


class Usage(Record):
    """`cached` and `cache_write` are parts of `input`. Thinking is part of `output`."""

    input: int = Field(0, ge=0)
    cached: int = Field(0, ge=0)
    cache_write: int = Field(0, ge=0)
    output: int = Field(0, ge=0)


class TokenChoice(Record):
    """A token of a reply, and the likeliest ones at its place, each with its log-probability."""

    token: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()

    @property
    def listed(self) -> tuple[tuple[str, float], ...]:
        """The `top` ones, among which a server may leave out the one that it chose."""
        return (
            self.top if any(token == self.token for token, _ in self.top) else ((self.token, self.logprob), *self.top)
        )


class Reply(Record):
    """`usd` is what getting the reply cost this time, lost attempts included: nothing if it was `cached`."""

    message: Message
    model: str
    finish_reason: str | None = None
    refusal: str | None = None
    usage: Usage | None = None
    service_tier: str | None = None
    usd: float = 0.0
    price: float = 0.0  # what it cost when it was new
    cached: bool = False
    thought: bool = False  # whether the model spent tokens on thinking, which the message leaves out
    adaptations: tuple[str, ...] = ()  # how the request, or its price, was changed to suit the server
    logprobs: tuple[TokenChoice, ...] = Field((), exclude_if=is_unset)

    @property
    def is_cut_off_thinking(self) -> bool:
        shown = self.message.shown.lstrip()
        return self.finish_reason == "length" and (self.thought or not shown or shown.startswith("<think>"))


Pieces = Generator[str, str, None]
Effort = Literal["least", "typical", "most"]


class ReplyGrammar(Protocol):
    """What a valid reply looks like. It follows from the request, so it is in no cache key."""

    def pieces(self) -> Pieces:
        """For constrained decoding: yields a regular expression, is sent the text that matched, and so on."""

    def sample(self, effort: Effort) -> str:
        """A valid reply of about the length that an LLM would write, for estimates."""


class ChatModel(Protocol):
    name: str

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply: ...


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """How many leading messages, lines or tokens two requests have in common."""
    pairs = zip(first, second, strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))
