"""What each release stored still opens whole. store_samples.py made the samples, with that release."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
import reviews
import trivial
from rounding import rounded

from llm_explainer import (
    Audit,
    Explanation,
    Run,
    audit,
    check,
    compare,
    explain,
    icu,
    replay,
    replay_audit,
    run,
    write_report,
)
from llm_explainer.core.errors import InputError
from llm_explainer.core.versions import revised
from llm_explainer.explainers.search.rank_search import RankSearch
from llm_explainer.icu.results import Results

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def take_search_of(release, monkeypatch):
    """A newer search uses no cached evidence, and is another entrant in a comparison."""
    if tuple(map(int, release.split("."))) < (0, 7):
        monkeypatch.setattr(RankSearch, "version", 2)


def repeat(stored, expected, out, cap, methods=None):
    call = expected["call"]
    options = {"max_cost": cap, "cache_dir": stored / "cache", **call["llm"]}
    return run(call["texts"], out, trivial.predict, methods or call["methods"], **options)


def test_a_run_is_read_reported_and_resumed(stored, expected):
    old = Run.open(stored / "run")
    assert [[name, result.scores] for name, result in old.results()] == expected["run"]
    assert old.usd == pytest.approx(expected["usd"])
    assert len(old.transcript(expected["run"][0][0], "grounded")) >= 2
    assert "grounded" in write_report(old).read_text()
    assert repeat(stored, expected, old.path, cap=0).worked_on == 0


def test_a_cache_answers_every_request_again(stored, expected, tmp_path, monkeypatch, request):
    take_search_of(request.node.callspec.params["stored"].name, monkeypatch)
    versions = list(json.loads((stored / "cassette.json").read_text())["methods"].values())
    again = repeat(stored, expected, tmp_path / "again", 0, versions)  # so a miss is refused before it is sent
    assert (again.failed, again.usd) == (0, 0)
    assert {name: pytest.approx(r.scores, abs=1e-4) for name, r in again.results() if r.conversation} == dict(
        expected["run"][::2]
    )


def test_a_schemes_name_stands_for_the_version_that_a_cassette_recorded(stored, expected):
    result = explain(expected["call"]["texts"][1], method="grounded", replay=stored / "cassette.json")
    assert result == replay(stored / "cassette.json")[0]


def test_a_cassette_replays(stored, expected):
    for result, scores in zip(replay(stored / "cassette.json"), expected["cassette"], strict=True):
        assert result.scores == pytest.approx(scores, abs=1e-4 if result.rebuilt else 1e-6)


@pytest.mark.parametrize("sample", sorted(STORED.glob("*/*.json.gz")), ids=lambda path: path.name)
def test_unchanged_code_gives_each_recorded_result_whole(sample, tmp_path):
    """If this fails after a change to a method or the scorer, raise that version."""
    stored = json.loads(gzip.decompress(sample.read_bytes()))
    (tmp_path / "tape.json").write_text(stored["cassette"])
    for then, now in zip(
        map(Explanation.model_validate, stored["results"]), replay(tmp_path / "tape.json"), strict=True
    ):
        if not revised(now.versions):
            assert (now.scores, now.rebuilt) == (pytest.approx(then.scores, abs=1e-6), False)
            assert (now.classifier_calls, now.usd) == (then.classifier_calls, then.usd)
            assert (now.findings and now.findings.summary) == (then.findings and then.findings.summary)
        if not revised(now.versions | {"scorer": now.faithfulness.version}):
            assert (rounded(now.faithfulness.main), now.faithfulness.rebuilt) == (
                rounded(then.faithfulness.main),
                False,
            )
            assert rounded(now.faithfulness.random_floor) == rounded(then.faithfulness.random_floor)


@pytest.mark.parametrize("sample", sorted(STORED.glob("*/comparison")), ids=lambda path: path.parent.name)
def test_a_comparison_is_not_run_again(sample, tmp_path, monkeypatch):
    take_search_of(sample.parent.name, monkeypatch)
    call = json.loads(sample.with_name("expected.json").read_text())["call"]
    out = shutil.copytree(sample, tmp_path / "comparison")
    result = compare(call["texts"][:1], out, trivial.predict, call["methods"], max_cost=0, **call["llm"])
    assert ([standing.value.n for standing in result.standings], len(Run.open(out).to_dataframe())) == ([1, 1], 2)


@pytest.mark.parametrize("sample", sorted(STORED.glob("*/audit")), ids=lambda path: path.parent.name)
def test_an_audit_is_read_replayed_checked_and_resumed(sample, tmp_path):
    then = json.loads(sample.with_name("expected.json").read_text())["audit"]
    old = Audit.open(out := shutil.copytree(sample, tmp_path / "audit"))
    assert ([[rule.name, rule.effect] for rule in old.rules], old.usd) == (then["rules"], then["usd"])
    assert replay_audit(out) == old and old.rules and old.conversation
    checked = check(out, reviews.reviews(60), reviews.biased).rules
    assert [[rule.name, pytest.approx(rule.earlier.effect, abs=1e-3)] for rule in checked] == then["rules"]
    with pytest.raises(InputError, match="another classifier"):  # so the stored answers are read
        audit(reviews.reviews(60), out, reviews.fair, **reviews.QUICK)
    assert audit(reviews.reviews(60), out, reviews.biased, embeddings="none", call_limit=2000).usd == pytest.approx(
        old.usd
    )


def test_an_icu_model_predicts_as_it_did(stored, expected):
    model = icu.RiskModel.load(stored / "icu.model")
    stays = icu.read_cohort("synthetic", variables=model.variables).take(slice(0, 5))
    assert model.predict(stays) == pytest.approx(expected["risks"], abs=1e-5)


def test_an_icu_study_is_reported(stored, expected):
    assert list(Results.read(stored / "icu-study").folds["logistic"][0].risks[:5]) == expected["study"]
    assert "logistic" in icu.write_study_report(stored / "icu-study").read_text()
