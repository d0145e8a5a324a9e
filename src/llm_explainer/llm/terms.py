"""A remote model's price and context: from the user's options, else its profile, else the catalogue."""

from llm_explainer.core.chat import Usage
from llm_explainer.core.errors import InputError
from llm_explainer.llm.catalogue import Listing, find_listing, provider_at
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.options import LLMOptions
from llm_explainer.llm.profiles import Price, Profile, shipped_profile
from llm_explainer.llm.tariff import Tariff


def find_terms(name: str, where: Endpoint, profile: Profile, options: LLMOptions) -> tuple[Tariff, int]:
    price: Price | Listing | None = options.price or profile.price
    context, note = options.context or profile.context, None
    at_host = find_listing(name, host) if (host := provider_at(where.identity)) else None
    at_maker = find_listing(name, None)
    if listing := at_host or at_maker:
        context = context or listing.context
    # A reseller may charge more than the maker. A server on this machine is free, or passes requests on.
    # With no server named, the model can still be priced, as for `schemes check`.
    if price is None and listing and listing.is_priced and (at_host or where.is_local or where.is_openai):
        price = listing
        note = None if at_host else f"priced as at {listing.provider.name}; if this server is free, give --price 0"
    if price is None or context is None:
        raise InputError(_what_to_give(name, where, price, context, at_maker))
    if options.flex and "flex" not in price.tiers:
        raise InputError(f"no Flex price is known for {name}; leave out --flex, or give one in a profile")
    tier = "flex" if options.flex else str(profile.body.get("service_tier", "default"))
    is_users = options.price or profile.price not in (None, shipped_profile(name).price)
    caps_thinking = where.is_openai or profile.dialect == "openai"
    return Tariff(price, tier, note, None if is_users else name, caps_thinking), context


def _what_to_give(name: str, where: Endpoint, price: object, context: int | None, at_maker: Listing | None) -> str:
    rates = "dollars per million tokens; 0 for your own server"
    if at_maker and at_maker.is_priced:
        makers = (at_maker.cost(Usage(**{side: 1000})) * 1000 for side in ("input", "output"))
        rates += f"; {at_maker.provider.name} charges {','.join(f'{rate:g}' for rate in makers)}"
    needed = {f"--price INPUT,OUTPUT ({rates})": price, "--context TOKENS (how many it holds)": context}
    flags = " and ".join(flag for flag, value in needed.items() if value is None)
    return f"neither a profile nor genai-prices knows enough of the LLM {name!r} at {where.url}; give {flags}"
