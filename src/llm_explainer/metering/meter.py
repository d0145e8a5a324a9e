"""The one way to spend money, for an LLM and a classifier alike.

`explain` and `run` open a meter before they load either. Whoever needs a paid answer asks `current_meter()`: first
its `cache`, and then `pay`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

from llm_explainer.core.errors import AccountError, Rejected, Transient
from llm_explainer.core.options import Options, option
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.ledger import Bill, Ledger, Payer
from llm_explainer.metering.pacing import REQUESTS_AT_ONCE, Pace
from llm_explainer.metering.retry import retry
from llm_explainer.metering.tally import Irregularity, Rehearsal, Tally
from llm_explainer.metering.tape import Tape

Answer = TypeVar("Answer")
CAP_FOR_ONE_TEXT = 0.25
_PREPARATION = Payer("", "preparation")  # what a run pays before its first document


class MeterOptions(Options):
    heading = "money and calls"
    max_cost: float | None = option(
        None,
        f"the most to spend: on one text ${CAP_FOR_ONE_TEXT} by default; in a run, which needs it to pay for "
        "anything, all that the folder ever spends",
        "USD",
        ge=0,
    )
    call_limit: int | None = option(
        None, "the most classifier calls that this command makes in all, set-up and scoring included", "N", ge=4
    )
    cache_dir: Path | None = option(None, "where paid replies are kept (default: your user cache)", "DIR")
    concurrency: int | None = option(
        None,
        f"requests at once, and in a run documents (default: {REQUESTS_AT_ONCE} with a remote LLM or prompt, else 1)",
        "N",
        ge=1,
        le=256,
    )
    rpm: float | None = option(None, "your limit of requests per minute", "N", gt=0)
    tpm: float | None = option(None, "your limit of tokens per minute", "N", gt=0)

    def new_pace(self) -> Pace:
        return Pace(self.rpm, self.tpm, self.concurrency or REQUESTS_AT_ONCE)

    @property
    def cache_folder(self) -> Path:
        return self.cache_dir or Path(os.environ.get("LLM_EXPLAINER_CACHE") or user_cache_path("llm-explainer"))


@dataclass(frozen=True)
class Meter:
    ledger: Ledger
    cache: Cache
    tape: Tape = field(default_factory=Tape)
    pace: Pace = field(default_factory=Pace)
    payer: Payer = _PREPARATION
    calls: CallLimit = field(default_factory=CallLimit)
    tally: Tally = field(default_factory=Tally)
    rehearsal: Rehearsal | None = None

    def note(self, kind: Irregularity) -> None:
        if not self.rehearsal:
            self.tally.add(self.payer, kind)

    def rehearsing(self) -> AbstractContextManager["Meter"]:
        """Opens a meter under which a paid classifier is sent nothing, and no call counts against the limit."""
        return self.opened(rehearsal=Rehearsal(), calls=CallLimit(), tape=Tape())

    @contextmanager
    def opened(self, **changes: Any) -> Iterator["Meter"]:
        """Makes this the current thread's meter, with another `payer`, `tape` or share of `calls` if one is given."""
        token = _current.set(meter := replace(self, **changes))
        try:
            yield meter
        finally:
            _current.reset(token)

    def pay(
        self, payee: str, worst_usd: float, attempt: Callable[[], tuple[Answer, Bill | None]], tokens: int = 0
    ) -> tuple[Answer, list[float]]:
        """Make a call that costs at most `worst_usd` an attempt, and raise BudgetError instead of passing the cap.

        `attempt` returns its answer with the bill, if the service gave one, or raises Transient to be tried again.
        `tokens` counts towards the user's limit per minute. Returns the answer, and what each attempt cost.
        """
        costs: list[float] = []

        def charged_attempt() -> Answer:
            self.pace.take_turn(tokens)
            reservation, bill = self.ledger.reserve(self.payer, payee, worst_usd), None
            try:
                answer, bill = attempt()
                return answer
            except (Transient, Rejected, AccountError) as failure:
                if not (isinstance(failure, Transient) and failure.maybe_billed):
                    bill = Bill(0.0, state="not billed")
                if isinstance(failure, Transient) and failure.wait:
                    self.pace.hold(failure.wait)  # the limit is the account's, so every caller waits
                raise
            finally:
                self.ledger.settle(reservation, bill := bill or Bill(worst_usd, state="unconfirmed"))
                costs.append(bill.usd)

        return retry(charged_attempt, self.pace.stop), costs


_current: ContextVar[Meter] = ContextVar("meter")


def count_calls(calls: int) -> None:
    """To be called before the classifier is sent so many texts. It raises instead of passing the limit."""
    if meter := _current.get(None):
        meter.calls.take(calls)


def current_meter() -> Meter:
    """Where none is open, as on a Dask worker, it is one that refuses to spend."""
    refusal = "but no cap applies here: pay in the thread that explain or run called, and not on a Dask worker"
    return _current.get(None) or Meter(Ledger(0, refusal=refusal), Cache(None))
