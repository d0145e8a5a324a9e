"""Tool calls from a model whose chat template has none.

llama-server accepts a required tool for such a model, and answers in prose. It does enforce a JSON schema, so the
call's arguments are asked for as structured output instead.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llm_explainer.core.chat import Message, Reply, ReplyGrammar, Request, Tool, strict_object
from llm_explainer.core.errors import Rejected
from llm_explainer.llm.plain_turns import as_call, plain_turns

Send = Callable[[Request, ReplyGrammar], Reply]
_LONGEST_STRING = 60


@dataclass
class PlainCalls:
    """Changes over once a required call fails to come, and asking in the other way gives one."""

    needed: bool = False

    def complete(self, send: Send, request: Request, grammar: ReplyGrammar) -> Reply:
        if self.needed:
            return _ask_by_schema(send, request, grammar)
        first = send(request, grammar)
        if not request.config.call_tool or first.message.tool_calls or first.refusal:
            return first
        try:
            second = _ask_by_schema(send, request, grammar)
        except Rejected:  # this server has no structured output either
            return first
        self.needed = _calls_one_of(request.config.tools, second.message)
        costs = {"usd": first.usd + second.usd, "price": first.price + second.price}
        return (second if self.needed else first).model_copy(update=costs)


def _ask_by_schema(send: Send, request: Request, grammar: ReplyGrammar) -> Reply:
    config, messages, schema = request.config, request.messages, request.config.output_schema
    if config.call_tool:
        described = " ".join(f"{tool.name}: {tool.description}" for tool in config.tools)
        schema, wanted = config.tools[0].parameters, "its arguments as JSON"
        if len(config.tools) > 1:
            schema = {"anyOf": [strict_object(**{tool.name: tool.parameters}) for tool in config.tools]}
            wanted = 'one call, as the JSON {"NAME": ARGUMENTS}'
        messages += (Message(role="user", content=f"{described} Reply with {wanted}."),)
    if schema:
        schema = _bounded(schema, [json.loads(grammar.sample("least")), json.loads(grammar.sample("most"))])
    plain = Request(
        messages=plain_turns(Request(messages=messages, config=config)),
        config=config.model_copy(update={"tools": (), "call_tool": False, "output_schema": schema}),
    )
    reply = send(plain, grammar)
    return reply.model_copy(update={"message": as_call(request, reply.message.content)})


def _calls_one_of(tools: Sequence[Tool], message: Message) -> bool:
    parameters = {tool.name: tool.parameters["properties"].keys() for tool in tools}
    try:
        (call,) = message.tool_calls
        return bool(json.loads(call.arguments).keys() == parameters[call.name])
    except (ValueError, KeyError, AttributeError, RecursionError):
        return False


def _bounded(schema: dict[str, Any], samples: list[Any]) -> dict[str, Any]:
    """Lists as long as those of valid replies, or a small model would go on until it is cut off."""
    if "anyOf" in schema:
        return {"anyOf": [_bounded(choice, samples) for choice in schema["anyOf"]]}
    if schema["type"] == "object":
        fields = {
            name: _bounded(field, [sample[name] for sample in samples if name in sample])
            for name, field in schema["properties"].items()
        }
        return schema | {"properties": fields}
    if schema["type"] == "array":
        lengths, items = (
            [len(s) for s in samples] or [1],
            _bounded(schema["items"], [item for s in samples for item in s]),
        )
        return schema | {"items": items, "minItems": min(lengths), "maxItems": max(lengths)}
    return schema | {"maxLength": _LONGEST_STRING} if schema["type"] == "string" and "enum" not in schema else schema
