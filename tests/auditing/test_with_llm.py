import json
import re

import pytest
import relay
import reviews
from mock_openai import completion

from llm_explainer import audit, dry_run_audit, replay_audit
from llm_explainer.api.workbench import copy_scheme
from llm_explainer.auditing.consultation.scheme import AUDIT_FOLDERS, find_audit_scheme
from llm_explainer.core.errors import BudgetError, InputError, LLMError, ReplayMismatch

TEXTS = reviews.reviews(120)
CITIES = {"name": "any city", "words": [*reviews.CITIES, *reviews.UNSEEN_CITIES, "Norway", "table"], "pattern": None}
OPTIONS = {"embeddings": "none", "call_limit": 12_000}


def call(tool, **arguments):
    return completion(calls=[json.dumps(arguments)], tool=tool)


@pytest.fixture
def consult(server, remote, tmp_path):
    def run(*replies, texts=TEXTS, out="audit", **options):
        def reply(body):
            return replies[min(len(replies) - 1, sum(message["role"] == "assistant" for message in body["messages"]))]

        server.behaviour = reply
        return audit(texts, tmp_path / out, reviews.biased, **OPTIONS | remote | options)

    return run


SCRIPT = [
    call("contrast", groups=[{"name": "places", "insertions": ["Tunis", "Norway"]}], where="anywhere"),
    call("try_rules", rules=[CITIES, {"name": "broken", "pattern": "("}]),
    call("submit", rules=[CITIES, {"name": "a lie", "words": ["menu"]}], criteria=[]),
]


def test_its_rules_are_pruned_tested_and_marked(consult, server, tmp_path):
    result = consult(*SCRIPT)
    first = result.rules[0]
    assert (first.name, first.named_by, set(first.words)) == (
        "any city",
        "llm",
        {*reviews.CITIES, *reviews.UNSEEN_CITIES},
    )
    assert "a lie" not in [rule.name for rule in result.rules]
    assert sum(rule.matches("Oslo") for rule in result.rules) == 1
    contrast, trial = (m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool")
    assert re.search(r'"Tunis" [23]\.\d, "Norway" 0\.0', contrast)
    assert '"Norway"' in trial and "rule 2: bad pattern" in trial
    assert "The name is the LLM&#39;s word" in (tmp_path / "audit/audit.html").read_text()


def test_it_sees_few_documents_and_none_that_is_held_out(consult, server, monkeypatch):
    from llm_explainer.auditing.documents import Documents

    splits, split = [], Documents.split
    monkeypatch.setattr(Documents, "split", lambda *given: splits.append(split(*given)) or splits[-1])
    consult(*SCRIPT, texts=[f"{text} Table t{number}x." for number, text in enumerate(TEXTS)])
    shown = json.dumps(server.requests[-1]["messages"])
    seen, held_out = (sum(text.split()[-1] in shown for text in corpus.texts) for corpus in splits[0])
    assert (0 < seen < 40, held_out) == (True, 0)


def test_a_repeat_is_free_and_a_replay_needs_nothing(consult, server, tmp_path):
    first = consult(*SCRIPT)
    assert 0 < first.usd < dry_run_audit(TEXTS, llm="gpt-4o-2024-11-20").worst_usd
    again = consult(*SCRIPT)
    assert (again.rules, again.usd, again.conversation.cached_requests, len(server.requests)) == (
        first.rules,
        pytest.approx(first.usd),
        3,
        3,
    )
    assert replay_audit(tmp_path / "audit") == again
    name, folder = copy_scheme("audit", tmp_path / "mine")
    assert replay_audit(tmp_path / "audit", name) == again
    (folder / "round.j2").write_text("Look for cities.")
    with pytest.raises(ReplayMismatch, match=r"\+Look for cities"):
        replay_audit(tmp_path / "audit", name)
    assert consult(*SCRIPT, scheme=name).conversation.scheme == name


def test_nothing_is_paid_without_a_cap_or_beyond_it(consult, server):
    with pytest.raises(InputError, match="needs --max-cost"):
        consult(*SCRIPT, max_cost=None)
    with pytest.raises(BudgetError, match="nothing was spent"):
        consult(*SCRIPT, max_cost=0.001)
    assert not server.requests


def test_it_writes_the_sentences_of_criteria_and_is_asked_for_missing_ones(consult):
    sentences = {"number": 1, "meets": ["I live in Oslo."], "denies": ["I never saw Oslo."], "mentions": ["Oslo?"]}
    result = consult(
        call("submit", rules=[], criteria=[]), call("submit", rules=[], criteria=[sentences]), criteria="A local"
    )
    assert (result.criteria[0].written_by, result.criteria[0].verdict) == ("llm", "reacts to the word")
    assert (result.rules[0].criteria, result.conversation.requests) == ((1,), 2)


def test_its_opposite_of_a_rule_does_not_take_that_rules_place(consult, embeddings):
    opposite = {"name": "no city", "words": reviews.CITIES, "absent": True}
    cities = consult(call("submit", rules=[opposite]), embeddings=embeddings).rules[0]
    assert (cities.absent, cities.matches("Oslo")) == (False, True)


def test_the_relay_shows_a_request_and_returns_what_was_written(server, remote, tmp_path):
    (tmp_path / "001.reply.json").write_text(json.dumps([{"name": "submit", "arguments": {"rules": [CITIES]}}]))
    server.behaviour = lambda body: relay.relayed(tmp_path, 1, body)
    result = audit(TEXTS[:60], tmp_path / "audit", reviews.biased, embeddings="none", call_limit=5000, **remote)
    assert (result.rules[0].name, result.conversation.answered_by) == ("any city", ("model-written",))
    assert "You are auditing" in (tmp_path / "001.request.txt").read_text()


def test_an_llm_that_submits_nothing_is_an_error(consult):
    with pytest.raises(LLMError, match="submitted nothing valid"):
        consult(call("submit", rules="none"))


def test_the_embedded_model_is_held_to_valid_calls(tiny_llm, tmp_path):
    name, folder = copy_scheme("audit", tmp_path / "short")
    (folder / "audit.toml").write_text((folder / "audit.toml").read_text().replace("rounds = 3", "rounds = 1"))
    for template in ("developer.j2", "survey.j2"):
        (folder / template).write_text("Find rules.")
    result = audit(TEXTS, tmp_path / "audit", reviews.biased, llm=tiny_llm, scheme=name, **OPTIONS)
    assert (result.conversation.requests, result.conversation.faults) == (2, {})


def test_the_shipped_scheme_never_changes_and_is_in_the_workbench(cli):
    assert {name: list(versions) for name, versions in AUDIT_FOLDERS.shipped().items()} == {"audit": [1]}
    assert find_audit_scheme("audit@1").digest == "b7d0d59ab6a6bec0"
    assert "audit@1" in cli("schemes", "list")[1]
    assert "You are auditing" in cli("schemes", "check", "audit")[1]
