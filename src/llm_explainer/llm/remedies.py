"""What can be changed when a server refuses a request, or a model does not answer as asked.

Servers share no codes for what they lack, so a refusal is known by what its message names.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from llm_explainer.llm.profiles import Profile

THINKING_ROOM = (2000, 8000, 32_000)  # tokens, of which the next is tried when thinking is cut off
_FEW_LOGPROBS = 5
_OPTIONAL = ("temperature", "presence_penalty", "frequency_penalty", "store", "prompt_cache_key")


class Remedy(NamedTuple):
    """`changes` are to the profile. Of several remedies on one `topic`, a result notes only the last."""

    topic: str
    note: str
    changes: dict[str, Any]


BY_SCHEMA = Remedy("tools", "tool calls were asked for as plain JSON", {"tools": "json"})
IN_PROMPT = Remedy("schemas", "the JSON schema was put in the prompt", {"schemas": "prompt"})
_UNFORCED = Remedy("tools", "tool calls were not forced", {"tools": "auto"})
_AS_OPENAI = Remedy("dialect", "OpenAI's dialect was used", {"dialect": "openai"})
_AS_COMPATIBLE = Remedy("dialect", "the compatible dialect was used", {"dialect": "compatible"})
_BRIDGED = Remedy("turns", "an assistant turn was put after tool results", {"turns": "bridged"})
_ALTERNATING = Remedy("turns", "only user and assistant turns were sent", {"turns": "alternating"})


def for_refusal(said: str, body: dict[str, Any], profile: Profile, applied: Sequence[Remedy]) -> Iterator[Remedy]:
    """Those that fit, the most exact first."""

    def names(pattern: str) -> bool:
        return re.search(rf"\b({pattern})", said, re.I) is not None

    for name in (*_OPTIONAL, *(["service_tier"] if body.get("service_tier") == "default" else [])):
        if name in body and names(rf"{name}\b"):
            yield Remedy(name, f"{name} was left out", {"omit": (*profile.omit, name)})
    is_foreign = names("max_completion_tokens") or (profile.dialect == "openai" and names("developer"))
    if is_foreign and all(remedy.topic != "dialect" for remedy in applied):
        yield _AS_COMPATIBLE if profile.dialect == "openai" else _AS_OPENAI
    if body.get("reasoning_effort") == "none" and (names("reasoning|think") or _no_thinking(profile) in applied[-1:]):
        yield Remedy("reasoning_effort", "reasoning_effort was left out", {"omit": (*profile.omit, "reasoning_effort")})
    if "tools" in body and "reasoning_effort" not in profile.body and names("reasoning_effort"):
        yield _no_thinking(profile)
    if "logprobs" in body and names(r"\w*log_?probs"):
        if body["top_logprobs"] > _FEW_LOGPROBS:
            yield Remedy("logprobs", "fewer log-probabilities were asked for", {"top_logprobs": _FEW_LOGPROBS})
        yield Remedy("logprobs", "log-probabilities were left out", {"top_logprobs": 0})
    if names(r"role 'user' after role 'tool'|user\b.*\bafter\b.*\btool"):
        yield _BRIDGED
    if names(r"system role|developer instruction|roles must alternate"):
        yield _ALTERNATING
    if body.get("tool_choice") == "required" and names("tool_choice|forced"):
        yield _UNFORCED
    if "tools" in body and names("tool|function"):
        yield BY_SCHEMA
    if "response_format" in body and names("response_format|json|schema|structured|grammar"):
        yield IN_PROMPT


def for_cut_off_thinking(profile: Profile) -> Iterator[Remedy]:
    """The user's own `reasoning_effort` stands."""
    if "reasoning_effort" not in profile.body:
        yield _no_thinking(profile)
    for room in THINKING_ROOM:
        if room > profile.thinking:
            yield Remedy("thinking", f"each reply had {room:,} more tokens to think in", {"thinking": room})


def _no_thinking(profile: Profile) -> Remedy:
    body = profile.body | {"reasoning_effort": "none"}
    return Remedy("reasoning_effort", 'reasoning_effort was set to "none"', {"body": body})
