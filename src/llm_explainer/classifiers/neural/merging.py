"""One thread that runs the network for many, merging what they ask for at the same time."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from threading import Event
from typing import Protocol

import numpy as np

from llm_explainer.classifiers.neural.network import Network, Row, Slope, next_batch
from llm_explainer.core.classifier import Floats

# Set by whoever no longer waits for the answer.
abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


class Runner(Protocol):
    """What a classifier asks of its `Network`, or of what stands before that."""

    def logits(self, rows: Sequence[Row]) -> Floats: ...

    def blend(self, row: Row, keep: Floats, baseline_id: int | None, slope: Slope | None) -> tuple[Floats, Floats]: ...

    def relevance(self, rows: Sequence[Row], baseline_id: int | None, slope: Slope) -> tuple[Floats, Floats]: ...

    def attention(self, row: Row) -> Floats: ...


class Merger:
    """Each caller queues one batch at a time, so a long request does not hold up short ones."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._waiting: deque[tuple[Sequence[Row], Future[Floats]]] = deque()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="classifier")

    def logits(self, rows: Sequence[Row]) -> Floats:
        lengths = [row.shape[1] for row in rows]
        answers, part = [], slice(0, 0)
        while part.stop < len(rows):
            _check_wanted()
            part = next_batch(lengths, part.stop, self._network.tokens_per_batch)
            answer: Future[Floats] = Future()
            self._waiting.append((rows[part], answer))
            self._worker.submit(self._run_waiting)
            answers.append(answer.result())
        return np.concatenate(answers)

    def blend(self, row: Row, keep: Floats, baseline_id: int | None, slope: Slope | None) -> tuple[Floats, Floats]:
        _check_wanted()
        return self._worker.submit(self._network.blend, row, keep, baseline_id, slope).result()

    def relevance(self, rows: Sequence[Row], baseline_id: int | None, slope: Slope) -> tuple[Floats, Floats]:
        _check_wanted()
        return self._worker.submit(self._network.relevance, rows, baseline_id, slope).result()

    def attention(self, row: Row) -> Floats:
        _check_wanted()
        return self._worker.submit(self._network.attention, row).result()

    def _run_waiting(self) -> None:
        jobs = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not jobs:  # an earlier run took them along
            return
        try:
            logits = self._network.logits([row for rows, _ in jobs for row in rows])
        except Exception as error:
            for _, answer in jobs:
                answer.set_exception(error)
            return
        for rows, answer in jobs:
            answer.set_result(logits[: len(rows)])
            logits = logits[len(rows) :]


def _check_wanted() -> None:
    if (flag := abandoned.get()) and flag.is_set():
        raise CancelledError
