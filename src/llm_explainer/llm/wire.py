"""Our requests and replies in the words of the Chat Completions API."""

import json
from typing import Any

from llm_explainer.core.chat import Message, Reply, Request, ToolCall, Usage
from llm_explainer.llm.profiles import Profile


def request_body(request: Request, model: str, profile: Profile) -> dict[str, Any]:
    config, native = request.config, profile.dialect == "openai"
    body: dict[str, Any] = {
        "model": model,
        "messages": [_message(message, native) for message in request.messages],
        "max_completion_tokens" if native else "max_tokens": config.max_tokens,
        **{name: value for name, value in config.sampling.items() if name in profile.sampling},
    }
    if config.tools:
        # Offered in every request, because tools are part of the prefix that the prompt cache matches.
        body["tools"] = [{"type": "function", "function": {**t.model_dump(), "strict": True}} for t in config.tools]
        body["tool_choice"] = "required" if config.call_tool else "none"
    if config.output_schema:
        schema = {"name": "reply", "strict": True, "schema": config.output_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if native:  # otherwise the account's settings would choose the price, and whether the text is kept
        body |= {"service_tier": "default", "store": False}
    return profile.body | body


def _message(message: Message, native: bool) -> dict[str, Any]:
    role = "system" if message.role == "developer" and not native else message.role
    wire: dict[str, Any] = {"role": role, "content": message.content}
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        wire["tool_call_id"] = message.tool_call_id
    return wire


def parse_reply(content: bytes, asked_model: str) -> Reply | None:
    """None if the body is not a chat completion."""
    try:
        body = json.loads(content)
        choice = body["choices"][0]
        message = choice["message"]
        calls = tuple(_tool_call(call, n) for n, call in enumerate(message.get("tool_calls") or ()))
        reply = Reply(
            message=Message(role="assistant", content=message.get("content") or "", tool_calls=calls),
            model=body.get("model") or asked_model,
            finish_reason=choice.get("finish_reason"),
            refusal=message.get("refusal") or None,
            usage=_usage(body.get("usage")),
            service_tier=body.get("service_tier"),
        )
        reply.model_dump_json()  # half of a surrogate pair could be neither stored nor sent back
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return reply


def _tool_call(call: dict[str, Any], number: int) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    return ToolCall(
        id=call.get("id") or f"call_{number}",
        name=call["function"]["name"],
        arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
    )


def _usage(usage: dict[str, Any] | None) -> Usage | None:
    if not usage or not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        input=usage["prompt_tokens"],
        cached=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
        output=usage["completion_tokens"],
    )
