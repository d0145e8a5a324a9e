"""What all classifiers have in common whose calls go through the meter."""

import contextvars
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import Stopped
from llm_explainer.metering.meter import current_meter

Question = TypeVar("Question")
Answer = TypeVar("Answer")
# Answers to one text are cached apart by their draw: 0 is the usual one, and 1, 2, ... measure the noise.
AGAIN = -1  # the draw of `asking_again`
_MADE_UP_NOISE = 0.02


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


def made_up_log_probabilities(text: str, labels: int, draw: int) -> Floats:
    """For a rehearsal. As in a real classifier, a few words matter much, most do little, and there is some noise."""
    words = np.array([zlib.crc32(word.encode(errors="replace")) for word in text.split()], dtype=float)
    evenly = (words[:, None] * np.sqrt(np.arange(labels) + 2.5) / 1000) % 1
    logits = np.tan(np.pi * (evenly - 0.5)).clip(-30, 30).sum(axis=0) / 30
    logits[0] += _MADE_UP_NOISE * np.sin(draw * (1 + len(text)))
    return np.asarray(logits - np.logaddexp.reduce(logits))
