"""What users stored outlives a change to the search or the scorer, and is never mixed with what the change gives."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import trivial
from rounding import rounded
from scipy.special import expit

from llm_explainer import Explanation, Run, compare, explain, explain_each, replay, run, write_report
from llm_explainer.core.errors import InputError, ReplayMismatch
from llm_explainer.explainers import findings
from llm_explainer.explainers.explainer import CallBudgetOptions
from llm_explainer.explainers.findings import claims, edits
from llm_explainer.explainers.search import descent, fitting, surrogate
from llm_explainer.explainers.search.rank_search import RankSearch
from llm_explainer.faithfulness import curves, metrics, scorer
from llm_explainer.metering.taped_classifier import mask_keys

LONG = f"{tiny.TEXT} but the film is bad and un blind"
RELEASE = Path(__file__).with_name("stored") / "0.2.0"
RETUNINGS = {
    "search": [(fitting, "_BOLDNESS", 0.9), (descent, "_RATE", 0.7), (surrogate, "_ALIKE", 4)],
    "findings": [(claims, "LEAST_EFFECT", 30), (claims, "_LONGEST_PHRASE", 1), (edits, "_STILL_SURE", 2)],
    "floor": [(metrics, "FLOOR_DRAWS", 4), (metrics, "_FLOOR_SHARES", (0.3, 0.6))],
    "steps": [(metrics, "EXACT_UP_TO", 4), (curves, "_ROUNDS", 0)],
}
VERSIONED = [(RankSearch, "version"), (findings, "VERSION"), (scorer, "VERSION")]
NEW_VERSIONS = [(owner, name, 2) for owner, name in VERSIONED]


@pytest.fixture(autouse=True)
def first_versions(monkeypatch):
    """Each test starts as the first release did, and then raises a version."""
    for owner, name in VERSIONED:
        monkeypatch.setattr(owner, name, 1)
    monkeypatch.setattr("llm_explainer.classifiers.segmentation.UNITS_VERSION", 1)


@pytest.fixture
def change(monkeypatch):
    def apply(*changes):
        for each in changes:
            monkeypatch.setattr(*each)

    return apply


@pytest.mark.parametrize("part", RETUNINGS)
def test_retuning_breaks_no_replay_of_format_2(remote, saved, tmp_path, change, part):
    def call(**options):
        return explain_each(LONG, saved(), ["grounded", "rank-search", "given-shap"], **remote, **options)

    recorded = call(record=tmp_path / "tape.json")
    change(*RETUNINGS[part])
    assert call(record=tmp_path / "other.json", cache=False)[1] != recorded[1]
    change(*NEW_VERSIONS)
    assert call(replay=tmp_path / "tape.json") == replay(tmp_path / "tape.json") == recorded
    assert (recorded[1].versions, recorded[1].faithfulness.version) == ({"rank-search": 1, "findings": 1}, 1)


def test_a_new_default_breaks_no_replay_but_another_option_does(tmp_path, monkeypatch):
    recorded = explain(LONG, tiny.sentiment, "rank-search", record=tmp_path / "tape.json")
    with pytest.raises(ReplayMismatch, match="lacks the classifier's answer"):
        explain(LONG, method="rank-search", replay=tmp_path / "tape.json", seed=1)

    class Thriftier(CallBudgetOptions):
        max_calls: int = 50

    monkeypatch.setattr(RankSearch, "options_type", lambda *_: Thriftier)
    assert explain(LONG, tiny.sentiment, "rank-search").classifier_calls <= 50
    assert explain(LONG, method="rank-search", replay=tmp_path / "tape.json") == recorded


@pytest.mark.parametrize("template", ["developer.j2", "input.j2", "round.j2", "result.j2", "tool.j2"])
@pytest.mark.parametrize("format", [1, 2])
def test_editing_a_prompt_fails_with_a_diff(converse, root, tmp_path, template, format):
    scheme, path = shutil.copytree(root / "prompts/grounded/v1", tmp_path / "mine"), tmp_path / "tape.json"
    recorded = converse(LONG, scheme, record=path)
    if format == 1:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"cassette": 1, "stages": []}))
    assert converse(LONG, scheme, replay=path) == recorded
    (scheme / template).write_text((scheme / template).read_text() + "Think hard.")
    with pytest.raises(ReplayMismatch, match=r"(?s)to the LLM differs.*\n\+.*Think hard\."):
        converse(LONG, scheme, replay=path)


@pytest.fixture
def format_1(tmp_path):
    """A cassette that release 0.2.0 recorded, and the results that it gave then."""

    def unpack(name):
        stored = json.loads(gzip.decompress((RELEASE / f"{name}.json.gz").read_bytes()))
        (tmp_path / "old.json").write_text(stored["cassette"])
        return tmp_path / "old.json", [Explanation.model_validate(result) for result in stored["results"]]

    return unpack


@pytest.mark.parametrize("name", ["search", "paper"])
@pytest.mark.parametrize("part", [*RETUNINGS, "all, with new versions"])
def test_format_1_opens_whole_after_a_change(format_1, change, name, part):
    path, then = format_1(name)
    change(*RETUNINGS.get(part) or [*(each for changes in RETUNINGS.values() for each in changes), *NEW_VERSIONS])
    for old, new in zip(then, replay(path), strict=True):
        assert (new.text, new.probability, new.usd) == (old.text, old.probability, old.usd)
        assert new.conversation == old.conversation
        if new.method in ("grounded", "rank-search"):
            assert new.rebuilt or part not in ("search", "all, with new versions")
            assert np.corrcoef(new.scores, old.scores)[0, 1] > 0.9
            assert new.faithfulness.main.gap == pytest.approx(old.faithfulness.main.gap, abs=0.1)
        else:
            assert new.scores == pytest.approx(old.scores, abs=1e-6)
            assert new.rebuilt == (new.method in ("lime", "random"))  # whose draws now depend on the text
            if part in ("search", "findings", "floor") and new.signed:
                assert rounded(new.faithfulness.main) == rounded(old.faithfulness.main)
            if part in ("search", "findings"):
                assert rounded(new.faithfulness.random_floor) == rounded(old.faithfulness.random_floor)


def test_a_rebuilt_result_says_so_and_states_only_what_was_measured(format_1, change, cli):
    path, _ = format_1("search")
    change(*RETUNINGS["search"], *RETUNINGS["floor"])
    grounded, _, shap, *_ = replay(path)
    answers, found = json.loads(path.read_text())["answers"], grounded.findings
    assert (grounded.rebuilt, grounded.faithfulness.rebuilt, shap.faithfulness.rebuilt) == (True, True, True)
    assert found.claims
    for statement in (*found.claims, found.flip, found.enough):
        inside = np.array([any(s.start <= unit.start < s.end for s in statement.spans) for unit in grounded.units])
        (key,) = mask_keys(np.array([~inside if statement is found.enough else inside]), "mask")
        assert statement.probability == pytest.approx(expit(answers[key][1] - answers[key][0]))
    assert "record it again" in " ".join(cli("replay", path)[1].split())


def test_format_1_rebuilds_nothing_that_was_not_recorded(format_1):
    path, (first, *_) = format_1("search")
    for options in ({"seed": 1}, {"max_calls": 100}, {"threshold": 0.9}, {"beam": 2}):
        with pytest.raises(ReplayMismatch):
            explain(first.text, method="rank-search", replay=path, **options)
    data = json.loads(path.read_text())
    few = dict(list(data["answers"].items())[-5:])
    path.write_text(json.dumps(data | {"methods": {"random": "random"}, "answers": few}))
    with pytest.raises(ReplayMismatch, match="lacks the classifier's answer"):
        replay(path, ["rank-search"])


@pytest.fixture(params=["made now", "of 0.2.0"])
def folder(request, tmp_path, remote):
    """A finished run of `grounded` and `shap`, and a function that repeats its call with more texts."""
    call = json.loads((RELEASE / "expected.json").read_text())["call"]
    options = call["llm"] | {"base_url": remote["base_url"], "max_cost": 1}

    def repeat(*more, methods=call["methods"], out=tmp_path / "run"):
        return run([*call["texts"], *more], out, trivial.predict, methods, **options)

    if request.param == "of 0.2.0":
        shutil.copytree(RELEASE / "run", tmp_path / "run")
    else:
        repeat()
    return Run.open(tmp_path / "run"), repeat


def test_a_run_is_not_extended_across_versions_of_a_method(folder, monkeypatch, tmp_path):
    stored, repeat = folder
    before = list(stored.results())
    monkeypatch.setattr(RankSearch, "version", 2)
    assert repeat().worked_on == 0
    with pytest.raises(InputError, match=r"grounded .* rank-search version 1, .* version 2.* another --out"):
        repeat("A good new text.")
    assert list(stored.results()) == before
    assert repeat("A good new text.", methods=["shap"]).worked_on == 1
    assert (len(stored.to_dataframe()), write_report(stored).exists()) == (5, True)
    anew = repeat("A good new text.", out=tmp_path / "anew").to_dataframe()
    assert set(anew["versions"]) == {"steps 1, findings 1, edits 1, rank-search 2, scorer 1", "shap 1, scorer 1"}


def test_a_run_is_not_extended_across_versions_of_the_scorer(folder, monkeypatch):
    _, repeat = folder
    monkeypatch.setattr(scorer, "VERSION", 2)
    assert repeat().worked_on == 0
    with pytest.raises(InputError, match=r"occlusion .* scorer version 1, .* version 2"):
        repeat(methods=["occlusion"])


def test_a_comparison_keeps_the_versions_of_a_method_apart(tmp_path, monkeypatch):
    compare([LONG], tmp_path, tiny.sentiment, ["rank-search", "shap"])
    monkeypatch.setattr(RankSearch, "version", 2)
    compare([LONG], tmp_path, tiny.sentiment, ["rank-search", "shap"])
    versions = {result.method[:13]: result.versions.get("rank-search") for _, result in Run.open(tmp_path).results()}
    assert versions == {"rank-search": 1, "shap": None, "rank-search #": 2}


def test_cached_evidence_of_another_version_is_not_shown(converse, server, change):
    def shown():
        converse(LONG, "grounded", repeat=len(server.requests))
        return server.requests[-1]["messages"][1]["content"]

    first = shown()
    change((claims, "_JOINS_FROM", -100))
    assert shown() == first
    change((findings, "VERSION", 2))
    assert shown() != first
