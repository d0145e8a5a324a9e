"""Where a price and a context come from, and that the cap holds under each."""

import genai_prices
import mock_providers as like
import pytest
from genai_prices.data import providers
from mock_openai import Response, careful_reply

from llm_explainer.api.workbench import PRICED_AS
from llm_explainer.core.chat import Message, Reply, Usage
from llm_explainer.core.errors import BudgetError, InputError
from llm_explainer.llm.catalogue import Listing
from llm_explainer.llm.connect import connect
from llm_explainer.llm.options import LLMOptions
from llm_explainer.llm.profiles import shipped_profile

LOCAL, GOOGLE = "http://127.0.0.1:8080/v1", "https://generativelanguage.googleapis.com/v1beta/openai/"


def terms(llm, base_url=None, **options):
    """Dollars for a million tokens read, and written; and the context. Nothing is sent."""
    found = connect(LLMOptions(llm=llm, base_url=base_url, **options))
    rates = (round(found.tariff.expected(Usage(**{side: 1000})) * 1000, 6) for side in ("input", "output"))
    return *rates, found.provider.context


@pytest.mark.parametrize(
    ("llm", "base_url", "options", "expected"),
    [
        ("gpt-6.2-sol", None, {"price": "1,2"}, (1, 2, 1_050_000)),
        ("gpt-6-sol", None, {}, (2, 10, 1_050_000)),
        ("gpt-6-sol", None, {"flex": True, "context": 9000}, (1, 5, 9000)),
        ("claude-sonnet-4-6", "https://api.anthropic.com/v1", {}, (3, 15, 1_000_000)),
        ("models/gemini-2.5-flash", GOOGLE, {}, (0.3, 2.5, 1_048_576)),
        ("gemini-2.5-flash", LOCAL, {}, (0.3, 2.5, 1_048_576)),
        ("mistral-large-latest", LOCAL, {"price": 0}, (0, 0, 128_000)),  # which only a reseller gives
        ("gemini-2.5-flash", LOCAL, {"price": 0}, (0, 0, 1_048_576)),
    ],
)
def test_options_come_before_profiles_and_those_before_the_catalogue(llm, base_url, options, expected):
    assert terms(llm, base_url, **options) == expected


def test_a_profile_of_the_users_needs_only_what_it_changes(tmp_path):
    (profiles := tmp_path / "llms.toml").write_text('["claude-sonnet-4-6"]\nprice = { input = 7, output = 9 }')
    assert terms("claude-sonnet-4-6", LOCAL, profiles=profiles) == (7, 9, 1_000_000)


def test_the_host_decides_whose_price_applies():
    usage, name = genai_prices.Usage(output_tokens=10**6), "openai/gpt-oss-120b"
    hosts = ["https://api.groq.com/openai/v1", "https://openrouter.ai/api/v1"]
    listed = [float(genai_prices.calc_price(usage, name, provider_api_url=host).total_price) for host in hosts]
    assert [terms(name, host, context=9000)[1] for host in hosts] == pytest.approx(listed)
    assert listed[0] != listed[1]


@pytest.mark.parametrize(
    ("llm", "base_url", "advice"),
    [
        ("claude-sonnet-4-6", "https://reseller.example/v1", r"--price .*Anthropic charges 3,15\)$"),
        ("gemma-3", GOOGLE, "--price"),  # which is listed without rates
        ("qwen3:8b", LOCAL, "--price .* and --context"),
    ],
)
def test_a_price_that_is_not_known_for_the_host_is_asked_for(llm, base_url, advice):
    with pytest.raises(InputError, match=advice):
        terms(llm, base_url)


def test_a_price_that_is_assumed_is_noted(converse):
    notes = converse("good", llm="claude-sonnet-4-6").conversation.adaptations
    assert notes == ("priced as at Anthropic; if this server is free, give --price 0",)


def test_no_usage_of_any_listed_model_costs_more_than_its_worst_case():
    parts = [{}, {"cached": 300_000}, {"cache_write": 300_000}, {"cached": 100_000, "cache_write": 100_000}]
    listings = [Listing(provider, model) for provider in providers for model in provider.models[::5]]
    priced = [listing for listing in listings if listing.is_priced]
    assert len(priced) > 300
    for listing in priced:
        dearest = max(listing.cost(Usage(input=300_000, output=1000, **part)) for part in parts)
        assert dearest <= listing.worst(300_000, 1000) * (1 + 1e-9), listing.model.id


@pytest.mark.parametrize("within_cap", [True, False])
@pytest.mark.parametrize("cap", [0.02, 0.03, 0.05, 0.08])
def test_thinking_cannot_pass_the_cap(converse, server, cap, within_cap):
    server.behaviour = like.gemini(thinks=3000, within_cap=within_cap)
    with pytest.raises(BudgetError):
        converse(llm="gemini-2.5-flash", max_cost=cap)
    assert server.bill(0.3, 2.5) <= cap


@pytest.mark.parametrize("cap", [0.1, 0.11, 0.12])
def test_a_server_that_writes_past_max_tokens_is_allowed_for(converse, server, cap):
    server.behaviour = like.gemini(thinks=9000, within_cap=False)
    with pytest.raises(BudgetError, match="stopped at"):
        converse(llm="local", price="1,2", context=100_000, max_cost=cap)
    assert 0 < server.bill(1, 2) <= cap


def test_a_dearer_tier_is_set_aside_for_once_it_is_asked_for_or_seen(tmp_path):
    (profiles := tmp_path / "llms.toml").write_text('["gpt-6-sol"]\nbody = { service_tier = "priority" }')
    usual, asked = (connect(LLMOptions(llm="gpt-6-sol", base_url=LOCAL, profiles=file)) for file in (None, profiles))
    assert (usual.tariff.worst(0, 10**5), asked.tariff.worst(0, 10**5)) == (1, 2)
    usual.tariff.charge(Reply(message=Message(role="assistant"), model="", service_tier="priority"), Usage(), 1)
    assert usual.tariff.worst(0, 10**5) == 2


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"completion_tokens": 10, "total_tokens": 510}, 410),
        ({"total_tokens": 500}, 400),
        ({"completion_tokens": 410, "completion_tokens_details": {"reasoning_tokens": 400}}, 410),
        ({"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 400}}, 410),
    ],
)
def test_every_billed_token_is_counted_once(converse, server, usage, written):
    server.behaviour = lambda body: Response(careful_reply(body).body | {"usage": {"prompt_tokens": 100} | usage})
    assert converse("good").usd == pytest.approx(4 * (100 * 2.5 + written * 10) / 1e6)


def test_a_check_prices_a_model_that_is_not_retiring():
    assert (shipped_profile(PRICED_AS).price is not None, shipped_profile(PRICED_AS).retires) == (True, None)
