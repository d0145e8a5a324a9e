"""A classifier behind `llm-explainer serve`. The client loads no weights and no tokenizer."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import httpx2
import numpy as np
import tenacity
from pydantic import ValidationError

from llm_explainer.classifiers.http import protocol
from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import ClassifierError, InputError, Unavailable, first_line
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.hosts import is_loopback
from llm_explainer.core.records import Record

FIRST_CONTACT_SECONDS = 2
RESTART_SECONDS = 120
_ANSWER_SECONDS = 600
_BUSY = {429, 502, 503, 504}

Answer = TypeVar("Answer", bound=Record)


@cache
def connections(loopback: bool) -> httpx2.Client:
    # A proxy from the environment must not see texts that were meant to stay on this machine.
    return httpx2.Client(timeout=httpx2.Timeout(_ANSWER_SECONDS, connect=10), trust_env=not loopback)


class RemoteClassifier(Classifier):
    def __init__(self, url: str, *, retries: bool = True) -> None:
        """One whose attempts cost money leaves the `retries` to the meter."""
        self._patience = RESTART_SECONDS if retries else -1
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise InputError(f"the model's address is not valid: {first_line(error)}") from None
        if address.userinfo:
            raise InputError(f"the model's address holds a user or password; set {protocol.TOKEN_VARIABLE} instead")
        token = os.environ.get(protocol.TOKEN_VARIABLE, "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{protocol.TOKEN_VARIABLE} holds characters that a header cannot carry")
        self._url, self._loopback = url.rstrip("/"), is_loopback(address.host)
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        served = self._request("model", None, protocol.ServedModel, FIRST_CONTACT_SECONDS)
        self.info, self._identity = served.classifier, served.identity

    def encode(self, source: TextInput) -> Example:
        return self._ask("encode", source, Example)

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        rows = []
        for part in _parts(example, masks, protocol.MAX_MASKS):
            rows += self._ask("logits", example.source, protocol.Logits, masks=_lists(part), removal=removal).logits
        return np.array(rows)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        longest = max(sum(map(len, source.segments)) for source in sources)
        size, rows = min(protocol.MAX_TEXTS, max(1, protocol.MAX_TEXTS_CHARACTERS // 2 // longest)), []
        for start in range(0, len(sources), size):
            body = {
                "sources": [each.model_dump() for each in sources[start : start + size]],
                "identity": self._identity,
            }
            rows += self._request("predict", body, protocol.Logits, self._patience).logits
        return np.array(rows)

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        answers = [
            self._ask("blend", example.source, protocol.Blended, keep=part.tolist(), baseline=baseline, target=target)
            for part in _parts(example, keep, protocol.MAX_BLENDS)
        ]
        return np.vstack([answer.logits for answer in answers]), np.vstack([answer.gradients for answer in answers])

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        answers = [
            self._ask("relevance", example.source, protocol.Relevances, masks=_lists(part), target=target)
            for part in _parts(example, masks, protocol.MAX_BLENDS)
        ]
        return np.vstack([answer.logits for answer in answers]), np.vstack([answer.relevances for answer in answers])

    def attention(self, example: Example) -> Floats:
        return np.array(self._ask("attention", example.source, protocol.Attention).attention)

    def _ask(self, route: str, source: TextInput, kind: type[Answer], **more: Any) -> Answer:
        body = {"source": source.model_dump(), "identity": self._identity, **more}
        return self._request(route, body, kind, self._patience)

    def _request(self, route: str, body: Any, kind: type[Answer], patience: float) -> Answer:
        retrying = tenacity.Retrying(
            stop=lambda state: state.idle_for > patience,  # time spent waiting for an answer does not count
            wait=tenacity.wait_random_exponential(multiplier=0.1, min=0.05, max=2),
            retry=tenacity.retry_if_exception(_may_pass) | tenacity.retry_if_result(lambda r: r.status_code in _BUSY),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        send, method = connections(self._loopback).request, "GET" if body is None else "POST"
        address = f"{self._url}/v1/{route}?revision={protocol.REVISION}"
        try:
            response = retrying(send, method, address, json=body, headers=self._headers)
        except httpx2.HTTPError as error:
            raise Unavailable(f"no answer from the classifier server {self._url}: {first_line(error)}") from None
        try:
            if response.is_success:
                return kind.model_validate_json(response.content)
            status, detail = response.status_code, str(response.json()["detail"])[:300]
        except (ValidationError, ValueError, LookupError, TypeError):
            status = 404
        if status == 404:
            release = " of release 0.5.0 or later" if route == "predict" else ""
            how = f"does not answer like llm-explainer serve{release} (HTTP {response.status_code})"
            raise (Unavailable if release else ClassifierError)(f"{self._url} {how}")
        if status in _BUSY and patience < 0:
            raise Unavailable(f"{self._url}: {detail}")
        if status == 409:
            raise Unavailable(f"the model behind {self._url} has changed: it was {self._identity}, and {detail}")
        raise (InputError if status in (413, 422) else ClassifierError)(f"{self._url}: {detail}")


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError | httpx2.ConnectTimeout)


def _lists(masks: Masks) -> list[list[int]]:
    return [np.flatnonzero(mask).tolist() for mask in masks]


def _parts(example: Example, rows: Any, most: int) -> Iterator[Any]:
    size = max(1, min(most, protocol.MAX_TOKENS // max(1, example.token_count)))
    return (rows[start : start + size] for start in range(0, len(rows), size))
