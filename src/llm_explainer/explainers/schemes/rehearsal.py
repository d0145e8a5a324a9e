"""What a conversation will cost and whether it fits, found by holding it with a stand-in for the LLM.

The stand-in follows the cache as far as that goes, so a conversation is charged only for what is left.
"""

from collections.abc import Sequence

from llm_explainer.core.chat import Effort, GenerateConfig, Message, Reply, ReplyGrammar, Request, Usage, shared_length
from llm_explainer.core.errors import InputError
from llm_explainer.explainers.explainer import Estimate, PlannedRequest
from llm_explainer.explainers.schemes.environment import ToolEnvironment
from llm_explainer.llm.connect import LLM
from llm_explainer.llm.plain_turns import as_call
from llm_explainer.llm.provider import fitted

Plan = Sequence[PlannedRequest]
_SHORTEST_CACHED_PROMPT = 1024
# Assumed, since measuring them would cost money: seconds per request, per token read and per token written.
_REMOTE_PACE, _EMBEDDED_PACE = (1, 0, 1 / 50), (0, 1 / 4000, 1 / 15)


class StandIn:
    """Gives a valid reply to each request, and notes in `plan` those that would have to be sent."""

    def __init__(self, llm: LLM, environment: ToolEnvironment | None, effort: Effort) -> None:
        self.name, self._llm, self._environment, self._effort = llm.name, llm, environment, effort
        self.plan: list[PlannedRequest] = []

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        llm, count = self._llm, self._llm.provider.count
        if not self.plan and (cached := llm.cached_reply(fitted(request, llm.provider))):
            return cached
        if self._environment:
            self._environment.pretending = True
        text = grammar.sample(self._effort)
        written = count(Request(messages=(Message(role="user", content=text),), config=GenerateConfig(max_tokens=1)))
        usage = Usage(input=count(request), cached=self._repeated_tokens(request), output=written)
        self.plan.append(PlannedRequest(fitted(request, llm.provider), usage))
        return Reply(message=as_call(request, text), model=llm.name)

    def check_fits(self, what: str, otherwise: str) -> None:
        longest = max((planned.usage.input + planned.usage.output for planned in self.plan), default=0)
        if longest > (context := self._llm.provider.context):
            raise InputError(
                f"{what} needs a context of about {longest:,} tokens, but {self.name} holds {context:,}; "
                f"use a larger --llm, {otherwise}"
            )

    def _repeated_tokens(self, request: Request) -> int:
        if not self.plan or (before := self.plan[-1].request).config.output_schema != request.config.output_schema:
            return 0
        shared = request.messages[: shared_length(before.messages, request.messages)]
        tokens = self._llm.provider.count(Request(messages=shared, config=request.config))
        return tokens if tokens >= _SHORTEST_CACHED_PROMPT else 0


def priced(llm: LLM, typical: Plan, fullest: Plan, attempts: int, calls: int, *, is_remote: bool) -> Estimate:
    """In the `fullest` plan the LLM writes all that each step allows."""
    asking, reading, writing = _REMOTE_PACE if is_remote else _EMBEDDED_PACE
    return Estimate(
        calls,
        llm.name,
        typical,
        attempts,
        usd=_cost(llm, typical, prompt_cache=False),
        discounted_usd=_cost(llm, typical, prompt_cache=llm.prompt_cache),
        generous_usd=_cost(llm, fullest, prompt_cache=False),
        worst_usd=_worst_cost(llm, fullest, attempts),
        largest_reservation=max((llm.worst_usd(planned.request) for planned in fullest), default=0),
        llm_seconds=sum(asking + reading * p.usage.input + writing * p.usage.output for p in typical),
        slowest_llm_seconds=sum(
            asking + reading * p.usage.input + writing * p.request.config.max_tokens for p in fullest
        ),
        check_access=llm.provider.check_ready if typical else lambda: None,
    )


def _cost(llm: LLM, plan: Plan, *, prompt_cache: bool) -> float:
    total = 0.0
    for usage in (planned.usage for planned in plan):
        cached = usage.cached if prompt_cache else 0
        billed = Usage(input=usage.input, cached=cached, cache_write=usage.input - cached, output=usage.output)
        total += llm.tariff.expected(billed)
    return total


def _worst_cost(llm: LLM, plan: Plan, attempts: int) -> float:
    """Every correction is needed, every reply runs to its cap, and the answer to it is as long again."""
    total, extra = 0.0, 0
    for request in (planned.request for planned in plan):
        grown = extra
        for _ in range(attempts):
            total += llm.worst_usd(request, more_input=grown)
            grown += 2 * request.config.max_tokens
        if not request.config.output_schema:  # a batch of scores leaves no trace in the next
            extra = grown
    return total
