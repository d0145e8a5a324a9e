"""An LLM that calls us, instead of being called: an assistant that has our tools, as over MCP.

A conversation runs in a thread of its own. Its request waits here until the assistant's next tool call answers it.
"""

from queue import SimpleQueue
from typing import Any

from llm_explainer.core.chat import Effort, Message, Reply, ReplyGrammar, Request, ToolCall, Usage
from llm_explainer.core.errors import Stopped

NAME = "agent"


class Agent:
    """`requests` is given each request. Its context and its costs are the assistant's own affair."""

    name = endpoint = NAME
    effort: Effort = "most"
    context, max_output = 10**9, None

    def __init__(self, requests: "SimpleQueue[Any]") -> None:
        self._requests, self._calls = requests, SimpleQueue[tuple[str, str] | None]()

    def answer(self, tool: str, arguments: str) -> None:
        self._calls.put((tool, arguments))

    def leave(self) -> None:
        """The conversation ends at its next request, or at the one that waits."""
        self._calls.put(None)

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        self._requests.put(request)
        if (called := self._calls.get()) is None:
            raise Stopped
        call = ToolCall(id=f"call_{len(request.messages)}", name=called[0], arguments=called[1])
        return Reply(message=Message(role="assistant", tool_calls=(call,)), model=NAME, usage=Usage())

    def body(self, request: Request) -> dict[str, Any]:
        return {}

    def count(self, request: Request) -> int:
        return 0

    bound = count

    def check_ready(self) -> None:
        """Needs no key."""
