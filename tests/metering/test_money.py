import pickle
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
import tiktoken
import tiny
from mock_openai import Response, careful_reply, completion, error

from llm_explainer import ExplainerError, explain_each
from llm_explainer.core.chat import GenerateConfig, Message, Request, Usage
from llm_explainer.core.errors import BudgetError, LLMError
from llm_explainer.core.records import digest
from llm_explainer.llm import tokens
from llm_explainer.llm.profiles import find_profile
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.ledger import Bill, Ledger, Payer


def test_prices_cover_cached_input_cache_writes_long_prompts_and_tiers():
    old, new = find_profile("gpt-4o").price, find_profile("gpt-6-luna").price
    assert old.cost(Usage(input=100_000, cached=40_000, output=1000)) == pytest.approx(0.15 + 0.05 + 0.01)
    assert new.cost(Usage(input=100_000, cache_write=100_000)) == new.worst(100_000, 0) == pytest.approx(0.0125)
    assert new.cost(Usage(input=300_000, output=10_000)) == pytest.approx(0.06 + 0.0075)
    assert new.cost(Usage(input=100_000), "flex") == pytest.approx(0.005)


def test_the_reported_cost_is_the_servers_bill(converse, server):
    assert converse().usd == pytest.approx(server.bill())


def test_cached_input_and_the_reported_tier_set_the_price(converse, server):
    usage = {"prompt_tokens": 300, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 200}}
    server.behaviour = lambda body: Response(careful_reply(body).body | {"usage": usage, "service_tier": "flex"})
    assert converse("good", llm="gpt-6-luna").usd == pytest.approx(4 * (10 + 2 + 5) / 2 / 1e6)


def test_an_estimate_above_the_cap_is_refused_unsent(server, remote):
    del remote["max_cost"]
    with pytest.raises(BudgetError, match=r"would cost about \$0\.\d\d, above the cap of \$0.25; nothing was spent"):
        explain_each(" ".join([tiny.TEXT] * 3), tiny.sentiment, ["paper-token", "paper-index"], **remote)
    assert not server.requests


def test_the_cap_holds_when_replies_run_long_and_a_rerun_pays_only_for_the_rest(converse, server):
    server.script.append(completion("word " * 6000))
    with pytest.raises(BudgetError, match="stopped at"):
        converse(max_cost=0.25)
    paid, sent = server.bill(), len(server.requests)
    assert paid <= 0.25
    result = converse()
    assert (result.conversation.cached_requests, len(server.requests)) == (sent, 14)
    assert result.usd == pytest.approx(server.bill() - paid)


@pytest.mark.parametrize(
    ("first", "kept"), [(Response(hang_up=True), True), (completion("Fine.", usage=None), True), (error(429), False)]
)
def test_an_attempt_that_may_have_been_billed_keeps_its_worst_case(converse, server, first, kept):
    server.script.append(first)
    assert (converse("good").usd - server.bill() > 1000 * 10 / 1e6 - 0.001) == kept


def test_parallel_reservations_cannot_pass_the_cap():
    budget, granted = Ledger(10), []

    def reserve(_):
        with suppress(BudgetError):
            granted.append(budget.settle(budget.reserve(Payer("a", "b"), "llm", 1), Bill(1)))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(reserve, range(200)))
    assert len(granted) == 10


def test_a_cached_conversation_is_free_and_needs_no_key(converse, server, monkeypatch):
    monkeypatch.setenv("MINE", "mine")
    first = converse(api_key_env="MINE")
    monkeypatch.delenv("MINE")
    again = converse(api_key_env="MINE", max_cost=0)
    assert (again.scores, again.usd, len(server.requests)) == (first.scores, 0, 14)
    for options in ({"repeat": 1}, {"cache": False}):
        assert converse(**options).conversation.cached_requests == 0


def test_float_noise_does_not_miss_the_cache_but_a_changed_classifier_does(converse, server):
    def shifted(by):
        return lambda texts: np.array(tiny.sentiment(texts)) * np.exp([-by, by])

    server.script += [None] * 6 + [error(400)]
    with pytest.raises(LLMError):
        converse(model=shifted(0))
    assert converse(model=shifted(4e-4)).conversation.cached_requests == 6
    assert converse(model=shifted(0.01)).conversation.cached_requests == 0


def test_the_cache_key_keeps_the_order_of_a_schema():
    assert digest({"index": 1, "score": 2}) != digest({"score": 2, "index": 1})


def test_the_cache_is_private_keeps_everything_and_never_unpickles(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    store = Cache(tmp_path / "store")
    store.put(["key"], "x" * 100_000)
    assert store.get(["key"]) == "x" * 100_000
    assert (tmp_path / "store").stat().st_mode & 0o777 == 0o700
    with closing(sqlite3.connect(tmp_path / "store/v1/cache.db")) as database, database:
        assert database.execute("SELECT value FROM Settings WHERE key = 'eviction_policy'").fetchone() == ("none",)
        database.execute("UPDATE Cache SET mode = 4, value = ?", [pickle.dumps(Trap())])
    with pytest.raises(ExplainerError, match="other than text"):
        store.get(["key"])
    assert not (tmp_path / "sprung").exists()


def request_of(text):
    return Request(messages=(Message(role="user", content=text),), config=GenerateConfig(max_tokens=1))


def test_tiktoken_counts_special_token_strings_as_text(monkeypatch):
    ranks = {bytes([byte]): byte for byte in range(256)}
    bytewise = tiktoken.Encoding("bytes", pat_str=".", mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 256})
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: bytewise)
    assert tokens.TokenCounter(find_profile("gpt-4o")).count(request_of("<|endoftext|>")) == 13 + 4


def test_a_stalled_vocabulary_download_falls_back_to_a_safe_bound(monkeypatch):
    stalled = threading.Event()
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: stalled.wait(30))
    monkeypatch.setattr(tokens, "DOWNLOAD_SECONDS", 0.01)
    counter, numbers = tokens.TokenCounter(find_profile("gpt-4o")), "[-4.123,0.9998]," * 100
    assert len(numbers) / 2 < counter.count(request_of(numbers)) < len(numbers) < counter.bound(request_of(numbers))
    stalled.set()
