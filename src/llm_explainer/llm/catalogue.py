"""Prices and context sizes from the data that comes with genai-prices. Nothing is downloaded."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from llm_explainer.core.chat import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider


@dataclass(frozen=True)
class Listing:
    """One provider's entry for a model. It prices usage as a profile's `Price` does."""

    provider: "Provider"
    model: "ModelInfo"

    @property
    def is_priced(self) -> bool:
        """An entry without rates is not thereby free, and a model that bills for its own research has no worst case."""
        rates = self._rates(None)
        by_token = rates.input_mtok is not None and rates.output_mtok is not None
        return (by_token and rates.output_reasoning_mtok is None) or self.model.id.endswith(":free")

    @property
    def tiers(self) -> set[str]:
        """A provider that resells a model does not offer its maker's tiers."""
        variants = self.model.price_variants if any(self.model is own for own in self.provider.models) else None
        return {variant.when.get("service_tier", "default") for variant in variants or ()}

    @property
    def context(self) -> int | None:
        """Where this entry has none, the smallest that another provider gives."""
        from genai_prices.data import providers

        if self.model.context_window:
            return self.model.context_window
        models = (model for provider in providers for model in provider.models)
        sizes = (model.context_window for model in models if model.id.rpartition("/")[2] == self.model.id)
        return min(filter(None, sizes), default=None)

    def cost(self, usage: Usage, tier: str | None = None) -> float:
        return _cost(self._rates(tier), usage)

    def worst(self, input_tokens: int, output_tokens: int, tier: str | None = None) -> float:
        """Some rates change with the hour, so it takes the dearer of now and a little later."""
        usages = [Usage(input=input_tokens, cache_write=n, output=output_tokens) for n in (0, input_tokens)]
        return max(_cost(self._rates(tier, hours), usage) for hours in (0, 1) for usage in usages)

    def _rates(self, tier: str | None, hours_on: int = 0) -> "ModelPrice":
        when = datetime.now(UTC) + timedelta(hours=hours_on)
        return self.model.get_prices(when, {"service_tier": tier} if tier else None)


def _cost(rates: "ModelPrice", usage: Usage) -> float:
    import genai_prices

    billed = genai_prices.Usage(
        input_tokens=max(usage.input, usage.cached + usage.cache_write),
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    return float(rates.calc_price(billed)["total_price"])


def provider_at(url: str) -> "Provider | None":
    return _provider(None, url)


def find_listing(name: str, provider: "Provider | None") -> Listing | None:
    """The provider's entry for a model, or with no provider its maker's."""
    from genai_prices.data import providers

    name = name.lower().removeprefix("models/")  # as Gemini's own list writes them
    provider = provider or _provider(name, None)
    model = provider.find_model(name, all_providers=providers) if provider else None
    return Listing(provider, model) if provider and model else None


def _provider(name: str | None, url: str | None) -> "Provider | None":
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(name, None, url)
    return None
