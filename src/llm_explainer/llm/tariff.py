"""What one model at one server charges, and the most that a request can cost there."""

from dataclasses import dataclass, field

from llm_explainer.core.chat import Reply, Usage
from llm_explainer.llm.catalogue import Listing, find_listing
from llm_explainer.llm.profiles import Price

_USUAL = Usage(input=10_000, output=1000)  # on which two models' prices are compared


@dataclass
class Tariff:
    """It learns from each reply, since a server can answer with another model or tier, or write past its limit."""

    price: Price | Listing
    tier: str = "default"  # the one that is asked for
    note: str | None = None  # for the result, if the price is an assumption
    rests_on_name: str | None = None  # of the model, unless the user gave the price
    caps_thinking: bool = False  # whether `max_tokens` is known to cover thinking, as at OpenAI
    _tiers_seen: frozenset[str] = field(default=frozenset(), init=False)
    _unbounded_tokens: int = field(default=0, init=False)

    def expected(self, usage: Usage) -> float:
        return self.price.cost(usage, self.tier)

    def worst(self, input_tokens: int, max_tokens: int) -> float:
        written = max_tokens + self._unbounded_tokens
        tiers = {"default", self.tier, *self._tiers_seen}
        return max(self.price.worst(input_tokens, written, tier) for tier in tiers)

    def charge(self, reply: Reply, usage: Usage, max_tokens: int) -> float:
        self._tiers_seen |= {reply.service_tier or "default"}
        if usage.output > max_tokens or (reply.thought and not self.caps_thinking):
            self._unbounded_tokens = max(self._unbounded_tokens, 2 * usage.output)
        if self.rests_on_name not in (None, reply.model):  # the name of a deployment says nothing of its model
            self._take_if_dearer(find_listing(reply.model, None))
        return self.price.cost(usage, reply.service_tier)

    def _take_if_dearer(self, answering: Listing | None) -> None:
        if answering and answering.is_priced and answering.cost(_USUAL) > 1.001 * self.price.cost(_USUAL):
            self.price, self.note = answering, f"priced as {answering.model.id}, which answered"
