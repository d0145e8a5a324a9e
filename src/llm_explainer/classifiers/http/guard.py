"""What a request must pass before it is parsed: the token, the size of its body and the depth of the queue."""

import asyncio
import hmac
import logging
from collections.abc import MutableMapping
from concurrent.futures import CancelledError
from threading import Event
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from llm_explainer.classifiers.http import protocol
from llm_explainer.classifiers.neural.merging import abandoned
from llm_explainer.core.hosts import is_loopback

BODY_SECONDS = 30
_OPEN_PATHS = {"/health", "/docs", "/openapi.json"}


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, {"retry-after": "1"} if status == 429 else None)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _OPEN_PATHS:
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        response = self._refuse_unread(request)
        if response is None:
            self._waiting += 1
            try:
                response = await self._admit(request, send)
            except (ClientDisconnect, CancelledError):
                return None
            except Exception as error:  # its message could quote the text, so only its kind is logged
                logging.getLogger("uvicorn.error").error("a request failed with %s", type(error).__name__)
                response = refusal(500, f"the server failed with {type(error).__name__}")
            finally:
                self._waiting -= 1
        return await response(scope, receive, send) if response else None

    def _refuse_unread(self, request: Request) -> JSONResponse | None:
        if self._token:
            given = request.headers.get("authorization", "")
            if not hmac.compare_digest(given.encode(), f"Bearer {self._token}".encode()):
                return refusal(401, f"this server needs its token; set {protocol.TOKEN_VARIABLE}")
        elif not is_loopback(request.url.hostname):  # a web page that points its own name at this machine
            return refusal(403, "without a token, this server answers only to a loopback address")
        if int(request.headers.get("content-length", 0)) > protocol.MAX_BODY_BYTES:
            return _too_large()
        if self._waiting >= protocol.MAX_WAITING:
            return refusal(429, f"{protocol.MAX_WAITING} requests are already waiting")
        return None

    async def _admit(self, request: Request, send: Send) -> JSONResponse | None:
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > protocol.MAX_BODY_BYTES:
                        return _too_large()
        except TimeoutError:
            return refusal(408, f"the body took more than {BODY_SECONDS} seconds to arrive")

        async def read_again() -> MutableMapping[str, Any]:
            return {"type": "http.request", "body": bytes(body)}

        gone = Event()
        abandoned.set(gone)
        hang_up = asyncio.ensure_future(request.receive())  # the only message that can still come
        hang_up.add_done_callback(lambda _: gone.set())
        try:
            await self._app(request.scope, read_again, send)
        finally:
            hang_up.cancel()
        return None


def _too_large() -> JSONResponse:
    return refusal(413, f"the body is larger than {protocol.MAX_BODY_BYTES:,} bytes")
