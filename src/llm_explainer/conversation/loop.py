"""The one loop in which an LLM is asked, its reply is checked, and its mistakes are sent back to be mended."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from llm_explainer.core.chat import ChatModel, GenerateConfig, Message, Reply, ReplyGrammar, Request, Tool, ToolCall
from llm_explainer.core.errors import LLMError
from llm_explainer.core.progress import Progress, silent


@dataclass(frozen=True)
class Handler:
    """`run` answers a call from its arguments. For arguments of the wrong shape it returns None, and the
    LLM is shown `example`.
    """

    run: Callable[[dict[str, Any]], str | None]
    example: str


@dataclass(frozen=True)
class Turn:
    """One request to the LLM. With `handlers`, the reply must call one of those tools.

    `read` takes what else is wanted from the reply, after its tool calls have been answered.
    """

    prompt: str
    grammar: ReplyGrammar
    max_tokens: int
    handlers: Mapping[str, Handler] = field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
    read: Callable[[Message], None] = lambda _reply: None


# Gives the turn that asks for what is still wanted, or None once nothing is. It is told whether that is a correction.
Task = Callable[[bool], Turn | None]


@dataclass
class Conversation:
    """All the `tools` are offered in every request, because a provider's prompt cache matches on them."""

    name: str
    model: ChatModel
    tools: Sequence[Tool] = ()
    sampling: Mapping[str, float] = field(default_factory=dict)
    max_corrections: int = 2
    progress: Progress = silent
    messages: list[Message] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)  # the LLM's mistakes, by kind
    corrections: int = 0
    calls_required: int = 0  # how many replies had to call a tool

    def say(self, content: str, role: Literal["developer", "user"] = "user") -> None:
        self.messages.append(Message(role=role, content=content))

    def carry_out(self, title: str, task: Task) -> None:
        """The task is left unfinished if the corrections run out. What follows from that is for the caller to say."""
        for attempt in range(self.max_corrections + 1):
            if (turn := task(attempt > 0)) is None:
                return
            self.corrections += attempt > 0
            self.calls_required += bool(turn.handlers)
            reply = self._ask(title, turn)
            if turn.handlers and not reply.tool_calls:
                self.faults["no_tool_call"] += 1
            for call in reply.tool_calls:  # a provider refuses the next request unless every call has its answer
                answer = self._answer(call, turn.handlers)
                self.messages.append(Message(role="tool", tool_call_id=call.id, content=answer))
            turn.read(reply)

    @contextmanager
    def branch(self) -> Iterator[None]:
        """What is said inside is forgotten afterwards."""
        shared = len(self.messages)
        yield
        del self.messages[shared:]

    def _ask(self, title: str, turn: Turn) -> Message:
        self.progress(title)
        self.say(turn.prompt)
        config = GenerateConfig(
            max_tokens=turn.max_tokens,
            sampling=dict(self.sampling),
            tools=tuple(self.tools),
            call_tool=bool(turn.handlers),
            output_schema=turn.output_schema,
        )
        reply = self.model.complete(Request(messages=tuple(self.messages), config=config), turn.grammar)
        self.replies.append(reply)
        _check_whole(reply, f"{self.name}, {title}: {reply.model}")
        self.messages.append(reply.message)
        return reply.message

    def _answer(self, call: ToolCall, handlers: Mapping[str, Handler]) -> str:
        if not handlers:
            self.faults["unwanted_tool_call"] += 1
            return "Not run: this step takes no tool call."
        if call.name not in handlers:
            self.faults["unknown_tool"] += 1
            return _usage(handlers)
        try:
            arguments = json.loads(call.arguments)
        except (ValueError, RecursionError):
            arguments = None
        if (answer := handlers[call.name].run(arguments) if isinstance(arguments, dict) else None) is None:
            self.faults["malformed_json"] += 1
            return _usage({call.name: handlers[call.name]})
        return answer


def _usage(handlers: Mapping[str, Handler]) -> str:
    calls = (f"{name} with JSON like {handler.example}" for name, handler in handlers.items())
    return f"Not run: call {', or '.join(calls)}."


def _check_whole(reply: Reply, who: str) -> None:
    if reply.refusal:
        raise LLMError(f"{who} refused: {' '.join(reply.refusal.split())[:300]}")
    if reply.finish_reason == "content_filter":
        raise LLMError(f"{who} was stopped by the provider's content filter")
    if reply.finish_reason == "error":
        raise LLMError(f"{who} broke off with an error at its provider; the same command asks again")
    if reply.is_cut_off_thinking:
        raise LLMError(
            f"{who} was cut off while thinking; use a model that thinks less, or put in its profile "
            'body = { reasoning_effort = "low" }, or more room, such as thinking = 64_000'
        )
    if reply.finish_reason == "length":
        raise LLMError(f"{who} was cut off, by the step's max_tokens or by the end of its context")
