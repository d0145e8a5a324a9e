"""From the user's options to a model whose requests go through the meter."""

from dataclasses import dataclass, replace
from typing import Any

from llm_explainer.core.chat import Reply, ReplyGrammar, Request
from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.llm.adapter import Adapter
from llm_explainer.llm.catalogue import provider_at
from llm_explainer.llm.embedded import embedded_model
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.options import FLEX_TIMEOUT, TIMEOUT, LLMOptions
from llm_explainer.llm.profiles import FREE, find_profile
from llm_explainer.llm.provider import Provider, fitted
from llm_explainer.llm.remote import RemoteModel
from llm_explainer.llm.reply_text import with_bare_json
from llm_explainer.llm.tariff import Tariff
from llm_explainer.llm.terms import find_terms
from llm_explainer.llm.truncation import was_truncated
from llm_explainer.metering.ledger import Bill
from llm_explainer.metering.meter import current_meter


@dataclass
class LLM:
    """A reply is cached under the request as the `provider` words it, however the `adapter` then had to ask."""

    name: str
    provider: Provider
    tariff: Tariff
    repeat: int
    adapter: Adapter | None = None
    prompt_cache: bool = False  # whether the provider is expected to discount a repeated prefix
    may_truncate: bool = False  # whether the server could be one that drops what does not fit
    is_cached: bool = True
    draw: int = 0  # another number gets another reply to the same request, as `repeat` does for the user

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        current_meter().tape.transcript.append((request, reply := self.answer(request, grammar)))
        return reply

    def answer(self, request: Request, grammar: ReplyGrammar) -> Reply:
        """To a request that is no part of a conversation."""
        request = fitted(request, self.provider)
        reply = self.cached_reply(request)
        if reply is None or self._was_truncated(request, reply):
            reply = self._fresh_reply(request, grammar)
        return reply

    def cached_reply(self, request: Request) -> Reply | None:
        if not self.is_cached or (stored := current_meter().cache.get(self._cache_key(request))) is None:
            return None
        reply = Reply.model_validate(stored | {"usd": 0.0, "cached": True})
        # Earlier releases cached every reply, and as it came.
        return with_bare_json(reply, request.config.output_schema) if _is_final(reply) else None

    def worst_usd(self, request: Request, more_input: int = 0) -> float:
        thinking = self.adapter.model.profile.thinking if self.adapter else 0
        tokens = min(self.provider.bound(request) + more_input, self.provider.context)
        return self.tariff.worst(tokens, request.config.max_tokens + thinking)

    def _cache_key(self, request: Request) -> tuple[Any, ...]:
        body = self.provider.body(request)
        body.pop("service_tier", None)  # it sets the price, not the answer
        return self.provider.endpoint, body, self.repeat, *([self.draw] if self.draw else [])

    def _fresh_reply(self, request: Request, grammar: ReplyGrammar) -> Reply:
        adapter, buy = self.adapter, self._buy
        reply = adapter.complete(buy, request, grammar) if adapter else buy(self.provider, request, grammar)
        if self.tariff.note:
            reply = reply.model_copy(update={"adaptations": (*reply.adaptations, self.tariff.note)})
        if reply.usage and self._was_truncated(request, reply):
            raise LLMError(
                f"{self.provider.endpoint} read only {reply.usage.input:,} of the request's about "
                f"{self.provider.count(request):,} tokens, so it has dropped part of the conversation; give the server "
                f"a larger context: for Ollama, start it with OLLAMA_CONTEXT_LENGTH={self.provider.context}"
            )
        if self.is_cached and _is_final(reply):
            current_meter().cache.put(self._cache_key(request), reply.model_dump(mode="json"))
        return reply

    def _was_truncated(self, request: Request, reply: Reply) -> bool:
        earlier = current_meter().tape.transcript
        return self.may_truncate and was_truncated(request, reply, earlier, self.provider.count(request))

    def _buy(self, provider: Provider, request: Request, grammar: ReplyGrammar) -> Reply:
        if (max_tokens := request.config.max_tokens) < 1:
            raise LLMError(f"the conversation has outgrown the {provider.context:,} tokens that {self.name} holds")

        def attempt() -> tuple[Reply, Bill | None]:
            reply = provider.complete(request, grammar)
            if (usage := reply.usage) is None:
                return reply, None
            return reply, Bill(self.tariff.charge(reply, usage, max_tokens), usage, reply.service_tier)

        worst = self.tariff.worst(provider.bound(request), max_tokens)
        reply, costs = current_meter().pay(self.name, worst, attempt, provider.count(request) + max_tokens)
        return reply.model_copy(update={"usd": sum(costs), "price": costs[-1]})


def _is_final(reply: Reply) -> bool:
    """Asking again could mend the others, so they are not kept."""
    return reply.finish_reason != "error" and not reply.is_cut_off_thinking


def connect(options: LLMOptions) -> LLM:
    name = options.llm_name
    if options.provider:
        return LLM(name, options.provider, Tariff(FREE), options.repeat, is_cached=False)
    if not options.is_embedded:
        return _remote(name, options)
    if options.base_url or options.flex:
        raise InputError(f"{'--flex' if options.flex else '--base-url'} needs --llm, the name of a remote model")
    return LLM(name, embedded_model(name.partition(":")[2], options.device), Tariff(FREE), options.repeat)


def _remote(name: str, options: LLMOptions) -> LLM:
    where = Endpoint.find(options.base_url, options.api_key_env)
    profile = find_profile(name, options.profiles)
    tariff, context = find_terms(name, where, profile, options)
    timeout, tier = options.timeout or (FLEX_TIMEOUT if options.flex else TIMEOUT), "flex" if options.flex else None
    dialect = profile.dialect or ("openai" if where.is_openai else "compatible")
    model = RemoteModel(name, where, profile.model_copy(update={"dialect": dialect}), context, timeout, tier)
    # Azure is asked as OpenAI is, whatever a deployment is called. The cache's keys stay those of earlier releases.
    asked = replace(model, profile=profile.model_copy(update={"dialect": profile.dialect or "openai"}))
    return LLM(
        name,
        model,
        tariff,
        options.repeat,
        Adapter(asked if where.is_azure else model, keeps_promises=dialect == "openai"),
        prompt_cache=where.is_openai or where.is_azure if profile.prompt_cache is None else profile.prompt_cache,
        may_truncate=dialect == "compatible" and provider_at(where.identity) is None,
    )
