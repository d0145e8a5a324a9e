"""What a conversation will cost and whether it fits, found by rehearsing it with no LLM.

The rehearsal follows the cache as far as that goes, so a conversation is charged only for what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from llm_explainer.core.errors import InputError
from llm_explainer.core.probe import Probe
from llm_explainer.engine.bench import PretendBench
from llm_explainer.engine.loop import converse
from llm_explainer.engine.scheme import Conclude, Scheme
from llm_explainer.llm.chat import Demands, Effort, Form, Message, Reply, Request, Usage, as_call, shared_length
from llm_explainer.llm.connect import LLM
from llm_explainer.methods.registry import METHODS
from llm_explainer.methods.settings import MethodSettings

_SHORTEST_CACHED_PROMPT = 1024


@dataclass(frozen=True)
class Planned:
    """A request that is not in our cache. `usage.cached` is what a provider's prompt cache could hold of it."""

    request: Request
    usage: Usage


@dataclass(frozen=True)
class Estimate:
    llm: LLM
    typical: Sequence[Planned]
    fullest: Sequence[Planned]  # if the model uses all the lists that each round allows
    attempts: int  # per request, corrections included
    probes: int

    def usd(self, *, prompt_cache: bool = False) -> float:
        return self._cost(self.typical, prompt_cache)

    def generous_usd(self) -> float:
        return self._cost(self.fullest, prompt_cache=False)

    def largest_reservation(self) -> float:
        bound, worst = self.llm.provider.bound, self.llm.price.worst
        return max((worst(bound(p.request), p.request.demands.max_tokens) for p in self.fullest), default=0)

    def worst_usd(self) -> float:
        """Every correction is needed, every reply runs to its cap, and the answer to it is as long again."""
        provider, total, extra = self.llm.provider, 0.0, 0
        for planned in self.fullest:
            cap, bound, grown = planned.request.demands.max_tokens, provider.bound(planned.request), extra
            for _ in range(self.attempts):
                total += self.llm.price.worst(min(provider.context, bound + grown), cap)
                grown += 2 * cap
            if not planned.request.demands.output_schema:  # a batch of scores leaves no trace in the next
                extra = grown
        return total

    def _cost(self, plan: Sequence[Planned], prompt_cache: bool) -> float:
        price, total = self.llm.price, 0.0
        for usage in (planned.usage for planned in plan):
            cached = usage.cached if prompt_cache else 0
            billed = Usage(input=usage.input, cached=cached, cache_write=usage.input - cached, output=usage.output)
            total += price.cost(billed, self.llm.tier)
        return total


def estimate(scheme: Scheme, probe: Probe, llm: LLM, criteria: str | None, settings: MethodSettings) -> Estimate:
    """Raises if the conversation, at the most that the model may write, would not fit its context."""
    fullest = typical = _Rehearsal(scheme, probe, llm, criteria, settings, llm.provider.effort)
    longest = max((planned.usage.input + planned.usage.output for planned in fullest.plan), default=0)
    if longest > llm.provider.context:
        raise InputError(
            f"{scheme.name} on {probe.size:,} {probe.example.source.unit}s needs a context of about "
            f"{longest:,} tokens, but {llm.name} holds {llm.provider.context:,}; "
            "use a larger --llm, a larger --unit, or --method rank-search"
        )
    if fullest.plan and llm.provider.effort == "most":
        typical = _Rehearsal(scheme, probe, llm, criteria, settings, "typical")
    return Estimate(llm, typical.plan, fullest.plan, scheme.definition.max_corrections + 1, typical.probes)


class _Rehearsal:
    def __init__(
        self, scheme: Scheme, probe: Probe, llm: LLM, criteria: str | None, settings: MethodSettings, effort: Effort
    ) -> None:
        self._bench, self._llm, self._effort = PretendBench(probe.fork(), settings, llm.layers.store), llm, effort
        self.plan: list[Planned] = []
        dialogue, last = converse(scheme, self._bench, self, criteria), scheme.definition.steps[-1]
        self.probes = len(dialogue.tried) + (last.calls if isinstance(last, Conclude) else 0)
        self.probes += sum(METHODS[method].calls(probe.size, settings) for method in scheme.definition.methods)
        # A sample reply is never wrong, so a fault in this template would otherwise show after paid calls.
        for problem in ({"missing_masks": [0]}, {"more_lists": 1}, {"missing_scores": [0]}):
            dialogue.correct(**problem)

    def complete(self, request: Request, form: Form) -> Reply:
        llm, count = self._llm, self._llm.provider.count
        if not self.plan and (known := llm.layers.known(llm.fitted(request))):
            return known
        self._bench.pretending = True
        text = form.sample(self._effort)
        written = count(Request(messages=(Message(role="user", content=text),), demands=Demands(max_tokens=1)))
        usage = Usage(input=count(request), cached=self._repeated(request), output=written)
        self.plan.append(Planned(llm.fitted(request), usage))
        return Reply(message=as_call(request, text), model=llm.name)

    def _repeated(self, request: Request) -> int:
        if not self.plan or (before := self.plan[-1].request).demands.output_schema != request.demands.output_schema:
            return 0
        shared = request.messages[: shared_length(before.messages, request.messages)]
        tokens = self._llm.provider.count(Request(messages=shared, demands=request.demands))
        return tokens if tokens >= _SHORTEST_CACHED_PROMPT else 0
