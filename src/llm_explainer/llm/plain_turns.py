"""Tool calls as ordinary text, for a model that has no tools.

With one tool, the model writes a call as its arguments alone. With several, it writes `{"NAME": ARGUMENTS}`.
"""

import json
from contextlib import suppress

from llm_explainer.core.chat import Message, Request, ToolCall


def plain_turns(request: Request) -> tuple[Message, ...]:
    """The messages, with each call as text and its answer as the user's turn."""
    has_choice = len(request.config.tools) > 1
    turns: list[Message] = []
    for message in request.messages:
        role = "user" if message.role == "tool" else message.role
        calls = (f"{{{json.dumps(c.name)}:{c.arguments}}}" if has_choice else c.arguments for c in message.tool_calls)
        content = message.content + "".join(calls)
        if turns and turns[-1].role == role:  # many templates insist that the roles alternate
            content = f"{turns.pop().content}\n\n{content}"
        turns.append(Message(role=role, content=content))
    return tuple(turns)


def as_call(request: Request, text: str) -> Message:
    """The model's reply as a message, which is a call if one was required."""
    tools = request.config.tools if request.config.call_tool else ()
    name = tools[0].name if len(tools) == 1 else None
    if len(tools) > 1:
        with suppress(ValueError, AttributeError, RecursionError):
            ((name, arguments),) = json.loads(text).items()
            text = json.dumps(arguments)
    if name is None:
        return Message(role="assistant", content=text)
    call = ToolCall(id=f"call_{len(request.messages)}", name=name, arguments=text)
    return Message(role="assistant", tool_calls=(call,))
