"""A limit on the classifier's calls that holds because each is counted before it is sent."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from llm_explainer.core.errors import CallLimitReached


class CallLimit:
    """With no `limit`, it only counts."""

    def __init__(self, limit: float | None = None, parent: "CallLimit | None" = None) -> None:
        self.limit, self.used = math.inf if limit is None else limit, 0
        self._parent, self._held = parent, 0.0  # held by the shares that are open
        self._changed = threading.Condition()

    @property
    def applies(self) -> bool:
        return self.limit < math.inf

    @property
    def left(self) -> float:
        return self.limit - self.used - self._held

    def take(self, calls: int) -> None:
        with self._changed:
            self._make_room(calls)
            self.used += calls

    @contextmanager
    def share(self, calls: float, *, or_less: bool = False) -> Iterator["CallLimit"]:
        """Sets calls aside for one piece of work, which gives back what it does not use.

        Work under way seldom needs all of its share, so near the limit it waits for that to end.
        """
        with self._changed:
            self._changed.wait_for(lambda: calls <= self.left or not self._held)
            share = CallLimit(min(calls, self.left) if or_less else calls, self) if self.applies else CallLimit()
            if self.applies:
                self._hold(share.limit)
        try:
            yield share
        finally:
            with self._changed:
                self._held -= share.limit if self.applies else 0
                self.used += share.used
                self._changed.notify_all()

    def reached(self, wanted: float | None = None) -> CallLimitReached:
        if self._parent:
            return self._parent.reached(wanted)
        more = "more" if wanted is None else f"up to {wanted:,.0f} more"
        return CallLimitReached(
            f"the --call-limit of {self.limit:,.0f} is too low for what comes next, which needs {more} classifier calls"
        )

    def _hold(self, calls: float) -> None:
        with self._changed:
            self._make_room(calls)
            self._held += calls

    def _make_room(self, calls: float) -> None:
        """A share that turns out too small grows, if the limit allows."""
        if (lacking := calls - self.left) > 0:
            if self._parent is None:
                raise self.reached(calls)
            self._parent._hold(lacking)
            self.limit += lacking
