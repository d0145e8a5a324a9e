"""From a prompt's file to its request, and from the reply to the labels' probabilities."""

import json
import math
import re

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from mock_judge import FORM, with_logprobs, yes_odds
from mock_openai import careful_reply, completion, error

from llm_explainer import ExplainerError, explain, explain_each, load_classifier, replay
from llm_explainer.classifiers.prompted.labels import Labels
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput
from llm_explainer.llm.wire import parse_reply


def verdict_of(labels, response):
    return Labels(labels).read(parse_reply(json.dumps(response.body).encode(), "mock"))


def test_the_probability_and_the_effects_are_the_servers(prompt_file):
    result = explain(tiny.TEXT, prompt_file(), "occlusion", target="yes")
    assert result.probability == pytest.approx(1 / (1 + math.exp(-yes_odds("", tiny.TEXT))))
    assert result.scores == pytest.approx([{"good": 2, "bad": -1.5}.get(word, 0) for word in tiny.TEXT.split()])
    assert (result.noise, result.irregular_answers) == (0, {})


def test_the_prompt_is_sent_as_written(prompt_file, server):
    file = prompt_file(
        system=' Be {"brief": true}.\n', prompt=f"{FORM} {{% x %}}\nText: {{{{text}}}} / {{{{ pair }}}} "
    )
    explain("good {{ pair }}", file, "occlusion", pair=r"\1 bad", score=False)
    body = server.requests[0]
    assert [m["content"] for m in body["messages"]] == [
        ' Be {"brief": true}.\n',
        f"{FORM} {{% x %}}\nText: good {{{{ pair }}}} / \\1 bad ",
    ]
    asked = {name: body[name] for name in ("logprobs", "top_logprobs", "max_completion_tokens", "reasoning_effort")}
    assert asked == {"logprobs": True, "top_logprobs": 5, "max_completion_tokens": 16, "reasoning_effort": "none"}


YES_NO, GRADES = ["no", "yes"], ["very good", "very bad", "fair"]


@pytest.mark.parametrize(
    ("labels", "steps", "chances", "irregular"),
    [
        (YES_NO, [{"Yes": 0.4, " yes": 0.2, "NO": 0.2, "Not": 0.1, "Yesterday": 0.1}], [0.2, 0.6], ()),
        (YES_NO, [{"**": 0.5, "No": 0.2, "\n": 0.3}, {"Yes": 0.8, "No": 0.2}, {"**": 1}], [0.3, 0.4], ()),
        (YES_NO, [{"Answer": 0.9, "No": 0.1}, {":": 1}, {" no": 0.7, " yes": 0.3}], [0.7, 0.3], ()),
        (YES_NO, [{"Yes": 0.9, "The": 0.06, "A": 0.01, "No": 0}], [0.01, 0.9], ("bounded",)),
        (YES_NO, [{"Well": 0.7, "No": 0.2, "Yes": 0.1}], [0.2, 0.1], ("off_label",)),
        (["relevant", "irrelevant"], [{"Re": 0.5, "Ir": 0.2, "I": 0.3}, {"levant": 1}], [0.5, 0.2], ()),
        (GRADES, [{"Very": 0.8, "Fair": 0.2}, {" good": 0.75, " bad": 0.25}], [0.6, 0.2, 0.2], ()),
        (GRADES, [{"Fair": 0.6, "Very": 0.4}], [0.2, 0.2, 0.6], ("shared_token",)),
        (["no", "no idea"], [{"No": 1, "x": 1e-9}, {".": 0.7, " idea": 0.3}], [0.7, 0.3], ()),
        (["1", "2", "10"], [{"1": 0.5, "2": 0.5}, {"0": 0.6, ".": 0.4}], [0.2, 0.5, 0.3], ()),
        (["toxic", "non-toxic"], [{"Non": 0.7, "T": 0.3}, {"-toxic": 1}], [0.3, 0.7], ()),
        (["是", "否"], [{"是": 0.7, "否": 0.3}, {"。": 1}], [0.7, 0.3], ()),
    ],
)
def test_tokens_add_up_to_labels(labels, steps, chances, irregular):
    verdict = verdict_of(labels, with_logprobs(*steps))
    assert (np.exp(verdict.logs), verdict.irregular) == (pytest.approx(np.divide(chances, sum(chances))), irregular)


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        *[
            (answer, "yes")
            for answer in ("Yes it is", "Yes, because: no flaws", "Yes\nReason: no", "The answer is yes.")
        ],
        ('{"answer": "yes", "reason": "no flaws"}', "yes"),
        ('{"reason": "no flaws", "is_fine": "yes"}', "yes"),
        ("No flaws are named.\nAnswer: yes", "yes"),
        ("It praises.\n\n**Yes**", "yes"),
        ("<think>Answer: yes?</think>\nNo: the study is small", "no"),
        ("1. Tasty\nRating: 5", "5"),
        ("4 out of 5", "4"),
        *[(answer, None) for answer in ("No flaws are named, so", "Let me think", '{"a": "yes", "b": "no"}')],
    ],
)
def test_the_label_is_read_where_it_stands(answer, label):
    labels = ["1", "4", "5"] if re.search(r"\d", answer) else YES_NO
    # Each token might have been the first label instead.
    steps = [{labels[0].upper(): 1e-4} | {token: 0.9} for token in re.findall(r" ?\w+|\W", answer)]
    verdict = verdict_of(labels, with_logprobs(*(dict(reversed(step.items())) for step in steps)))
    assert (
        (verdict.logs is None) if label is None else labels[verdict.logs.argmax()] == labels[verdict.answered] == label
    )


@given(st.lists(st.dictionaries(st.text(" *yesno:.I", max_size=4), st.floats(0, 0.2), min_size=1), max_size=4))
def test_any_reply_gives_probabilities_or_none(steps):
    logs = verdict_of(["no", "yes", "no no"], with_logprobs(*steps)).logs
    assert logs is None or (np.isfinite(logs).all() and np.exp(logs).sum() == pytest.approx(1))


def test_a_refusal_is_counted_and_favours_no_label(prompt_file, server, judge):
    server.behaviour = lambda body: judge(body) if "but" in str(body["messages"]) else completion(refusal="No way.")
    result = explain(tiny.TEXT, prompt_file(), "occlusion", target="yes", score=False)
    assert result.irregular_answers == {"refused": 1}
    assert result.scores[4] == pytest.approx(yes_odds("", tiny.TEXT))


def test_a_content_filter_is_a_refusal(prompt_file, server, judge):
    filtered = error(400, "filtered by the content management policy", "content_filter")
    server.behaviour = lambda body: judge(body) if "but" in str(body["messages"]) else filtered
    assert explain(tiny.TEXT, prompt_file(), "occlusion", score=False).irregular_answers == {"refused": 1}


def test_a_refused_whole_text_has_no_decision(prompt_file, judge):
    judge.refused_word = "plot"
    with pytest.raises(InputError, match=r"refused this text.*cannot help"):
        explain(tiny.TEXT, prompt_file())


@pytest.mark.parametrize("way", ["ignored", "refused", "forbidden"])
def test_labels_alone(prompt_file, server, judge, cli, way):
    judge.gives_logprobs = False
    refusal = {"refused": error(400, "Unsupported parameter: 'logprobs'"), "forbidden": error(403, "no logprobs here")}
    server.behaviour = lambda body: refusal[way] if way in refusal and "logprobs" in body else judge(body)
    result = explain("the film was good", prompt_file(), "occlusion")
    assert (result.classifier.output, result.probability, result.scores) == ("label", 1, [0, 0, 0, 1])
    assert "labels alone" in cli("explain", "the film was good", "--model", prompt_file())[1]


def test_fewer_logprobs_are_asked_for_if_the_server_wants_that(prompt_file, server, judge):
    server.behaviour = lambda body: error(400, "top_logprobs above 5") if body["top_logprobs"] > 5 else judge(body)
    assert explain("good", prompt_file(llm="gpt-4o"), "occlusion").scores == pytest.approx([2])


def test_a_rating_is_its_expected_value(prompt_file, server):
    server.behaviour = lambda body: with_logprobs(
        {"5": 0.5, "4": 0.5} if "good" in str(body["messages"]) else {"2": 0.75, "1": 0.25}
    )
    result = explain("a good film", prompt_file(labels=[1, 2, 3, 4, 5]), "occlusion", threshold=3)
    assert (result.target, result.predicted) == ("rating", "rating at least 3")
    assert [result.probability, *result.scores] == pytest.approx([4.5, 0, 2.75, 0], abs=0.01)


def test_noise_is_measured_and_scoring_gets_fresh_answers(prompt_file, judge, server):
    judge.noise = 0.2
    result = explain("good bad", prompt_file(), "occlusion")
    assert 0.08 < result.noise < 0.4
    assert [body["messages"][0]["content"].endswith("Text: bad") for body in server.requests].count(True) == 2


def test_a_cassette_replays_without_the_server(prompt_file, judge, tmp_path, remote, server):
    judge.noise, file = 0.1, prompt_file()
    server.behaviour = lambda body: judge(body) if body.get("logprobs") else careful_reply(body)
    options = remote | {"junk_filter": "none", "record": tmp_path / "tape.json"}
    recorded = explain_each(tiny.TEXT, file, ["rank-search", "grounded"], **options)
    fitted = explain(tiny.TEXT, file, max_cost=0.0003, record=tmp_path / "fitted.json")
    server.behaviour = None
    assert replay(tmp_path / "tape.json") == recorded
    assert explain(tiny.TEXT, file, max_cost=0.0003, replay=tmp_path / "fitted.json") == fitted
    assert fitted.notes


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"prompt": "Is {text} fine?"}, "double braces"),
        ({"prompt": "{{ text }} {{ title }}"}, "title }} is undefined"),
        ({"prompt": "{{ text }} {{ pair }}"}, "needs a second text"),
        ({"labels": ["Yes", "yes"]}, "letter case"),
        ({"labels": ["yes"]}, "labels"),
        ({"llm": None}, "llm"),
        ({"promt": "x"}, "promt: unknown"),
        ({"labels": "no,yes"}, "give a list"),
        ({"base_url": "localhost:80"}, "base_url must start with http"),
        ({"api_key_env": "AWS_SECRET"}, "cannot name a key"),
        ({"llm": "unheard-of"}, "--price"),
        ({"context": 20}, "holds fewer"),
    ],
)
def test_a_faulty_file_is_refused_before_any_call(prompt_file, server, changes, cause):
    with pytest.raises(InputError, match=cause):
        explain(tiny.TEXT, prompt_file(**changes))
    assert not server.requests


class TestKeys:
    @pytest.fixture(autouse=True)
    def keys(self, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
        monkeypatch.setenv("MINE", "my-key")

    def test_the_files_server_gets_no_key_by_default(self, prompt_file, server):
        explain("good", prompt_file(), "occlusion")
        assert not any("authorization" in headers for headers in server.headers)

    def test_a_key_needs_its_address_as_a_flag(self, prompt_file, server):
        with pytest.raises(InputError, match=f"give --base-url {server.url}"):
            explain("good", prompt_file(), api_key_env="MINE")
        assert not server.requests
        result = explain("good", prompt_file(), api_key_env="MINE", base_url=server.url)
        assert (result.method, server.headers[0]["authorization"]) == ("rank-search", "Bearer my-key")

    def test_the_key_of_the_explaining_llm_stays_with_it(self, prompt_file, server):
        other = {"llm": "gpt-4o", "base_url": f"{server.url}/other", "api_key_env": "MINE"}
        explain("good", prompt_file(), "occlusion", **other)
        explain("bad", prompt_file(), "occlusion", **other | {"llm": "gpt-6-luna"})
        assert not any("authorization" in headers for headers in server.headers)

    def test_a_file_cannot_lower_the_price_of_a_key(self, prompt_file, server):
        with pytest.raises(ExplainerError, match="cannot set the price"):
            load_classifier(prompt_file(price=0), api_key_env="MINE", base_url=server.url)
        assert load_classifier(prompt_file(price=0)).predict(TextInput(text="good")).argmax() == 1
