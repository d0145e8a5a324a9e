"""What goes over the wire through the real SDK, and each way in which a server can fail."""

import json
import time
from email.utils import formatdate

import httpx2
import pytest
from mock_openai import MODEL, Response, careful_reply, completion, error
from mock_providers import BILLING, MALFORMED, TOO_LARGE

from llm_explainer.core.errors import AccountError, InputError, LLMError
from llm_explainer.metering.retry import ATTEMPTS, LONGEST_WAIT

KEY = "sk-test-0123456789"
OWN_SERVER = {"llm": "llama", "price": 0, "context": 32_768}


def test_requests_to_an_openai_model(converse, server):
    result = converse("good film", llm="gpt-6-luna")
    for body in server.requests:
        assert (body["model"], body["service_tier"], body["store"]) == ("gpt-6-luna", "default", False)
        assert body["reasoning_effort"] == "none"
        assert not body.keys() & {"n", "stop", "max_tokens", "seed"}
    assert (result.conversation.llm, result.conversation.answered_by) == ("gpt-6-luna", (MODEL,))


def test_schemas_are_strict_and_have_no_bounds(converse, server):
    def objects(node):
        assert not node.keys() & {"minItems", "maxItems", "minimum", "maximum"}
        if node["type"] == "object":
            yield node
        for child in [*node.get("properties", {}).values(), *([node["items"]] if "items" in node else [])]:
            yield from objects(child)

    converse("good")
    last = server.requests[-1]
    found = [
        *objects(last["response_format"]["json_schema"]["schema"]),
        *objects(last["tools"][0]["function"]["parameters"]),
    ]
    assert [(node["required"], node["additionalProperties"]) for node in found] == [
        (["attributions"], False),
        (["index", "score"], False),
        (["masks"], False),
    ]


def test_requests_to_a_compatible_server(converse, server):
    assert converse("good film", **OWN_SERVER, max_cost=0).usd == 0
    for body in server.requests:
        assert (body["messages"][0]["role"], len(body["tools"])) == ("system", 1)
        assert body["max_tokens"] > 0
        assert not body.keys() & {"max_completion_tokens", "service_tier", "store"}


def test_an_unknown_model_needs_a_price_and_a_context_or_a_profile(converse, server, tmp_path):
    with pytest.raises(InputError, match=r"--price .* and --context"):
        converse(llm="new-model")
    profile = tmp_path / "config/llm-explainer/llms.toml"
    profile.parent.mkdir(parents=True)
    profile.write_text("[new-model]\ncontext = 50000\nmax_output = 900\nsampling = []\nprice = {input = 1, output = 2}")
    assert converse("good film", llm="new-model", profiles=profile).usd == pytest.approx(server.bill(1, 2))
    assert "temperature" not in server.requests[0]
    assert server.requests[0]["max_tokens"] == 900


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (408, 409, 429, 500, 502, 503)),
        Response(hang_up=True),
        *MALFORMED.values(),
        lambda body: time.sleep(1) or error(500),
    ],
)
def test_a_passing_failure_is_retried(converse, server, waits, failure):
    server.script.append(failure)
    assert converse("good", timeout=0.5).scores[0] > 0
    assert server.requests[0] == server.requests[1]
    assert len(waits) == 1


def test_attempts_are_bounded_and_the_sdk_adds_none(converse, server):
    server.behaviour = lambda body: error(503)
    with pytest.raises(LLMError, match=f"HTTP 503.*gave up after {ATTEMPTS} attempts"):
        converse()
    assert len(server.requests) == ATTEMPTS


def test_the_servers_wait_is_honoured_up_to_a_ceiling(converse, server, waits):
    server.script += [
        error(429, retry_after_ms="1500", retry_after="9"),
        error(429, retry_after="7"),
        error(429, retry_after=formatdate(time.time() + 60, usegmt=True)),
        error(429, retry_after="86400"),
        error(429, retry_after="soon"),
    ]
    converse("good")
    assert waits[:4] == [1.5, 7, pytest.approx(45, abs=15), LONGEST_WAIT]
    assert 0 < waits[4] <= 30


@pytest.mark.parametrize(
    ("failure", "kind", "cause"),
    [
        *((failure, AccountError, "quota") for failure in BILLING),
        (TOO_LARGE, LLMError, "per-minute token limit"),
        (error(400, "Unsupported parameter"), LLMError, "Unsupported parameter"),
        (error(400, "API key not valid."), AccountError, "rejected the key"),
        (error(400, "Your credit balance is too low"), AccountError, "quota"),
        (error(400, "maximum context length is 4096; lower 'max_completion_tokens'"), LLMError, "--context TOKENS"),
        (error(400, "max_completion_tokens is too large: 1000"), LLMError, "max_output = TOKENS"),
        (error(401), AccountError, "none was sent"),
        (error(404), LLMError, "announced to retire on 2027-01-14"),
        (Response(b"", 307, {"location": "/elsewhere"}), LLMError, "HTTP 307"),
    ],
)
def test_a_lasting_failure_is_not_retried(converse, server, failure, kind, cause):
    server.script.append(failure)
    with pytest.raises(kind, match=cause):
        converse()
    assert len(server.requests) == 1


def test_a_call_is_read_whatever_its_finish_reason_id_or_argument_type(converse, server):
    reply = completion(calls=[[[0]]], finish_reason="stop")
    reply.body["choices"][0]["message"]["tool_calls"] = [
        {"function": {"name": "mask_and_predict", "arguments": {"masks": [[0]]}}}
    ]
    server.script += [None, reply]
    assert converse("good").conversation.faults == {}


def test_another_host_gets_only_the_named_key(converse, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Extra: {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MINE", "mine")
    converse("good", base_url=None)
    converse("bad", api_key_env="MINE")
    assert KEY not in json.dumps(server.headers)
    assert [headers.get("authorization") for headers in server.headers] == [None] * 4 + ["Bearer mine"] * 4


def test_openai_gets_its_own_key(converse, monkeypatch):
    seen = []

    def transport(_, request):
        seen.append((request.url.host, request.headers["authorization"]))
        return httpx2.Response(200, json=careful_reply(json.loads(request.content)).body)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", transport)
    with pytest.raises(AccountError, match="OPENAI_API_KEY is not set"):
        converse("good", base_url=None)
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    converse("good", base_url=None)
    assert set(seen) == {("api.openai.com", f"Bearer {KEY}")}


def test_no_error_repeats_a_key(converse, server, monkeypatch):
    monkeypatch.setenv("MINE", "plain-secret")
    server.script.append(error(401, "Incorrect key: plain-secret, or sk-ab***yz"))
    with pytest.raises(AccountError, match=r"Incorrect key: \[key\], or \[key\].*check MINE"):
        converse(api_key_env="MINE")
    for options in ({"api_key_env": KEY}, {"base_url": f"http://me:{KEY}@127.0.0.1/v1"}):
        with pytest.raises(InputError) as caught:
            converse(**options)
        assert KEY not in str(caught.value)


def toolless_reply(body):
    """Like llama-server with a chat template that has no tools: prose for a required call, but a schema is obeyed."""
    if body.get("tool_choice") == "required":
        return completion("A good trial is a good trial. " * 50, finish_reason="length")
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    return completion(json.dumps(_simplest(schema)) if schema else "Importance is what matters.")


def _simplest(schema, place=0):
    if "anyOf" in schema:
        return None
    if "old" in schema.get("properties", ()):
        return {"old": "good", "new": f"bad{place}", "occurrence": 0}
    if schema["type"] == "object":
        return {name: _simplest(field, place) for name, field in schema["properties"].items()}
    if schema["type"] == "array":
        return [_simplest(schema["items"], place + n) for n in range(schema["minItems"])]
    return schema.get("enum", ["good"])[0] if schema["type"] == "string" else place


@pytest.mark.parametrize("method", ["grounded", "paper-token"])
def test_a_server_that_ignores_tools_is_asked_by_schema(converse, server, method):
    server.behaviour = toolless_reply
    result = converse("a good film", method, llm="small", price="1,2", context=8192, target=1)
    assert result.conversation.probes > 0
    assert result.signs.missing == 0
    assert result.usd == pytest.approx(server.bill(1, 2))
    assert sum(request.get("tool_choice") == "required" for request in server.requests) == 1
    assert {message["role"] for message in server.requests[-1]["messages"]} == {"system", "user", "assistant"}
