"""Tool calls from a model whose chat template has none.

llama-server accepts a required tool for such a model, and answers in prose. It does enforce a JSON schema, so the
call's arguments are asked for as structured output instead.
"""

import json
from dataclasses import dataclass
from typing import Any

from llm_explainer.llm.chat import ChatModel, Form, Message, Reply, Request, Tool, as_call, plain_turns
from llm_explainer.llm.failures import Rejected

_LONGEST_STRING = 60


@dataclass
class PlainCalls:
    """Changes over once a required call fails to come, and asking in the other way gives one."""

    model: ChatModel
    needed: bool = False

    def complete(self, request: Request, form: Form) -> Reply:
        if self.needed:
            return self._plainly(request, form)
        first = self.model.complete(request, form)
        tool = request.demands.tool
        if not (tool and request.demands.call_tool) or first.message.tool_calls or first.refusal:
            return first
        try:
            second = self._plainly(request, form)
        except Rejected:  # this server has no structured output either
            return first
        self.needed = _fits(second.message.tool_calls[0].arguments, tool)
        costs = {"usd": first.usd + second.usd, "price": first.price + second.price}
        return (second if self.needed else first).model_copy(update=costs)

    def _plainly(self, request: Request, form: Form) -> Reply:
        demands, messages = request.demands, request.messages
        tool = demands.tool if demands.call_tool else None
        if tool:
            messages += (
                Message(role="user", content=f"{tool.name}: {tool.description} Reply with its arguments as JSON."),
            )
        if schema := tool.parameters if tool else demands.output_schema:
            schema = _bounded(schema, [json.loads(form.sample("least")), json.loads(form.sample("most"))])
        demands = demands.model_copy(update={"tool": None, "call_tool": False, "output_schema": schema})
        reply = self.model.complete(Request(messages=plain_turns(messages), demands=demands), form)
        return reply.model_copy(update={"message": as_call(request, reply.message.content)})


def _fits(arguments: str, tool: Tool) -> bool:
    try:
        return bool(json.loads(arguments).keys() == tool.parameters["properties"].keys())
    except (ValueError, AttributeError, RecursionError):
        return False


def _bounded(schema: dict[str, Any], samples: list[Any]) -> dict[str, Any]:
    """Lists as long as those of valid replies, or a small model would go on until it is cut off."""
    if schema["type"] == "object":
        fields = {name: _bounded(field, [s[name] for s in samples]) for name, field in schema["properties"].items()}
        return schema | {"properties": fields}
    if schema["type"] == "array":
        lengths, items = (
            [len(s) for s in samples] or [1],
            _bounded(schema["items"], [item for s in samples for item in s]),
        )
        return schema | {"items": items, "minItems": min(lengths), "maxItems": max(lengths)}
    return schema | {"maxLength": _LONGEST_STRING} if schema["type"] == "string" and "enum" not in schema else schema
