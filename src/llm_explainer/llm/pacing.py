"""Keeping many conversations together within the user's rate limits."""

import threading
from dataclasses import dataclass, field
from time import monotonic

from llm_explainer.core.errors import Stopped
from llm_explainer.llm import retry
from llm_explainer.llm.chat import ChatModel, Form, Provider, Reply, Request
from llm_explainer.llm.failures import Transient


@dataclass
class Pace:
    """Spaces requests evenly, since providers also enforce a minute's limit over shorter spans."""

    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    _next_turn: float = 0.0
    _held_until: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def take_turn(self, tokens: int) -> None:
        shares = [n / limit for n, limit in ((1, self.requests_per_minute), (tokens, self.tokens_per_minute)) if limit]
        while True:
            with self._lock:
                turn = max(self._next_turn, self._held_until, monotonic())
                self._next_turn = turn + 60 * max(shares, default=0)
            if self.stop.wait(max(0, turn - monotonic())):
                raise Stopped
            if self._held_until <= monotonic():  # else a hold began meanwhile, and turns are dealt again
                return

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._held_until = max(self._held_until, monotonic() + min(seconds, retry.LONGEST_WAIT))


@dataclass
class Paced:
    model: ChatModel
    provider: Provider
    pace: Pace

    def complete(self, request: Request, form: Form) -> Reply:
        self.pace.take_turn(self.provider.count(request) + request.demands.max_tokens)
        try:
            return self.model.complete(request, form)
        except Transient as failure:
            if failure.wait:  # the limit is the account's, so every conversation waits
                self.pace.hold(failure.wait)
            raise
