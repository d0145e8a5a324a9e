"""A request as a model can take it that lacks tools, structured output or some order of turns."""

import json
from dataclasses import dataclass
from typing import Any

from llm_explainer.core.chat import Message, Reply, ReplyGrammar, Request, strict_object
from llm_explainer.llm.plain_turns import as_call, plain_turns
from llm_explainer.llm.profiles import Profile
from llm_explainer.llm.reply_text import json_in, with_bare_json

_LONGEST_STRING = 60


@dataclass(frozen=True)
class Reshaped:
    asked: Request
    profile: Profile

    @property
    def is_plain(self) -> bool:
        """Whether calls are written as text."""
        return self.profile.tools == "json" or self.profile.turns == "alternating"

    @property
    def schema(self) -> dict[str, Any] | None:
        """What the reply's text must be."""
        config = self.asked.config
        if not (self.is_plain and config.call_tool):
            return config.output_schema
        if len(config.tools) == 1:
            return config.tools[0].parameters
        return {"anyOf": [strict_object(**{tool.name: tool.parameters}) for tool in config.tools]}

    def request(self, grammar: ReplyGrammar) -> Request:
        profile, config = self.profile, self.asked.config
        *earlier, last = (_acceptable(message, profile) for message in self.asked.messages)
        messages = (*earlier, last.model_copy(update={"content": "\n\n".join([last.content, *self._instructions()])}))
        schema = self.schema if profile.schemas == "enforced" else None
        changes: dict[str, Any] = {"max_tokens": config.max_tokens + profile.thinking}
        if self.is_plain:
            messages = plain_turns(Request(messages=messages, config=config))
            changes |= {"tools": (), "call_tool": False}
            if schema and profile.dialect == "compatible":  # Azure refuses bounds
                schema = _bounded(schema, [json.loads(grammar.sample("least")), json.loads(grammar.sample("most"))])
        elif profile.turns == "bridged":
            messages = _bridged(messages)
        return Request(messages=messages, config=config.model_copy(update=changes | {"output_schema": schema}))

    def reply(self, given: Reply) -> Reply:
        """As the request that was asked would have got it."""
        reply = with_bare_json(given, self.schema)
        if self.is_plain and self.schema and json_in(reply.message.content, self.schema):
            return reply.model_copy(update={"message": as_call(self.asked, reply.message.content)})
        return reply

    def _instructions(self) -> list[str]:
        config, instructions = self.asked.config, []
        if self.is_plain and config.call_tool:
            described = " ".join(f"{tool.name}: {tool.description}" for tool in config.tools)
            wanted = "its arguments as JSON" if len(config.tools) == 1 else 'one call, as the JSON {"NAME": ARGUMENTS}'
            instructions.append(f"{described} Reply with {wanted}.")
        if self.schema and self.profile.schemas == "prompt":
            instructions.append(f"Reply with only JSON, of this schema: {json.dumps(self.schema)}")
        return instructions


def _acceptable(message: Message, profile: Profile) -> Message:
    if message.role == "developer" and profile.turns == "alternating":
        return message.model_copy(update={"role": "user"})
    if message.role == "assistant" and not message.shown.strip():  # several servers refuse an empty turn
        return message.model_copy(update={"content": "(no reply)"})
    return message


def _bridged(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    turns: list[Message] = []
    for message in messages:
        if message.role == "user" and turns and turns[-1].role == "tool":
            turns.append(Message(role="assistant", content="Noted."))
        turns.append(message)
    return tuple(turns)


def _bounded(schema: dict[str, Any], samples: list[Any]) -> dict[str, Any]:
    """Lists as long as those of valid replies, or a small model would go on until it is cut off."""
    if "anyOf" in schema:
        return {"anyOf": [_bounded(choice, samples) for choice in schema["anyOf"]]}
    if schema["type"] == "object":
        fields = {
            name: _bounded(field, [sample[name] for sample in samples if sample and name in sample])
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
