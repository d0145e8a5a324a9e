"""One request to one reply, in terms that no provider owns."""

from collections.abc import Generator, Sequence
from typing import Any, Literal, Protocol

from pydantic import Field

from llm_explainer.core.records import Record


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


class Demands(Record):
    """All of a request but its messages."""

    max_tokens: int
    sampling: dict[str, float] = Field(default_factory=dict)
    tool: Tool | None = None
    call_tool: bool = False
    output_schema: dict[str, Any] | None = None


class Request(Record):
    messages: tuple[Message, ...]
    demands: Demands


class Usage(Record):
    """`cached` and `cache_write` are parts of `input`."""

    input: int = Field(0, ge=0)
    cached: int = Field(0, ge=0)
    cache_write: int = Field(0, ge=0)
    output: int = Field(0, ge=0)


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


Pieces = Generator[str, str, None]
Effort = Literal["least", "typical", "most"]


class Form(Protocol):
    """What a valid reply looks like. It follows from the request, so it is in no cache key."""

    def pieces(self) -> Pieces:
        """For constrained decoding: yields a regular expression, is sent the text that matched, and so on."""

    def sample(self, effort: Effort) -> str:
        """A valid reply of about the length that an LLM would write, for estimates."""


class ChatModel(Protocol):
    def complete(self, request: Request, form: Form) -> Reply: ...


class Provider(ChatModel, Protocol):
    """The innermost ChatModel: it makes one attempt."""

    @property
    def endpoint(self) -> str:
        """Who answers, without any secret."""

    @property
    def context(self) -> int: ...

    @property
    def effort(self) -> Effort:
        """The most that this model does of what a step allows."""

    def body(self, request: Request) -> dict[str, Any]:
        """Exactly what would be sent."""

    def count(self, request: Request) -> int:
        """The request's tokens, as nearly as they can be known."""

    def bound(self, request: Request) -> int:
        """A number that the request's tokens cannot pass."""

    def check_ready(self) -> None:
        """Raises if no request could succeed."""


def plain_turns(messages: Sequence[Message]) -> tuple[Message, ...]:
    """For a model without tools: a call becomes its arguments, and its answer the user's turn."""
    turns: list[Message] = []
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        content = message.content + "".join(call.arguments for call in message.tool_calls)
        if turns and turns[-1].role == role:  # many templates insist that the roles alternate
            content = f"{turns.pop().content}\n\n{content}"
        turns.append(Message(role=role, content=content))
    return tuple(turns)


def as_call(request: Request, text: str) -> Message:
    """Such a model's reply, which is the arguments of a call if one was demanded."""
    if (tool := request.demands.tool) and request.demands.call_tool:
        return Message(
            role="assistant", tool_calls=(ToolCall(id=f"call_{len(request.messages)}", name=tool.name, arguments=text),)
        )
    return Message(role="assistant", content=text)


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """How many leading messages, lines or tokens two requests have in common."""
    pairs = zip(first, second, strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))
