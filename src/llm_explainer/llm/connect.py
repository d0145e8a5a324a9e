"""From the user's settings to a model with its layers: cache, retry, budget, provider."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.core.records import Record
from llm_explainer.llm.budget import Budget, Metered
from llm_explainer.llm.cache import Cached, Store, default_folder
from llm_explainer.llm.chat import Form, Provider, Reply, Request
from llm_explainer.llm.embedded import DEFAULT_EMBEDDED, embedded_model
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.pacing import Pace, Paced
from llm_explainer.llm.plain_calls import PlainCalls
from llm_explainer.llm.profiles import FREE, Price, find_profile
from llm_explainer.llm.remote import RemoteModel
from llm_explainer.llm.retry import Retried

EMBEDDED = "embedded"
_TIMEOUT, _FLEX_TIMEOUT = 180, 900


class LLMSettings(Record):
    llm: str | None = Field(None, min_length=1)
    base_url: str | None = Field(None, repr=False)
    api_key_env: str | None = Field(None, repr=False)
    price: Price | None = None
    context: int | None = Field(None, gt=0)
    profiles: Path | None = None
    max_cost: float = Field(0.25, ge=0)
    flex: bool = False
    timeout: float | None = Field(None, gt=0, le=86_400)
    repeat: int = Field(0, ge=0)
    cache: bool = True
    cache_dir: Path | None = None
    device: str | None = None

    @field_validator("price", mode="before")
    @classmethod
    def _from_rates(cls, value: Any) -> Any:
        if value is None or isinstance(value, Price | dict):
            return value
        rates = value if isinstance(value, tuple | list) else str(value).split(",")
        if len(rates) == 1 and float(rates[0]) == 0:
            return FREE
        if len(rates) not in (2, 3):
            raise ValueError("give 0, or INPUT,OUTPUT[,CACHED] in dollars per million tokens")
        return dict(zip(("input", "output", "cached"), rates, strict=False))

    @property
    def llm_name(self) -> str:
        return f"{EMBEDDED}:{DEFAULT_EMBEDDED}" if self.llm in (None, EMBEDDED) else str(self.llm)

    @property
    def is_embedded(self) -> bool:
        return self.llm_name.startswith(f"{EMBEDDED}:")


@dataclass
class LLM:
    name: str
    provider: Provider
    price: Price
    layers: Cached
    max_output: int | None = None
    tier: str | None = None
    prompt_cache: bool = False  # whether the provider is expected to discount a repeated prefix

    def complete(self, request: Request, form: Form) -> Reply:
        request = self.fitted(request)
        if request.demands.max_tokens < 1:
            raise LLMError(f"the conversation has outgrown the {self.provider.context:,} tokens that {self.name} holds")
        return self.layers.complete(request, form)

    def fitted(self, request: Request) -> Request:
        """The request with its cap lowered to what the model can write and has room for."""
        room = self.provider.context - self.provider.count(request)
        cap = min(request.demands.max_tokens, room, self.max_output or room)
        return request.model_copy(update={"demands": request.demands.model_copy(update={"max_tokens": cap})})


def connect(settings: LLMSettings, budget: Budget, pace: Pace | None = None) -> LLM:
    """`pace` is for conversations that run side by side."""
    name = settings.llm_name

    def layers(provider: Provider, price: Price, *, may_lack_tools: bool = False) -> Cached:
        metered = Metered(name, provider, price, budget)
        retried = Retried(Paced(metered, provider, pace), pace.stop) if pace else Retried(metered)
        store = Store((settings.cache_dir or default_folder()) if settings.cache else None)
        return Cached(PlainCalls(retried) if may_lack_tools else retried, provider, store, settings.repeat)

    if settings.is_embedded:
        if settings.base_url or settings.flex:
            raise InputError(f"{'--flex' if settings.flex else '--base-url'} needs --llm, the name of a remote model")
        embedded = embedded_model(name.partition(":")[2], settings.device)
        return LLM(name, embedded, FREE, layers(embedded, FREE))
    remote, price = _remote(name, settings)
    profile, where = remote.profile, remote.where
    discounts = where.is_openai or where.is_azure if profile.prompt_cache is None else profile.prompt_cache
    wrapped = layers(remote, price, may_lack_tools=profile.dialect == "compatible")
    return LLM(name, remote, price, wrapped, profile.max_output, remote.tier, discounts)


def _remote(name: str, settings: LLMSettings) -> tuple[RemoteModel, Price]:
    where = Endpoint.find(settings.base_url, settings.api_key_env)
    profile = find_profile(name, settings.profiles)
    price, context = settings.price or profile.price, settings.context or profile.context
    if price is None or context is None:
        needed = {
            "--price INPUT,OUTPUT (dollars per million tokens; 0 for your own server)": price,
            "--context TOKENS (how many it holds)": context,
        }
        flags = " and ".join(flag for flag, value in needed.items() if value is None)
        raise InputError(f"there is no full profile of the LLM {name!r}; give {flags}")
    if settings.flex and "flex" not in price.tiers:
        raise InputError(f"no Flex price is known for {name}; leave out --flex, or give one in a profile")
    dialect = profile.dialect or ("openai" if where.is_openai else "compatible")
    profile = profile.model_copy(update={"dialect": dialect})
    timeout = settings.timeout or (_FLEX_TIMEOUT if settings.flex else _TIMEOUT)
    return RemoteModel(name, where, profile, context, timeout, "flex" if settings.flex else None), price
