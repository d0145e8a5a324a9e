"""Both kinds of scheme against an imitation of each provider, under default settings."""

import json
from dataclasses import replace
from datetime import date

import httpx2
import mock_providers as like
import pytest
import tiny
from mock_openai import careful_reply, completion, error

from llm_explainer import replay, run
from llm_explainer.core.errors import AccountError, LLMError
from llm_explainer.llm import connect, remote
from llm_explainer.llm.reply_text import json_in, without_thinking

TEXT = "good plot bad film"
OWN = {"llm": "local", "price": "1,2", "context": 32_768}
PLAIN, NO_THINKING = "as plain JSON", 'reasoning_effort was set to "none"'
both_kinds = pytest.mark.parametrize("method", ["grounded", "paper-token"])


def changes(result):
    return [note for note in result.conversation.adaptations if not note.startswith("priced")]


def assert_right(result):
    assert {unit.text: unit.score > 0 for unit in result.units if abs(unit.score) > 0.1} == {"good": True, "bad": False}
    assert result.conversation.probes > 0
    assert result.conversation.faults == {}


@both_kinds
@pytest.mark.parametrize(
    ("behaviour", "options", "rates", "notes"),
    [
        (like.openai("gpt-6-luna"), {"llm": "gpt-6-luna"}, (0.1, 0.5), []),
        (like.openai("gpt-6-sol"), {"llm": "gpt-6-sol"}, (2, 10), []),
        (like.openai("gpt-6-astra", thinks=1500), {"llm": "gpt-6-astra"}, (10, 50), ["temperature"]),
        (like.openai("gpt-6-sol"), OWN, (1, 2), ["OpenAI's dialect", "temperature", NO_THINKING]),
        (like.azure("gpt-6.1-sol"), OWN, (1, 2), ["OpenAI's dialect", "temperature", "effort was left out", PLAIN]),
        (like.claude(takes_forced_tools=True), {"llm": "claude-sonnet-4-6"}, (3, 15), ["temperature"]),
        (like.claude(), OWN, (1, 2), ["temperature", "not forced"]),
        (like.gemini(), {"llm": "gemini-2.5-flash"}, (0.3, 2.5), []),
        (like.gemini(thinks=3000), OWN, (1, 2), ["effort was left out", "8,000 more tokens"]),
        (like.mistral, OWN, (1, 2), ["after tool results"]),
        (like.vllm(), OWN, (1, 2), []),
        (like.vllm(has_parser=False), OWN, (1, 2), [PLAIN]),
        (like.vllm(has_system_role=False), OWN, (1, 2), ["only user and assistant"]),
        (like.ollama(has_tools=False), OWN, (1, 2), [PLAIN]),
        (like.ollama(thinks=3000), OWN, (1, 2), [NO_THINKING]),
        (like.llama_server(), OWN, (1, 2), [PLAIN]),
        (like.llama_server(has_jinja=False, thinks_aloud=True), OWN, (1, 2), [PLAIN]),
    ],
)
def test_each_provider_gives_the_right_scores_at_the_right_cost(
    converse, server, method, behaviour, options, rates, notes
):
    server.behaviour = behaviour
    result = converse(TEXT, method, target=1, **options)
    assert_right(result)
    assert result.usd == pytest.approx(server.bill(*rates))
    assert [next((part for part in notes if part in note), note) for note in changes(result)] == notes
    sent = len(server.requests)
    assert sent <= result.conversation.requests + 5  # what was learned is not learned again
    again = converse(TEXT, method, target=1, **options | {"max_cost": 0})
    assert (again.scores, changes(again), len(server.requests)) == (result.scores, changes(result), sent)


@both_kinds
def test_malformed_replies_and_rate_limits_pass_but_the_other_429s_do_not(converse, server, method):
    server.script += [*like.MALFORMED.values(), None, like.RATE_LIMIT]
    assert_right(converse(TEXT, method, target=1))
    for failure, cause in [(like.BILLING[0], "quota"), (like.TOO_LARGE, "per-minute")]:
        server.script.append(failure)
        with pytest.raises(LLMError, match=cause):
            converse(TEXT, method, repeat=1)


@pytest.fixture
def any_host(server, monkeypatch):
    """The mock answers for every address, and no connection is made."""

    def transport(_, request):
        response = server.answer(json.loads(request.content), request.headers)
        return httpx2.Response(response.status, json=response.body)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", transport)


AZURE = "https://mine.openai.azure.com/openai/v1"


@both_kinds
def test_an_azure_deployment_is_asked_as_openai_is(converse, server, any_host, method):
    server.behaviour = like.azure("gpt-6-luna")
    assert_right(converse(TEXT, method, target=1, **OWN | {"llm": "production", "base_url": AZURE}))
    for body in server.requests:
        assert (body["messages"][0]["role"], body["store"], "max_tokens" in body) == ("developer", False, False)


def test_an_azure_deployment_of_another_maker_works_too(converse, server, any_host):
    server.behaviour = like.mistral
    assert_right(converse(TEXT, target=1, **OWN | {"base_url": AZURE}))


def test_replies_from_azure_keep_the_keys_of_earlier_releases(converse, server, any_host, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(connect.Endpoint, "is_azure", False)
        converse(TEXT, **OWN | {"base_url": AZURE})
    assert converse(TEXT, **OWN | {"base_url": AZURE, "max_cost": 0}).usd == 0


def test_a_deployment_is_billed_as_the_dearer_model_that_answers(converse, server, any_host):
    server.behaviour = like.azure("gpt-6-sol")
    result = converse(TEXT, llm="gpt-4o-mini", base_url=AZURE)
    assert result.usd == pytest.approx(server.bill(2, 10))
    assert "priced as gpt-6-sol, which answered" in result.conversation.adaptations


@both_kinds
def test_a_server_that_drops_old_messages_is_found_out(converse, server, method):
    filler = "".join(f"and so on {number}, " for number in range(1000))
    text = f"{TEXT} {filler}" if method == "grounded" else tiny.TEXT
    options = OWN | {"price": 0, "max_calls": 60, "unit": "word"}
    server.behaviour = like.ollama()
    with pytest.raises(LLMError, match=r"read only [\d,]+ of .* OLLAMA_CONTEXT_LENGTH=32768"):
        converse(text, method, **options)
    dropped = [len(like.ollama()(body).read["messages"]) < len(body["messages"]) for body in server.requests]
    assert dropped == [False] * (len(dropped) - 1) + [True]
    server.behaviour = like.ollama(context=32_768)
    talk = converse(text, method, **options).conversation
    assert talk.cached_requests == len(dropped) - 1


def test_one_message_dropped_from_the_last_requests_is_found_out(converse, server):
    def reply(body):
        system, _text, *rest = body["messages"]
        is_late = "Redefine" in json.dumps(rest)
        return replace(careful_reply(body), read=body | {"messages": [system, *rest]} if is_late else None)

    server.behaviour = reply
    with pytest.raises(LLMError, match="read only"):
        converse(" ".join([tiny.TEXT] * 9), **OWN)


def test_a_server_that_shows_tools_only_for_a_call_has_dropped_nothing(converse, server):
    def reply(body):
        shown = body["tools"] * 2 if body["tool_choice"] == "required" else None
        return replace(careful_reply(body), read=body | {"tools": shown})

    server.behaviour = reply
    assert converse(**OWN).signs.missing == 0


def test_a_truncated_reply_that_an_earlier_release_cached_is_asked_for_again(converse, server, monkeypatch):
    server.behaviour = like.ollama()
    with monkeypatch.context() as earlier:
        earlier.setattr(connect, "was_truncated", lambda *_: False)
        converse(**OWN)
    with pytest.raises(LLMError, match="read only"):
        converse(**OWN)


def test_endless_thinking_ends_with_a_profile_line_that_mends_it(converse, server, tmp_path):
    server.behaviour, options = like.gemini(thinks=50_000), OWN | {"context": 1_000_000}
    with pytest.raises(LLMError, match="cut off while thinking") as caught:
        converse(TEXT, "grounded", **options)
    (profiles := tmp_path / "llms.toml").write_text(f"[local]\n{str(caught.value).rpartition('such as ')[2]}")
    assert_right(converse(TEXT, "grounded", target=1, profiles=profiles, **options))


def test_the_users_own_parameter_is_not_dropped_but_named(converse, server, tmp_path):
    (profiles := tmp_path / "llms.toml").write_text("[local]\nbody = { top_k = 5, presence_penalty = 0 }")
    server.script.append(error(400, "Unknown parameter: top_k"))
    with pytest.raises(LLMError, match="change top_k in the body of the profile of local"):
        converse(profiles=profiles, **OWN)
    assert [body["presence_penalty"] for body in server.requests] == [0]


def test_flex_is_not_given_up_for_a_dearer_tier(converse, server):
    server.script.append(error(400, "Invalid service_tier"))
    with pytest.raises(LLMError, match="service_tier"):
        converse(llm="gpt-6-luna", flex=True)


def test_each_remedy_is_tried_once(converse, server):
    server.behaviour = error(400, "temperature, tool_choice, tools, max_completion_tokens, reasoning_effort, schema")
    with pytest.raises(LLMError, match="refused the request"):
        converse(method="grounded", **OWN)
    assert len(server.requests) == 8


@both_kinds
@pytest.mark.parametrize("ignores", [False, True])
def test_a_server_with_neither_tools_nor_schemas_is_told_the_schema(converse, server, method, ignores):
    def reply(body):
        if "tools" in body or ("response_format" in body and not ignores):
            return error(400, "tools are not supported" if "tools" in body else "response_format is unavailable")
        return completion("Gladly.") if "response_format" in body else like.claude()(body)

    server.behaviour = reply
    result = converse(TEXT, method, target=1, **OWN)
    assert_right(result)
    assert "the JSON schema was put in the prompt" in changes(result)
    assert result.usd == pytest.approx(server.bill(1, 2))


def test_an_adapted_conversation_replays(converse, server, tmp_path):
    server.behaviour = like.vllm(has_parser=False)
    result = converse(TEXT, record=tmp_path / "tape.json", **OWN)
    assert replay(tmp_path / "tape.json")[0].conversation == result.conversation


@both_kinds
@pytest.mark.parametrize("reason", ["error", "abort"])
def test_an_error_reply_is_an_error_that_is_billed_but_not_cached(server, tmp_path, method, reason):
    def broken(body):
        response = careful_reply(body)
        response.body["choices"][0]["finish_reason"] = reason
        return response

    server.script.append(broken)
    options = OWN | {"base_url": server.url, "max_cost": 1, "score": False}
    first = run([TEXT], tmp_path / "first", tiny.sentiment, [method], **options)
    assert (first.failed, first.usd) == (1, pytest.approx(server.bill(1, 2)))
    assert run([TEXT], tmp_path / "second", tiny.sentiment, [method], **options).failed == 0


@pytest.mark.parametrize("llm", ["gpt-4o", "gpt-4.1-mini", "gpt-4o-mini"])
def test_a_retired_model_is_called_so(converse, server, monkeypatch, llm):
    monkeypatch.setattr(remote, "date", type("Later", (), {"today": lambda: date(2027, 2, 1)}))
    server.behaviour = like.retired
    with pytest.raises(AccountError, match="retire on 2027-01-14, so it is gone: choose another --llm"):
        converse(llm=llm)


def test_another_makers_model_is_not_sent_to_openai(converse, server, any_host, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    with pytest.raises(AccountError, match=r"a model of Anthropic.*--base-url"):
        converse(TEXT, llm="claude-sonnet-4-6", base_url=None)
    assert not server.requests


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ('```json\n{"a": 1}\n```', '{"a": 1}'),
        ('```\n{"a": "```"}\n```\nSee {a}.', '{"a": "```"}'),
        ('<think>{"a": 0}</think>\n{"a": 1}', '{"a": 1}'),
        ('Hmm, {"a": 0}.</think>{"a": 1}', '{"a": 1}'),
        ('A draft: {"a": 0}. Rather: {"a": 1} and {"b": 2}', '{"a": 1}'),
        ('{"a": "</think>"}', '{"a": "</think>"}'),
        ('<think>{"a": 0} or', None),
        ('{"a": [{"b": 1}, {"b"', None),
    ],
)
def test_the_answer_is_found_after_thinking_and_inside_fences(written, read):
    assert json_in(without_thinking(written), {"required": ["a"]}) == read
