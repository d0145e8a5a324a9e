"""Sending a classifier's requests side by side."""

import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from llm_explainer.core.errors import Stopped
from llm_explainer.metering.meter import current_meter

Question = TypeVar("Question")
Answer = TypeVar("Answer")


def side_by_side(ask: Callable[[Question], Answer], questions: Sequence[Question]) -> list[Answer]:
    """As many at once as the meter allows, over all documents. After a failure, no further one is sent."""
    meter, failures = current_meter(), list[BaseException]()

    def in_turn(question: Question) -> Answer:
        with meter.pace.slots:
            if failures or meter.pace.stop.is_set():
                raise failures[0] if failures else Stopped
            try:
                return ask(question)
            except BaseException as failure:
                failures.append(failure)
                raise

    if len(questions) < 2 or meter.rehearsal:
        return [in_turn(question) for question in questions]
    with ThreadPoolExecutor(min(meter.pace.at_once, len(questions))) as threads:
        try:
            sent = [threads.submit(contextvars.copy_context().run, in_turn, question) for question in questions]
            return [answer.result() for answer in sent]
        except KeyboardInterrupt as interruption:  # the replies that are under way are paid for, and get cached
            failures.append(interruption)
            raise
