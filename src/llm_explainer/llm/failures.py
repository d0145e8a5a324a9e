"""Sorting a failed attempt by what can be done about it, and whether it may have been billed."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from llm_explainer.core.errors import AccountError, LLMError, Rejected, Transient

_BILLING = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
}
# What some servers say with a status that would mean something else.
_BAD_KEY = re.compile("API key not valid|valid API key", re.I)
_NO_CREDIT = re.compile("credit balance is too low", re.I)
_NO_TOOLS = re.compile("requires --jinja|support tool", re.I)
FULL_CONTEXT = re.compile(r"context[ _](length|size|window)|prompt is too long", re.I)
_HIGH_CAP = re.compile(r"max_\w*tokens\b.*(too large|maximum|less than|at most)", re.I)


class Unsupported(Rejected):
    """The server might take the request in another form. `said` is its own message."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class NoSuchModel(AccountError):
    """The name is misspelt, the model is retired, or the key may not use it."""


def from_status(status: int, codes: set[str], headers: Mapping[str, str], detail: str, where: str) -> LLMError:
    said = f"(HTTP {status}: {detail})"
    if status == 401 or (status == 400 and _BAD_KEY.search(detail)):
        return AccountError(f"{where} rejected the key {said}")
    if status == 402 or codes & _BILLING or _NO_CREDIT.search(detail):
        return AccountError(f"the quota at {where} is used up {said}")
    if _NO_TOOLS.search(detail) or (status == 403 and "logprobs" in detail):
        return Unsupported(f"{where} refused the request {said}", detail)
    if status in (403, 404, 410) or codes & {"model_not_found", "model_decommissioned"}:
        return NoSuchModel(f"{where} does not offer this model to this key {said}")
    if status == 429 and detail.startswith("Request too large"):
        return Rejected(f"one request is above the per-minute token limit at {where} {said}")
    if status in (408, 409, 429) or status >= 500:
        unread = status in (409, 429, 503)
        return Transient(f"{where} failed {said}", maybe_billed=not unread, wait=_retry_after(headers))
    return _refusal(f"{where} refused the request {said}", detail, may_adapt=status in (400, 422))


def _refusal(message: str, detail: str, *, may_adapt: bool) -> Rejected:
    if FULL_CONTEXT.search(detail):
        return Rejected(f"{message}; give the server a larger context, or its true size as --context TOKENS")
    if _HIGH_CAP.search(detail):
        return Rejected(f"{message}; put its limit in the model's profile, as max_output = TOKENS")
    return Unsupported(message, detail) if may_adapt else Rejected(message)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        try:
            seconds = read()
        except (KeyError, ValueError):
            continue
        if math.isfinite(seconds):
            return max(0.0, float(seconds))
    return None
