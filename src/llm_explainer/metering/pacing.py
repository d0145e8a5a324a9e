"""Keeping many callers together within the user's rate limits."""

import threading
from dataclasses import dataclass, field
from time import monotonic

from llm_explainer.metering.retry import LONGEST_WAIT, pause

REQUESTS_AT_ONCE = 8


@dataclass
class Pace:
    """Spaces requests evenly, since providers also enforce a minute's limit over shorter spans."""

    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    at_once: int = REQUESTS_AT_ONCE  # of a classifier
    stop: threading.Event = field(default_factory=threading.Event)  # ends every wait
    _next_turn: float = 0.0
    _held_until: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.slots = threading.Semaphore(self.at_once)

    def take_turn(self, tokens: int) -> None:
        shares = [n / limit for n, limit in ((1, self.requests_per_minute), (tokens, self.tokens_per_minute)) if limit]
        while True:
            with self._lock:
                turn = max(self._next_turn, self._held_until, monotonic())
                self._next_turn = turn + 60 * max(shares, default=0)
            pause(max(0, turn - monotonic()), self.stop)
            if self._held_until <= monotonic():  # else a hold began meanwhile, and turns are dealt again
                return

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._held_until = max(self._held_until, monotonic() + min(seconds, LONGEST_WAIT))
