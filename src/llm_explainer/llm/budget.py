"""A cap on spending that holds because the worst case of each attempt is set aside before it is sent."""

import threading
from dataclasses import dataclass

from llm_explainer.core.errors import AccountError, BudgetError
from llm_explainer.llm.chat import Form, Provider, Reply, Request
from llm_explainer.llm.failures import Rejected, Transient
from llm_explainer.llm.profiles import Price


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.2g}"


class Budget:
    def __init__(self, cap: float) -> None:
        self.cap = cap
        self.committed = 0.0  # spent, or set aside for attempts whose cost is not known
        self._lock = threading.Lock()

    def reserve(self, worst: float) -> None:
        with self._lock:
            if worst and self.committed + worst > self.cap:
                raise BudgetError(
                    f"stopped at {dollars(self.committed)}: the next request could cost {dollars(worst)} and pass "
                    f"the cap of {dollars(self.cap)}; run again, and the replies in the cache cost nothing"
                )
            self.committed += worst

    def settle(self, reserved: float, cost: float) -> None:
        with self._lock:
            self.committed += cost - reserved


@dataclass
class Metered:
    provider: Provider
    price: Price
    budget: Budget

    def complete(self, request: Request, form: Form) -> Reply:
        worst = self.price.worst(self.provider.bound(request), request.demands.max_tokens)
        self.budget.reserve(worst)
        cost = worst  # unless the attempt proves otherwise
        try:
            reply = self.provider.complete(request, form)
            if reply.usage:
                cost = self.price.cost(reply.usage, reply.service_tier)
        except Transient as failure:
            cost = failure.usd = worst if failure.maybe_billed else 0.0
            raise
        except (Rejected, AccountError):
            cost = 0.0
            raise
        finally:
            self.budget.settle(worst, cost)
        return reply.model_copy(update={"usd": cost})
