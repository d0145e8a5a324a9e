"""Any HTTP endpoint, from a file."""

import pytest
import tiny
import tomlkit
from mock_openai import Response, error

from llm_explainer import ExplainerError, dry_run, explain

LABELS = ["poor", "fine"]


@pytest.fixture
def endpoint(server, tmp_path):
    def write(shape, **keys):
        def answer(body, headers):
            server.headers.append({name.lower(): value for name, value in headers.items()})
            return server.script.popleft() if server.script else Response(shape(tiny.sentiment([body["inputs"]])[0]))

        server.answer = answer
        usual = {"url": f"{server.url}/classify", "request": {"inputs": "{{ text }}"}, "labels": LABELS}
        (path := tmp_path / "endpoint.toml").write_text(tomlkit.dumps(usual | keys))
        return path

    return write


@pytest.mark.parametrize(
    ("shape", "answer"),
    [
        (lambda row: row, ""),
        (lambda row: {"results": [{"score": row[1]}]}, "results.0.score"),
        (lambda row: {"fine": row[1], "poor": row[0]}, ""),
        (lambda row: [[{"label": "fine", "score": row[1]}, {"label": "poor", "score": row[0]}]], ""),
    ],
)
def test_the_probability_is_the_endpoints(endpoint, shape, answer):
    result = explain('good " good', endpoint(shape, answer=answer), "occlusion")
    assert (result.target, result.probability) == ("fine", pytest.approx(tiny.sentiment(["good good"])[0][1]))
    assert result.scores == pytest.approx([2, 0, 2])


def test_a_price_brings_the_cap_the_retries_and_the_cache(endpoint, server):
    file = endpoint(lambda row: row, price=0.001)
    assert dry_run([tiny.TEXT], model=file).methods[0].expected_usd > 0.1
    assert not server.headers
    server.script += [Response({}, hang_up=True), error(429)]
    result = explain(tiny.TEXT, file, max_cost=0.05)
    assert result.usd == pytest.approx(0.001 * (len(server.headers) - 1))
    assert (result.usd <= 0.05, explain(tiny.TEXT, file, max_cost=0.05).usd) == (True, 0)


def test_without_a_price_nothing_is_cached(endpoint):
    assert [explain("good", endpoint(shape), "occlusion").target for shape in (list, lambda row: row[::-1])] == LABELS[
        ::-1
    ]


def test_a_key_goes_only_where_the_flags_say(endpoint, server, monkeypatch):
    monkeypatch.setenv("MINE", "my-key")
    key = {"api_key_env": "MINE", "base_url": server.url}
    for options, url, cause in (
        (key | {"base_url": f"{server.url}/other"}, "classify", "cannot choose where"),
        (key, "../elsewhere", "cannot choose where"),
        (key, "classify", "--call-price"),
    ):
        with pytest.raises(ExplainerError, match=cause):
            explain("good", endpoint(list, url=f"{server.url}/{url}"), **options)
    assert not server.headers
    server.script.append(error(400, "my-key is wrong"))
    with pytest.raises(ExplainerError, match=r"\[key\] is wrong"):
        explain("good", endpoint(list), call_price=0, **key)
    assert server.headers[0]["authorization"] == "Bearer my-key"


def test_the_files_labels_can_be_renamed(endpoint):
    file = endpoint(lambda row: {"fine": row[1], "poor": row[0]})
    assert explain("good", file, "occlusion", labels=["no", "yes"]).target == "yes"


def test_a_wrong_path_names_what_the_reply_has(endpoint):
    with pytest.raises(ExplainerError, match="no 'scores' in an object with probs"):
        explain("good", endpoint(lambda row: {"probs": row}, answer="scores"))
