import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import numpy as np
import pytest
import tiny
import uvicorn

from llm_explainer import explain, explain_each, load_classifier, serve
from llm_explainer.classifiers.http import client, protocol
from llm_explainer.classifiers.http.app import create_app
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import TextInput
from llm_explainer.explainers.registry import ALGORITHMS

SOURCE = {"source": {"text": "good film"}}


@contextmanager
def serving(folder, port=0, token=None):
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(create_app(load_classifier(folder), token), log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def url(saved):
    with serving(saved()) as address:
        yield address


def port_of(url):
    return int(url.rpartition(":")[2])


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("text", "options"), [(tiny.TEXT, {"pair": "好 [MASK]"}), ("good film " * 55, {"windows": True})]
)
def test_every_method_gives_the_local_result(url, saved, text, options):
    remote, local = (explain_each(text, model, list(ALGORITHMS), max_calls=20, **options) for model in (url, saved()))
    for served, own in zip(remote, local, strict=True):
        assert served.scores == pytest.approx(own.scores, abs=1e-5)
        assert dict(served.faithfulness.masking) == pytest.approx(dict(own.faithfulness.masking), abs=1e-5)
        assert (served.classifier, served.classifier_calls) == (own.classifier, own.classifier_calls)


def test_relevance_under_many_deletions_is_the_local_one(url, saved):
    remote, local = load_classifier(url), load_classifier(saved())
    example = local.encode(TextInput(text=tiny.TEXT))
    masks = np.random.default_rng(0).random((protocol.MAX_BLENDS + 2, len(example.units))) < 0.5
    served, own = (np.hstack(classifier.relevance(example, masks, 1)) for classifier in (remote, local))
    assert served == pytest.approx(own, abs=1e-4)


def test_many_whole_texts_get_the_local_answers(url, saved):
    sources = [TextInput(text="good " * (n % 9) + "film", pair=None) for n in range(protocol.MAX_TEXTS + 2)]
    remote, local = load_classifier(url), load_classifier(saved())
    assert remote.predict_many(sources) == pytest.approx(local.predict_many(sources), abs=1e-5)
    assert local.predict_many(sources)[3] == pytest.approx(local.predict(sources[3]), abs=1e-5)


def test_a_client_of_release_0_3_is_sent_nothing_that_it_would_refuse(url):
    model, example = httpx2.get(f"{url}/v1/model").json(), httpx2.post(f"{url}/v1/encode", json=SOURCE).json()
    known = "name labels activation mask_token substitutes abilities fingerprint device precision"
    assert set(example) == {"classifier", "source", "units", "spellings", "unread", "windows"}
    for info in (model["classifier"], example["classifier"]):
        assert (" ".join(info), info["abilities"]) == (known, ["gradients", "attention"])


def test_health_model_and_openapi(url):
    assert httpx2.get(f"{url}/health").json() == {"status": "ok"}
    assert httpx2.get(f"{url}/v1/model").json()["max_input_tokens"] == tiny.LIMIT
    assert "/v1/logits" in httpx2.get(f"{url}/openapi.json").json()["paths"]
    assert "swagger" in httpx2.get(f"{url}/docs").text


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("logits", SOURCE | {"masks": [[2]]}, "index above 1"),
        ("logits", SOURCE | {"masks": [[-1]]}, "masks.0.0"),
        ("logits", SOURCE | {"masks": []}, "at least 1"),
        ("logits", SOURCE | {"masks": [[0]] * 1025}, "at most 1024"),
        (
            "logits",
            {"source": {"text": "good " * 2000, "by_windows": True}, "masks": [[0]] * 1000},
            "masks times tokens",
        ),
        ("predict", {"sources": [{"text": "good"}] * 257}, "at most 256"),
        ("predict", {"sources": [{"text": "good " * 150_000}] * 3}, "2,000,000 characters"),
        ("blend", SOURCE | {"keep": [[1]]}, "needs 2 weights"),
        ("blend", SOURCE | {"keep": [[1, float("nan")]]}, "keep.0.1"),
        ("blend", SOURCE | {"keep": [[1, 1]], "target": 5}, "unknown label"),
        ("relevance", SOURCE | {"masks": [[2]], "target": 0}, "index above 1"),
        ("relevance", SOURCE | {"masks": [[]], "target": 5}, "unknown label"),
        ("relevance", SOURCE | {"masks": [[]] * 33, "target": 0}, "at most 32"),
        ("encode", {"source": {"text": " "}}, "empty"),
        ("encode", {"source": {"text": "private \ud800"}}, "unicode"),
        ("encode", {"source": {"text": "private", "unit": "page"}}, "source.unit"),
    ],
)
def test_a_bad_request_gets_422_and_its_cause(url, route, body, cause):
    response = httpx2.post(f"{url}/v1/{route}", content=json.dumps(body), headers={"content-type": "application/json"})
    assert (response.status_code, cause in response.json()["detail"], "private" in response.text) == (422, True, False)


def test_a_large_body_gets_413_whether_declared_or_streamed(url, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_BODY_BYTES", 1000)
    assert httpx2.post(f"{url}/v1/encode", content=b" " * 1001).status_code == 413
    assert httpx2.post(f"{url}/v1/encode", content=iter([b" " * 600] * 2)).status_code == 413


def test_the_client_splits_what_is_above_the_limits(url, saved, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_TOKENS", 40)
    for method in ("occlusion", "ig"):
        remote, local = (explain(tiny.TEXT, model, method, score=False).scores for model in (url, saved()))
        assert remote == pytest.approx(local, abs=1e-4)


@pytest.fixture
def stalled(saved, monkeypatch):
    """Holds the served network at each batch until `go` is set."""
    network, batches, go = load_classifier(saved()).network, [], threading.Event()
    run = network.logits
    monkeypatch.setattr(network, "logits", lambda rows: batches.append(len(rows)) or (go.wait(20) and run(rows)))
    return batches, go


def test_a_full_queue_gets_429_and_the_client_waits(saved, stalled, monkeypatch):
    batches, go = stalled
    monkeypatch.setattr(protocol, "MAX_WAITING", 1)
    with serving(saved()) as url, ThreadPoolExecutor() as pool:
        first = pool.submit(explain, "good", url, "random")
        until(lambda: batches)
        refused = httpx2.post(f"{url}/v1/encode", json=SOURCE)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert httpx2.get(f"{url}/health").status_code == 200
        second = pool.submit(explain, "good", url, "random")
        go.set()
        assert first.result() == second.result()


def test_work_stops_for_a_client_that_hung_up(saved, stalled, caplog):
    batches, go = stalled
    with serving(saved()) as url:
        body = {"source": {"text": "good " * 90}, "masks": [[a, b] for a in range(40) for b in range(a)]}
        with pytest.raises(httpx2.ReadTimeout):
            httpx2.post(f"{url}/v1/logits", json=body, timeout=0.5)
        httpx2.get(f"{url}/health")
        go.set()
        explain("good", url, "random", score=False)
    assert sum(batches) < 100
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_failure_is_answered_and_logged_without_the_text(saved, monkeypatch, caplog):
    def fail(rows):
        raise KeyError("private words")

    monkeypatch.setattr(load_classifier(saved()).network, "logits", fail)
    with serving(saved()) as url, pytest.raises(ClassifierError, match="failed with KeyError"):
        explain("private words", url, "random")
    assert "KeyError" in caplog.text
    assert "private" not in caplog.text


def test_only_loopback_is_open_without_a_token(url, saved, monkeypatch):
    with pytest.raises(InputError, match="needs a token"):
        serve(saved(), host="0.0.0.0")
    assert httpx2.get(f"{url}/v1/model", headers={"host": "rebound.example"}).status_code == 403
    with serving(saved(), token="sesame") as guarded:
        monkeypatch.setenv(protocol.TOKEN_VARIABLE, "wrong")
        with pytest.raises(ClassifierError, match="needs its token"):
            load_classifier(guarded)
        monkeypatch.setenv(protocol.TOKEN_VARIABLE, "sesame")
        assert load_classifier(guarded).info.name == saved()


def test_a_client_outlives_a_restart_but_not_a_change_of_model(saved, planted):
    with serving(saved()) as url:
        classifier = load_classifier(url)
        before = explain(tiny.TEXT, classifier, "occlusion")
    with ThreadPoolExecutor() as pool:
        during = pool.submit(explain, tiny.TEXT, classifier, "occlusion")
        time.sleep(0.3)
        with serving(saved(), port_of(url)):
            assert during.result() == before
    with serving(planted, port_of(url)), pytest.raises(ClassifierError, match="has changed"):
        explain(tiny.TEXT, classifier, "occlusion")


def test_a_wrong_address_or_precision_is_named(url, monkeypatch):
    monkeypatch.setattr(client, "FIRST_CONTACT_SECONDS", 0)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ClassifierError, match="no answer from the classifier server"):
            load_classifier(f"http://127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(ClassifierError, match="does not answer like"):
        load_classifier(f"{url}/elsewhere")
    with pytest.raises(InputError, match="does not run in bf16"):
        load_classifier(url, precision="bf16")
    with pytest.raises(InputError, match="cannot listen"):
        serve(port=port_of(url))


def test_the_command_serves_a_client_that_never_imports_torch(planted):
    command = [sys.executable, "-X", "importtime", "-m", "llm_explainer"]
    serve_it = [sys.executable, "-m", "llm_explainer", "serve", "--model", planted, "--port", "0"]
    with subprocess.Popen(serve_it, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            arguments = ["explain", "good film", "--model", url, "--method", "occlusion", "--json"]
            done = subprocess.run(command + arguments, capture_output=True, text=True, check=True)
        finally:
            server.terminate()
        assert server.stderr.read() == ""
    assert json.loads(done.stdout)[0]["target"] == "fine"
    assert not {"torch", "transformers"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_price_and_fixed_parts_work_through_the_server(url, saved):
    options = {"fixed": "the plot", "labels": ["no", "yes"]}
    first, again = (explain(tiny.TEXT, url, "occlusion", call_price=0.001, **options) for _ in range(2))
    assert first.scores == pytest.approx(explain(tiny.TEXT, saved(), "occlusion", **options).scores, abs=1e-5)
    assert (first.units[0].text, first.classifier.labels) == ("was", ("no", "yes"))
    assert (0.01 < first.usd <= 0.25, again.usd, again.scores) == (True, 0, first.scores)
    assert explain(tiny.TEXT, url, "ig", call_price=0.001, score=False).usd > 0.05
