"""The MCP server, through the official client, and its tools on their own."""

import json
import os
import sys
import threading

import anyio
import pandas as pd
import pytest
import reviews
import tiny
from mcp import Client, StdioServerParameters
from mock_openai import edit, editing

from llm_explainer import Audit, Explanation, explain, replay, replay_audit
from llm_explainer.agents import job
from llm_explainer.agents.toolbox import Toolbox
from llm_explainer.agents.workspace import Workspace
from llm_explainer.core.errors import ExplainerError, InputError
from llm_explainer.metering.ledger import Bill
from llm_explainer.metering.meter import current_meter

TEXT = "the plot was thin but the acting is good"
ROUNDS = [
    [edit("good", "bad"), edit("thin", "bad", "same"), edit("plot", "story", "same")],
    [edit("thin", "slight", "same"), edit("is", "was", "same"), edit("but", "and", "same")],
]
CHATTY = """
import reviews
def predict(texts):
    print("a classifier that prints")
    return reviews.biased(texts)
"""


def test_a_real_client_lists_the_tools_explains_a_text_and_finishes_an_audit(root, tmp_path):
    pd.DataFrame(reviews.labelled_reviews(100)).to_csv(tmp_path / "reviews.csv", index=False)
    (tmp_path / "chatty.py").write_text(CHATTY)
    flags = ["reviews.csv", "--model", "chatty:predict", "--out", "out", "--embeddings", "none", "--call-limit", "6000"]
    environment = os.environ | {"PYTHONPATH": str(root / "tests")}
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "llm_explainer", "mcp", *flags], env=environment, cwd=tmp_path
    )
    cities = {"name": "cities", "words": [*reviews.CITIES, *reviews.UNSEEN_CITIES]}

    async def use():
        async with Client(server) as client:

            async def call(name, *, fails=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == fails, result.content
                said = result.content[0].text
                return await call("wait") if said.startswith("Still working") else said

            assert {tool.name for tool in (await client.list_tools()).tools} == {
                *("explain_text", "mask_and_predict", "wait", "cancel"),
                *("list_documents", "start_audit", "contrast", "try_rules", "submit"),
            }
            assert json.loads(await call("list_documents", start=60))["total"] == 100
            assert "Your prediction is final" in await call("explain_text", text="The soup was great in May.")
            for words in (["awful", "rude", "hot"], ["lovely", "superb", "red"]):
                told = await call("mask_and_predict", edits=[edit("great", new) for new in words], withdraw=[])
                assert "margin" in told
            assert "takes mask_and_predict" in await call("submit", fails=True, rules=[])
            assert "After: “The soup was awful in May.”" in await call("mask_and_predict", edits=[], withdraw=[])

            assert "Code's candidates" in await call("start_audit")
            assert "Tunis" in await call("contrast", groups=[{"name": "cities", "insertions": ["Tunis"]}])
            assert "cities" in await call("try_rules", rules=[cities])
            assert "audit.html" in await call("submit", rules=[cities], criteria=[])

    anyio.run(use)
    audit = Audit.open(out := tmp_path / "out")
    assert any(rule.matches("We drove from Tunis.") and rule.effect > 2 for rule in audit.rules)
    assert (replay_audit(out), audit.conversation.llm) == (audit, "agent")
    stored = Explanation.model_validate_json((out / "explanations/1.json").read_text())
    assert replay(out / "explanations/1.cassette.json") == [stored]
    assert stored.classifier_calls + audit.classifier_calls <= 6000


@pytest.fixture
def toolbox(tmp_path):
    def opened(model=tiny.sentiment, source=None, method=None, **options):
        boxes.append(Toolbox(Workspace(source, tmp_path / "out", model, method, options)))
        return boxes[-1]

    boxes = []
    yield opened
    for box in boxes:
        box.close()


def finish(box, **arguments):
    told = [box.call("explain_text", arguments or {"text": TEXT})]
    return told + [box.call("mask_and_predict", {"edits": edits, "withdraw": []}) for edits in (*ROUNDS, [])]


def test_an_assistant_gets_the_prompts_and_the_result_that_any_llm_gets(toolbox, remote, server, tmp_path):
    server.behaviour = editing(*ROUNDS)
    usual = explain(TEXT, tiny.sentiment, **remote)
    told = finish(toolbox(source=[{"id": "a", "text": TEXT}]), document="a")
    sent = [message["content"] for message in server.requests[-1]["messages"] if message["role"] != "assistant"]
    stored = Explanation.model_validate_json((tmp_path / "out/explanations/1.json").read_text())
    assert "\n\n".join(told[:-1]) == "\n\n".join(sent)
    assert (stored.findings, stored.scores, stored.faithfulness) == (usual.findings, usual.scores, usual.faithfulness)


def test_the_same_text_again_is_asked_again_and_stored_apart(toolbox, tmp_path):
    box = toolbox()
    assert finish(box)[0] == finish(box)[0]
    assert len(list(tmp_path.glob("out/explanations/*.json"))) == 4


def test_a_second_audit_keeps_the_first(toolbox, tmp_path):
    box = toolbox(reviews.biased, reviews.reviews(60), embeddings="none", call_limit=2000)
    for name in ("first", "second"):
        box.call("start_audit", {})
        box.call("submit", {"rules": [{"name": name, "words": reviews.CITIES}], "criteria": []})
        box = toolbox(reviews.biased, reviews.reviews(60), embeddings="none", call_limit=2000)
    earlier, later = ((tmp_path / folder / "cassette.json").read_text() for folder in ("out/earlier-audits/1", "out"))
    assert ('\\"first\\"' in earlier, '\\"second\\"' in later) == (True, True)
    assert replay_audit(tmp_path / "out/earlier-audits/1") == Audit.open(tmp_path / "out/earlier-audits/1")


def test_the_call_limit_is_for_the_whole_session(toolbox):
    seen = []
    box = toolbox(lambda texts: seen.extend(texts) or tiny.sentiment(texts), call_limit=900)
    with pytest.raises(ExplainerError, match="call-limit"):
        for _ in range(9):
            box.call("explain_text", {"text": TEXT})
            box.call("cancel", {})
    assert 450 < len(seen) <= 900


def test_a_paid_classifier_needs_a_cap_which_holds_over_all_the_work(toolbox):
    paid = []

    def costly(texts):
        for text in texts:
            current_meter().pay("service", 0.001, lambda text=text: (paid.append(text), Bill(0.001)))
        return tiny.sentiment(texts)

    with pytest.raises(ExplainerError, match="needs --max-cost"):
        finish(toolbox(costly))
    with pytest.raises(ExplainerError, match="pass the cap"):
        for _ in range(9):
            finish(toolbox(costly, max_cost=1))
    assert 900 < len(paid) <= 1000


def test_slow_work_is_waited_for_in_turns(toolbox, monkeypatch):
    go = threading.Event()
    box = toolbox(lambda texts: go.wait() and tiny.sentiment(texts))
    with monkeypatch.context() as patch:
        patch.setattr(job, "PATIENCE", 0.01)
        assert box.call("explain_text", {"text": TEXT}).startswith("Still working")
        for name, message in [("mask_and_predict", "call wait first"), ("explain_text", "is not finished")]:
            with pytest.raises(InputError, match=message):
                box.call(name, {"text": TEXT})
    go.set()
    assert box.call("wait", {}) == box.call("wait", {}) != ""


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("explain_text", {"text": "good", "model": "other"}, "model: unknown"),
        ("explain_text", {"document": "../secret.txt"}, "there is no document"),
        ("explain_text", {}, "either a text or a document"),
        ("explain_text", {"text": " "}, "the text is empty"),
        ("start_audit", {}, "there is no tool"),
        ("mask_and_predict", {"edits": []}, "no explanation or audit is under way"),
    ],
)
def test_a_bad_call_is_told_why_and_the_next_one_works(toolbox, name, arguments, message):
    with pytest.raises(InputError, match=message):
        (box := toolbox()).call(name, arguments)
    assert "Stored in" in finish(box)[-1]


def test_a_scheme_that_needs_prose_is_refused_at_the_start(toolbox):
    with pytest.raises(InputError, match="paper-token is not a scheme whose only replies are edits"):
        toolbox(method="paper-token")
