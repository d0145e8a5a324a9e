"""A bounded number of further attempts, after the wait that the server asks for."""

import threading
from dataclasses import dataclass, field

import tenacity

from llm_explainer.core.errors import BudgetError, LLMError, Stopped
from llm_explainer.llm.chat import ChatModel, Form, Reply, Request
from llm_explainer.llm.failures import Transient

ATTEMPTS = 6
LONGEST_WAIT = 120.0

_backoff = tenacity.wait_random_exponential(multiplier=0.5, min=0.5, max=30)


def pause(seconds: float, stop: threading.Event) -> None:
    if stop.wait(seconds):
        raise Stopped


@dataclass
class Retried:
    model: ChatModel
    stop: threading.Event = field(default_factory=threading.Event)

    def complete(self, request: Request, form: Form) -> Reply:
        failures: list[Transient] = []

        def attempt() -> Reply:
            try:
                return self.model.complete(request, form)
            except Transient as failure:
                failures.append(failure)
                raise

        def wait(state: tenacity.RetryCallState) -> float:
            asked = failures[-1].wait
            return _backoff(state) if asked is None else min(asked, LONGEST_WAIT)

        retrying = tenacity.Retrying(
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=wait,
            retry=tenacity.retry_if_exception_type(Transient),
            sleep=lambda seconds: pause(seconds, self.stop),
            reraise=True,
        )
        try:
            reply = retrying(attempt)
        except Transient as failure:
            raise LLMError(f"{failure}; gave up after {ATTEMPTS} attempts") from None
        except BudgetError as stop:
            if not failures:
                raise
            raise BudgetError(f"{failures[-1]}; then {stop}") from None
        return reply.model_copy(update={"usd": reply.usd + sum(failure.usd for failure in failures)})
