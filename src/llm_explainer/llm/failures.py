"""Sorting a failed attempt by what can be done about it, and whether it may have been billed."""

import math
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


def from_status(status: int, codes: set[str], headers: Mapping[str, str], detail: str, where: str) -> LLMError:
    said = f"(HTTP {status}: {detail})"
    if status == 401:
        return AccountError(f"{where} rejected the key {said}")
    if status in (403, 404):
        return AccountError(f"{where} does not offer this model to this key {said}")
    if status == 402 or codes & _BILLING:
        return AccountError(f"the quota at {where} is used up {said}")
    if status == 429 and detail.startswith("Request too large"):
        return Rejected(f"one request is above the per-minute token limit at {where} {said}")
    if status in (408, 409, 429) or status >= 500:
        unread = status in (409, 429, 503)
        return Transient(f"{where} failed {said}", maybe_billed=not unread, wait=_retry_after(headers))
    return Rejected(f"{where} refused the request {said}")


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
