"""The five published steps, as the server sees them."""

import json

import pytest
import tiny
from mock_openai import careful_reply, completion, hypotheses, hypothesis, scores

from llm_explainer.core.errors import InputError, LLMError

LONG = " ".join([tiny.TEXT] * 4 + ["unblinded"])  # 47 tokens
BEFORE_ROUNDS, BEFORE_SCORES = [None] * 2, [None] * 13


@pytest.mark.parametrize("method", ["paper-index", "paper-token"])
def test_the_requests_follow_the_five_steps(converse, server, planted, method):
    sees_tokens = method == "paper-token"
    result = converse(LONG, method, planted, criteria="Be kind to actors." if sees_tokens else None)
    define, singles, *rounds, redefine = server.requests[:13]
    batches = server.requests[13:]

    developer, given, question = define["messages"]
    assert developer["role"] == "developer"
    assert 'positive number means that the token supports "fine"' in developer["content"]
    assert ("Be kind to actors." in developer["content"]) == sees_tokens
    assert "Number of tokens: 47" in given["content"]
    assert f'Probability of "fine": {result.probability:.4f}'.rstrip("0") in given["content"]
    assert 'Logits of ["poor", "fine"]: [0.0,' in given["content"]
    assert ('"un", "##blind", "##ed"' in given["content"]) == sees_tokens
    assert ("acting" in json.dumps(server.requests)) == sees_tokens

    assert question["content"].startswith("Define")
    assert "[0] to [46]" in singles["messages"][-1]["content"]
    assert [r["tool_choice"] for r in server.requests] == ["none", *["required"] * 11, *["none"] * 4]
    for number, request in enumerate(rounds, 1):
        assert request["messages"][-1]["content"].startswith(
            f"Round {number} of 10. Call mask_and_predict with 10 to 30"
        )
        assert request["messages"][-2]["role"] == "tool"
    assert redefine["messages"][-1]["content"].startswith("Redefine")
    for earlier, later in zip(server.requests[:13], server.requests[1:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]

    for batch, (first, last) in zip(batches, [(0, 19), (20, 39), (40, 46)], strict=True):
        assert f"index {first} to index {last}" in batch["messages"][-1]["content"]
        assert batch["messages"][:-1] == batches[0]["messages"][:-1]
        assert len(batch["messages"]) == len(redefine["messages"]) + 2
        assert batch["response_format"]["json_schema"]["strict"] is True
    for request in server.requests:
        assert request["temperature"] == 0
        assert not request.keys() & {"presence_penalty", "frequency_penalty"}  # 0 is their default
        assert request["tools"] == define["tools"]
        assert 0 < request["max_completion_tokens"] < 2000

    talk = result.conversation
    assert (talk.probes, result.classifier_calls, talk.corrections, talk.faults) == (247, 248, 0, {})
    assert list(talk.answers) == ["first_definition", "final_definition"]
    assert {u.text: u.score > 0 for u in result.units if u.score} == {"good": True, "bad": False}


@pytest.mark.parametrize(("text", "requests"), [("good", 4), ("good bad", 5), ("a b c d e", 6)])
def test_rounds_stop_when_a_short_text_has_no_new_masks(converse, server, text, requests):
    result = converse(text)
    assert (len(server.requests), result.conversation.probes) == (requests, 2 ** len(result.units) - 1)
    assert result.conversation.faults == {}


def test_every_call_is_answered_and_each_bad_list_explained(converse, server):
    first = [[0, 1], [1, 0], [3], [99], [-1], [], [True], "x"]
    server.script += [*BEFORE_ROUNDS, completion(calls=[first, '{"masks": [[', [[2, 3]]])]
    talk = converse().conversation
    *answers, correction = server.requests[3]["messages"][-4:]
    assert [answer["tool_call_id"] for answer in answers] == ["call_0", "call_1", "call_2"]
    assert "[1,0] not run: already tried" in answers[0]["content"]
    assert "[99] not run: indices must be whole numbers from 0 to 10" in answers[0]["content"]
    assert "at least 8 more" in correction["content"]
    assert talk.faults == {"repeat": 2, "bad_index": 5, "malformed_json": 1, "too_few_lists": 1}
    assert talk.corrections == 1


def test_skipped_indices_are_asked_for_again(converse, server):
    server.script += [None, completion(calls=[[[0], [1, 2], *([n] for n in range(3, 11))]])]
    talk = converse().conversation
    assert "not been masked alone: [1,2]" in server.requests[2]["messages"][-1]["content"]
    assert talk.faults == {"not_single": 1, "too_few_lists": 1}


def test_lists_past_the_limit_are_not_run(converse, server):
    server.script += [*BEFORE_ROUNDS, completion(calls=[[[a, b] for a in range(11) for b in range(a)]])]
    assert converse().conversation.faults["too_many"] == 55 - 30


def test_corrections_are_bounded_and_the_conversation_goes_on(converse, server):
    server.script += [*BEFORE_ROUNDS, *(completion("I would rather chat.") for _ in range(3))]
    talk = converse().conversation
    assert (talk.requests, talk.corrections, talk.faults["no_tool_call"]) == (16, 2, 3)
    assert server.requests[5]["messages"][-1]["content"].startswith("Round 2")


def test_a_model_that_cannot_call_tools_is_stopped_early(converse, server):
    server.behaviour = lambda body: completion("Only prose.")
    with pytest.raises(LLMError, match="no valid call to mask_and_predict"):
        converse()
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("method", "script", "reply", "cause"),
    [
        ("paper-token", [careful_reply] * 13, completion("No."), "no valid score"),
        ("paper-index", [careful_reply] * 13, scores([]), "no valid score"),
        ("paper-token", [], completion(calls=[[[99]]]), "no valid call .* in 4 replies"),
        ("grounded@1", [], hypotheses(hypothesis("not in the text")), "no valid call .* invented quote"),
        ("grounded@1", [], hypotheses(), "no valid call"),
        ("llm-partition", [], completion('{"clauses": [0], "phrases": []}'), "no valid partition"),
    ],
)
def test_a_conversation_in_which_the_llm_did_nothing_is_an_error(converse, server, method, script, reply, cause):
    server.script += script
    server.behaviour = reply
    with pytest.raises(LLMError, match=cause):
        converse(LONG, method)


def test_empty_prose_is_nothing_too(converse, server, own_scheme):
    steps = [
        {"kind": "ask", "name": "first", "template": "define.j2", "max_tokens": 9},
        {"kind": "evidence", "method": "occlusion", "template": "define.j2"},
        {"kind": "conclude", "calls": 60},
    ]
    tables = ("\n".join(f"{key} = {json.dumps(value)}" for key, value in step.items()) for step in steps)
    (own_scheme / "scheme.toml").write_text("\n[[steps]]\n".join(['format = 1\ndescription = "Prose."', *tables]))
    server.behaviour = completion(" ")
    with pytest.raises(LLMError, match="only empty replies"):
        converse(method=str(own_scheme))


def test_one_valid_hypothesis_in_the_last_reply_is_something(converse, server):
    server.script += [*(completion("No.") for _ in range(3)), hypotheses(hypothesis("good"))]
    assert converse(method="grounded@1").conversation.probes == 1


def test_an_unwanted_call_is_answered_too(converse, server):
    server.script.append(completion("A definition.", calls=[[[0]]]))
    assert converse().conversation.faults == {"unwanted_tool_call": 1}


def test_a_score_that_never_comes_stays_missing(converse, server):
    first = scores([(0, 0.5), (1, 1), (1, 2), (2, float("nan")), (40, 1), *((n, -0.1) for n in range(4, 11))])
    server.script += [*BEFORE_SCORES, first, completion("{not json"), scores([(1, 0.25)])]
    result = converse(score=True)
    assert "[1,2,3]" in server.requests[14]["messages"][-1]["content"]
    assert result.scores[:5] == [0.5, 0.25, None, None, -0.1]
    assert (result.signs.missing, result.conversation.corrections) == (2, 2)
    assert result.conversation.faults == {"bad_index": 1, "duplicate_score": 1, "missing_score": 4, "malformed_json": 1}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(refusal="I will not."), "refused: I will not."),
        (completion("Importance is", finish_reason="length"), "cut off"),
        (completion(finish_reason="content_filter"), "content filter"),
    ],
)
def test_a_refused_or_cut_reply_is_an_error_and_is_paid_for_once(converse, server, reply, cause):
    server.script.append(reply)
    for _ in range(2):
        with pytest.raises(LLMError, match=cause):
            converse()
    assert len(server.requests) == 1


def test_a_conversation_that_cannot_fit_is_refused_unsent(converse, server):
    with pytest.raises(InputError, match=r"needs a context of about [\d,]+ tokens, but .* holds 4,096"):
        converse(context=4096)
    assert not server.requests


def test_a_conversation_that_outgrows_the_context_is_never_sent_on(converse, server):
    server.behaviour = lambda body: completion("word " * 20_000) if len(body["messages"]) == 3 else careful_reply(body)
    with pytest.raises(LLMError, match="outgrown"):
        converse(context=16_000)
    assert len(server.requests) == 1
