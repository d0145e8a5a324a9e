"""A cap on spending that holds because the worst case of each attempt is set aside before it is sent."""

import threading
from dataclasses import dataclass
from typing import Any, Literal

from llm_explainer.core.errors import AccountError, BudgetError
from llm_explainer.llm.chat import Form, Provider, Reply, Request, Usage
from llm_explainer.llm.failures import Rejected, Transient
from llm_explainer.llm.profiles import Price


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.2g}"


@dataclass(frozen=True)
class Settlement:
    """An `unconfirmed` attempt may have been billed, so it costs what was reserved."""

    state: Literal["billed", "not billed", "unconfirmed"]
    usd: float
    usage: Usage | None = None
    tier: str | None = None


class Budget:
    def __init__(self, cap: float) -> None:
        self.cap = cap
        self.committed = 0.0  # spent, or set aside for attempts whose cost is not known
        self._in_flight = 0
        self._changed = threading.Condition()

    def reserve(self, worst: float, llm: str) -> Any:
        """Returns the entry to settle. Attempts in flight usually cost less than their worst, so it waits for them."""
        with self._changed:
            while worst and self.committed + worst > self.cap:
                if not self._in_flight:
                    raise BudgetError(
                        f"stopped at {dollars(self.committed)}: the next request could cost {dollars(worst)} and "
                        f"pass the cap of {dollars(self.cap)}; the replies so far are cached"
                    )
                self._changed.wait()
            entry = self._note_reservation(worst, llm)
            self.committed += worst
            self._in_flight += 1
        return entry

    def settle(self, entry: Any, reserved: float, settlement: Settlement) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()
            self._note_settlement(entry, settlement)
            self.committed += settlement.usd - reserved

    def _note_reservation(self, worst: float, llm: str) -> Any:
        """For a budget that keeps a ledger."""

    def _note_settlement(self, entry: Any, settlement: Settlement) -> None:
        """For a budget that keeps a ledger."""


@dataclass
class Metered:
    name: str
    provider: Provider
    price: Price
    budget: Budget

    def complete(self, request: Request, form: Form) -> Reply:
        worst = self.price.worst(self.provider.bound(request), request.demands.max_tokens)
        entry = self.budget.reserve(worst, self.name)
        settlement = Settlement("unconfirmed", worst)  # unless the attempt proves otherwise
        try:
            reply = self.provider.complete(request, form)
            if usage := reply.usage:
                settlement = Settlement("billed", self.price.cost(usage, reply.service_tier), usage, reply.service_tier)
        except (Transient, Rejected, AccountError) as failure:
            if isinstance(failure, Transient) and failure.maybe_billed:
                failure.usd = worst
            else:
                settlement = Settlement("not billed", 0.0)
            raise
        finally:
            self.budget.settle(entry, worst, settlement)
        return reply.model_copy(update={"usd": settlement.usd, "price": settlement.usd})
