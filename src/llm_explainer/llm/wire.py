"""Our requests and replies in the words of the Chat Completions API."""

import json
from itertools import takewhile
from typing import Any

from llm_explainer.core.chat import Message, Reply, Request, TokenChoice, ToolCall, Usage
from llm_explainer.llm.profiles import Profile
from llm_explainer.llm.reply_text import without_thinking

_DEFAULTS = {"temperature": 1, "presence_penalty": 0, "frequency_penalty": 0, "tool_choice": "auto"}
_LEAST_LOGPROB = -700  # of which a float still holds the probability
_FINISH_REASONS = {  # other servers' words for ours
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "safety", "recitation", "prohibited_content"), "content_filter"),
    **dict.fromkeys(("abort", "insufficient_system_resource"), "error"),
}


def request_body(request: Request, model: str, profile: Profile) -> dict[str, Any]:
    """It is the key of cached replies, so its shape must stay. `trimmed` makes of it what is sent."""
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
    if config.logprobs and profile.top_logprobs:
        body |= {"logprobs": True, "top_logprobs": profile.top_logprobs}
    if native:  # otherwise the account's settings would choose the price, and whether the text is kept
        body |= {"service_tier": "default", "store": False}
    return profile.body | body


def trimmed(body: dict[str, Any], profile: Profile) -> dict[str, Any]:
    """A parameter at its default can only be refused. One in the profile's own `body` is meant, and stays."""
    if profile.tools == "auto" and body.get("tool_choice") == "required":
        body = body | {"tool_choice": "auto"}
    idle = {name for name, default in _DEFAULTS.items() if body.get(name) == default and name not in profile.body}
    return {name: value for name, value in body.items() if name not in idle and name not in profile.omit}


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
        finish_reason = _finish_reason(choice)
        # A reply that ended before its first word may have no message.
        message = choice["message"] if finish_reason in (None, "stop") else choice.get("message") or {}
        calls = tuple(_tool_call(call, n) for n, call in enumerate(message.get("tool_calls") or ()))
        text, usage = without_thinking(_text(message.get("content"))), body.get("usage") or {}
        reply = Reply(
            message=Message(role="assistant", content=text, tool_calls=calls),
            model=body.get("model") or asked_model,
            finish_reason=finish_reason,
            refusal=message.get("refusal") or None,
            usage=_usage(usage),
            service_tier=body.get("service_tier"),
            thought=_has_thought(message, text, usage),
            logprobs=_token_choices((choice.get("logprobs") or {}).get("content") or ()),
        )
        reply.model_dump_json()  # half of a surrogate pair could be neither stored nor sent back
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return reply


def _token_choices(entries: Any) -> tuple[TokenChoice, ...]:
    """Up to the first token without a probability. Servers write that as null, or as a sentinel such as -9999."""

    def has_probability(entry: dict[str, Any]) -> bool:
        return entry.get("logprob") is not None and bool(_LEAST_LOGPROB < entry["logprob"] < 1e-3)

    def pair(entry: dict[str, Any]) -> tuple[str, float]:
        return entry["token"].encode(errors="replace").decode(), entry["logprob"]

    return tuple(
        TokenChoice.of(
            [*pair(entry), [pair(each) for each in entry.get("top_logprobs") or () if has_probability(each)]]
        )
        for entry in takewhile(has_probability, entries)
    )


def _finish_reason(choice: dict[str, Any]) -> str | None:
    reason = "error" if choice.get("error") else (choice.get("finish_reason") or "").lower()
    return _FINISH_REASONS.get(reason, reason) or None


def _text(content: Any) -> str:
    """Mistral's thinking models answer with a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _has_thought(message: dict[str, Any], text: str, usage: dict[str, Any]) -> bool:
    is_shown = message.get("reasoning") or message.get("reasoning_content") or text != (message.get("content") or "")
    return bool(is_shown or _reasoning_tokens(usage) or _written(usage) > (usage.get("completion_tokens") or 0))


def _tool_call(call: dict[str, Any], number: int) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    return ToolCall(
        id=call.get("id") or f"call_{number}",
        name=call["function"]["name"],
        arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
    )


def _usage(usage: dict[str, Any]) -> Usage | None:
    if not usage.get("prompt_tokens") or (usage.get("completion_tokens") is None and not usage.get("total_tokens")):
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        input=usage["prompt_tokens"],
        cached=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0,
        output=_written(usage),
    )


def _written(usage: dict[str, Any]) -> int:
    """Thinking is billed, but Gemini leaves it out of `completion_tokens`, and shows it only in the total."""
    completion, reasoning = usage.get("completion_tokens") or 0, _reasoning_tokens(usage)
    beyond_prompt = (usage.get("total_tokens") or 0) - (usage.get("prompt_tokens") or 0)
    return max(completion + (reasoning if reasoning > completion else 0), beyond_prompt)


def _reasoning_tokens(usage: dict[str, Any]) -> int:
    return (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
