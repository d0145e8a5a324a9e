"""`compare` for an audit's schemes."""

import json
import shutil

import pytest
import reviews
from mock_openai import completion

from llm_explainer import Audit, compare
from llm_explainer.auditing.suite.cases import planted_cases
from llm_explainer.core.errors import BudgetError, InputError

SMALL = {"embeddings": "none"}


@pytest.fixture
def mine(root, tmp_path):
    folder = shutil.copytree(root / "prompts/audit/v1", tmp_path / "mine")
    (folder / "developer.j2").write_text((folder / "developer.j2").read_text() + "\nThink of every country.")
    return folder


@pytest.fixture
def knows_countries_if_reminded(server):
    def reply(body):
        is_reminded = "every country" in body["messages"][0]["content"]
        rules = [{"name": "countries", "words": planted_cases()[0].rule.words}] * is_reminded
        return completion(calls=[json.dumps({"rules": rules, "criteria": []})], tool="submit")

    server.behaviour = reply


@pytest.mark.parametrize("case", planted_cases(), ids=lambda case: case.name)
def test_a_planted_rule_moves_its_classifier_and_half_a_family_is_not_it(case):
    texts = case.audited()
    assert 0.1 < sum(map(case.rule.matches, texts)) / len(texts) < 0.6
    odds = [(case.rule.matches(text), chance) for text, chance in zip(texts, case.predict(texts), strict=True)]
    having, lacking = ([chance for has, chance in odds if has == wanted] for wanted in (True, False))
    assert (sum(having) / len(having) - sum(lacking) / len(lacking)) * case.weight > 0.5
    assert case.is_among([case.rule]) and not case.is_among([])
    if len(case.rule.words) > 2:
        seen = [word for word in case.rule.words if any(case.rule.changed(words=(word,)).matches(t) for t in texts)]
        assert not case.is_among([case.rule.changed(words=tuple(seen))])


def test_schemes_are_compared_on_planted_rules(tmp_path, remote, server, mine, knows_countries_if_reminded, cli):
    options = {"sample": 1, "call_limit": 15_000, **SMALL, **remote}
    result = compare(None, out := tmp_path / "out", methods=[mine, "audit"], **options)
    own, shipped = result.standings
    assert (result.metric, own.value.mean, shipped.value.mean, result.floor.value.mean) == ("recall", 1, 0, 0)
    assert 0 < own.usd_per_document < result.usd == pytest.approx(server.bill())
    assert "-Think of every country." in shipped.prompt_diff and 0 < own.measures["explained"].value.mean <= 1
    assert sorted(bool(Audit.open(page.parent).conversation) for page in out.glob("audits/*/*/audit.html")) == [0, 1, 1]

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    asked = len(server.requests)
    code, printed, error = cli("compare", "--method", f"{mine},audit", "--out", out, "--max-drop", 0.1, *flags)
    assert (code, len(server.requests), "audit@1 lowers the recall by 1.000" in error) == (6, asked, True)
    assert "code alone is the floor" in printed and "spent $0.00" in printed


def test_on_a_users_classifier_they_are_paired_by_seed(tmp_path, remote):
    result = compare(
        reviews.reviews(60), tmp_path, reviews.biased, ["audit"], repeats=2, call_limit=9000, **SMALL, **remote
    )
    assert (result.metric, result.case, result.floor.difference.n) == ("explained", "seed", 2)


def test_one_cap_covers_all_the_audits_and_a_dry_run_spends_nothing(tmp_path, remote, server, cli):
    code, printed, _ = cli("compare", "--method", "audit", "--llm", remote["llm"], "--dry-run", "--json")
    assert (code, server.requests) == (0, []) and 0.1 < json.loads(printed)["expected_usd"] < 2
    with pytest.raises(BudgetError):
        compare(None, tmp_path, methods=["audit"], call_limit=50_000, **SMALL, **remote | {"max_cost": 0.001})
    with pytest.raises(InputError, match="needs --max-cost"):
        compare(None, tmp_path, methods=["audit"], **SMALL, **remote | {"max_cost": None})
    assert not server.requests


def test_an_llm_that_fails_does_not_pass_the_gate(tmp_path, remote, server):
    usual = server.behaviour
    server.behaviour = lambda body: usual(body) if body["model"] == "good" else completion("No.")
    own = {"base_url": server.url, "price": 0, "context": 99_000, "llms": ["good", "mute"]}
    result = compare(None, tmp_path, methods=["audit"], sample=1, call_limit=6600, **SMALL, **own)
    assert result.regressions(1) and any("submitted nothing valid" in note for note in result.notes)
