"""A bounded number of further attempts, after the wait that the server asks for."""

import threading
from collections.abc import Callable
from typing import TypeVar

from llm_explainer.core.errors import BudgetError, LLMError, Stopped, Transient

Answer = TypeVar("Answer")
ATTEMPTS = 6
LONGEST_WAIT = 120.0


def pause(seconds: float, stop: threading.Event) -> None:
    if stop.wait(seconds):
        raise Stopped


def retry(attempt: Callable[[], Answer], stop: threading.Event) -> Answer:
    import tenacity  # here, so that `--help` does not wait for it

    backoff = tenacity.wait_random_exponential(multiplier=0.5, min=0.5, max=30)
    failures: list[Transient] = []

    def noted_attempt() -> Answer:
        try:
            return attempt()
        except Transient as failure:
            failures.append(failure)
            raise

    def wait(state: tenacity.RetryCallState) -> float:
        asked = failures[-1].wait
        return backoff(state) if asked is None else min(asked, LONGEST_WAIT)

    retrying = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=wait,
        retry=tenacity.retry_if_exception_type(Transient),
        sleep=lambda seconds: pause(seconds, stop),
        reraise=True,
    )
    try:
        return retrying(noted_attempt)
    except Transient as failure:
        raise LLMError(f"{failure}; gave up after {ATTEMPTS} attempts") from None
    except BudgetError as at_the_cap:
        if not failures:
            raise
        raise BudgetError(f"{failures[-1]}; then {at_the_cap}") from None
