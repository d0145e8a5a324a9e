"""From the user's options to a model whose requests go through the meter."""

from dataclasses import dataclass
from typing import Any

from llm_explainer.core.chat import Reply, ReplyGrammar, Request
from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.llm.embedded import embedded_model
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.options import FLEX_TIMEOUT, TIMEOUT, LLMOptions
from llm_explainer.llm.plain_calls import PlainCalls
from llm_explainer.llm.profiles import FREE, Price, find_profile
from llm_explainer.llm.provider import Provider
from llm_explainer.llm.remote import RemoteModel
from llm_explainer.metering.ledger import Bill
from llm_explainer.metering.meter import current_meter


@dataclass
class LLM:
    name: str
    provider: Provider
    price: Price
    repeat: int
    max_output: int | None = None
    tier: str | None = None
    prompt_cache: bool = False  # whether the provider is expected to discount a repeated prefix
    plain_calls: PlainCalls | None = None  # for a server that may lack tools

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        asked, request = request, self.fitted(request)
        if request.config.max_tokens < 1:
            raise LLMError(f"the conversation has outgrown the {self.provider.context:,} tokens that {self.name} holds")
        if (reply := self.cached_reply(request)) is None:
            plain_calls = self.plain_calls
            reply = plain_calls.complete(self._buy, request, grammar) if plain_calls else self._buy(request, grammar)
            current_meter().cache.put(self._cache_key(request), reply.model_dump(mode="json"))
        current_meter().tape.transcript.append((asked, reply))
        return reply

    def fitted(self, request: Request) -> Request:
        """The request with its cap lowered to what the model can write and has room for."""
        room = self.provider.context - self.provider.count(request)
        cap = min(request.config.max_tokens, room, self.max_output or room)
        return request.model_copy(update={"config": request.config.model_copy(update={"max_tokens": cap})})

    def cached_reply(self, request: Request) -> Reply | None:
        stored = current_meter().cache.get(self._cache_key(request))
        return None if stored is None else Reply.model_validate(stored | {"usd": 0.0, "cached": True})

    def worst_usd(self, request: Request) -> float:
        return self.price.worst(self.provider.bound(request), request.config.max_tokens)

    def _cache_key(self, request: Request) -> tuple[Any, ...]:
        body = self.provider.body(request)
        body.pop("service_tier", None)  # it sets the price, not the answer
        return self.provider.endpoint, body, self.repeat

    def _buy(self, request: Request, grammar: ReplyGrammar) -> Reply:
        def attempt() -> tuple[Reply, Bill | None]:
            reply = self.provider.complete(request, grammar)
            usage, tier = reply.usage, reply.service_tier
            return reply, Bill(self.price.cost(usage, tier), usage, tier) if usage else None

        tokens = self.provider.count(request) + request.config.max_tokens
        reply, costs = current_meter().pay(self.name, self.worst_usd(request), attempt, tokens)
        return reply.model_copy(update={"usd": sum(costs), "price": costs[-1]})


def connect(options: LLMOptions) -> LLM:
    name = options.llm_name
    if not options.is_embedded:
        return _remote(name, options)
    if options.base_url or options.flex:
        raise InputError(f"{'--flex' if options.flex else '--base-url'} needs --llm, the name of a remote model")
    return LLM(name, embedded_model(name.partition(":")[2], options.device), FREE, options.repeat)


def _remote(name: str, options: LLMOptions) -> LLM:
    where = Endpoint.find(options.base_url, options.api_key_env)
    profile = find_profile(name, options.profiles)
    price, context = options.price or profile.price, options.context or profile.context
    if price is None or context is None:
        needed = {
            "--price INPUT,OUTPUT (dollars per million tokens; 0 for your own server)": price,
            "--context TOKENS (how many it holds)": context,
        }
        flags = " and ".join(flag for flag, value in needed.items() if value is None)
        raise InputError(f"there is no full profile of the LLM {name!r}; give {flags}")
    if options.flex and "flex" not in price.tiers:
        raise InputError(f"no Flex price is known for {name}; leave out --flex, or give one in a profile")
    dialect = profile.dialect or ("openai" if where.is_openai else "compatible")
    timeout, tier = options.timeout or (FLEX_TIMEOUT if options.flex else TIMEOUT), "flex" if options.flex else None
    return LLM(
        name,
        RemoteModel(name, where, profile.model_copy(update={"dialect": dialect}), context, timeout, tier),
        price,
        options.repeat,
        profile.max_output,
        tier,
        prompt_cache=where.is_openai or where.is_azure if profile.prompt_cache is None else profile.prompt_cache,
        plain_calls=PlainCalls() if dialect == "compatible" else None,
    )
