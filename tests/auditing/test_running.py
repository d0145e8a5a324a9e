"""An audit is capped, resumable and safe with what the user has."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import reviews
import tiny
from reviews import QUICK
from transformers import pipeline

from llm_explainer import Audit, audit, dry_run_audit, load_classifier, read_rules, replay_audit
from llm_explainer.core.errors import CallLimitReached, ClassifierError, InputError
from llm_explainer.core.example import TextInput

TEXTS = reviews.reviews(80)


def noting(predict, fail_after=None):
    def noted(texts):
        if fail_after and len(noted.texts) > fail_after:
            raise KeyboardInterrupt
        noted.texts += texts
        return predict(texts)

    noted.texts = []
    return noted


@pytest.mark.parametrize("limit", [1800, 4000])
def test_the_call_limit_holds_and_the_audit_still_ends(tmp_path, limit):
    result = audit(
        TEXTS, tmp_path, model := noting(reviews.with_rule(reviews.has("window"))), embeddings="none", call_limit=limit
    )
    assert len(model.texts) <= dry_run_audit(TEXTS, call_limit=limit).most_calls <= limit
    assert result.rules[0].words == ("window",) and "call limit" in result.notes[0]


def test_too_low_a_limit_or_too_few_texts_are_refused_before_any_call(tmp_path):
    model = noting(reviews.biased)
    with pytest.raises(CallLimitReached, match=r"needs at least 1,6\d\d"):
        audit(TEXTS, tmp_path, model, call_limit=500)
    with pytest.raises(InputError, match=r"at least 30 different texts.* there are 2"):
        audit(["a", "b"] * 50, tmp_path, model)
    assert not model.texts


def test_calls_do_not_grow_with_the_corpus():
    small, large = (dry_run_audit(reviews.reviews(count)).most_calls - count for count in (300, 3000))
    assert small == large


def test_an_interrupted_audit_resumes_to_the_same_result_in_any_order(tmp_path):
    whole = audit(TEXTS, tmp_path / "whole", first := noting(reviews.biased), **QUICK)
    with pytest.raises(KeyboardInterrupt):
        audit(TEXTS, tmp_path / "cut", noting(reviews.biased, fail_after=2000), **QUICK)
    assert audit(TEXTS[::-1], tmp_path / "cut", rest := noting(reviews.biased), **QUICK).rules == whole.rules
    assert len(rest.texts) < len(first.texts) - 1800
    assert (
        audit(TEXTS, tmp_path / "cut", again := noting(reviews.biased), **QUICK)
        == whole
        == Audit.open(tmp_path / "cut")
    )
    assert len(again.texts) < len(TEXTS) + 20  # only to see that it is the same function


def test_a_changed_classifier_does_not_get_the_old_answers(city_audit, tmp_path):
    folder = shutil.copytree(city_audit[0], tmp_path / "audit")
    for texts in (reviews.reviews(), reviews.reviews(seed=5)):
        with pytest.raises(InputError, match="another classifier"):
            audit(texts, folder, reviews.fair, labels=["bad", "good"])
    assert Audit.open(folder) == city_audit[1]


def test_naming_the_labels_later_keeps_the_answers(tmp_path):
    first = audit(reviews.reviews(40), tmp_path, reviews.biased, **reviews.QUICK)
    again = audit(reviews.reviews(40), tmp_path, reviews.biased, labels=["bad", "good"], **reviews.QUICK)
    assert ([rule.effect for rule in again.rules], again.target) == ([rule.effect for rule in first.rules], "good")


def test_an_edited_rules_file_is_kept(tmp_path):
    audit(TEXTS, tmp_path, reviews.biased, **QUICK)
    with (tmp_path / "rules.toml").open("a") as file:
        file.write('must = "matter"\n')
    result = audit(TEXTS, tmp_path, reviews.biased, **QUICK)
    assert (read_rules(tmp_path)[-1].must, "rules-2.toml" in result.notes[-1]) == ("matter", True)
    assert [rule.name for rule in read_rules(tmp_path / "rules-2.toml")] == [rule.name for rule in result.rules]


def test_texts_that_the_classifier_fails_on_are_named_and_the_rest_go_on(tmp_path):
    def predict(texts):
        if any("BROKEN" in text or len(text) < 12 for text in texts):
            raise ValueError("cannot read")
        return reviews.biased(texts)

    rows = [{"id": n, "text": text} for n, text in enumerate([*TEXTS, "This one is BROKEN."])]
    result = audit(rows, tmp_path, predict, **QUICK)
    assert (list(result.failures), result.documents) == (["80"], 80)
    assert reviews.best_f1(result.rules, reviews.from_a_city, TEXTS) > 0.9


def test_a_classifier_that_has_stopped_answering_ends_the_audit(tmp_path):
    model = noting(lambda texts: reviews.biased(texts) if len(model.texts) < 500 else 1 / 0)
    with pytest.raises(ClassifierError, match=r"has failed on .* ZeroDivisionError"):
        audit(TEXTS, tmp_path, model, **QUICK)


def test_missing_embeddings_are_an_error_only_if_they_were_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot load the embeddings"):
        audit(TEXTS, tmp_path, reviews.biased, embeddings=str(tmp_path))
    monkeypatch.setattr("llm_explainer.auditing.runner.DEFAULT_EMBEDDINGS", str(tmp_path))
    assert "Families of words may be" in audit(TEXTS, tmp_path, reviews.biased, call_limit=2000).notes[-1]


@pytest.mark.parametrize("as_pipeline", [False, True])
def test_many_texts_get_the_answers_of_each(saved, as_pipeline):
    classifier = load_classifier(pipeline("text-classification", saved()) if as_pipeline else saved())
    sources = [
        TextInput(text=tiny.TEXT),
        TextInput(text="good", pair="bad"),
        TextInput(text="good " * 300, by_windows=True),
    ]
    own = [
        classifier.logits(e := classifier.encode(s), np.zeros((1, len(e.units)), bool), "delete")[0] for s in sources
    ]
    assert np.diff(classifier.predict_many(sources)) == pytest.approx(np.diff(own), abs=1e-4)


def test_a_transformer_is_audited(planted, tmp_path):
    texts = [text.replace("great", "good").replace("awful", "bad") for text in TEXTS]
    rules = audit(texts, tmp_path, planted, embeddings="none", call_limit=3000).rules
    assert any(rule.matches("good") and rule.effect > 0 for rule in rules[:2])


def test_dask_gives_the_same_rules(tmp_path):
    from distributed import LocalCluster

    options = {"embeddings": "none", "call_limit": 2500}
    with LocalCluster(
        n_workers=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp://"
    ) as cluster:
        spread = audit(TEXTS, tmp_path / "dask", reviews.biased, scheduler=cluster.scheduler_address, **options)
    assert spread.rules == audit(TEXTS, tmp_path / "here", reviews.biased, **options).rules != ()


def test_the_commands(cli, tmp_path):
    pd.DataFrame(reviews.labelled_reviews(80)).to_csv(file := tmp_path / "reviews.csv", index=False)
    command = ["audit", file, "--model", "reviews:biased", "--out", out := tmp_path / "audit", "--embeddings", "none"]
    assert "Nothing was spent" in cli(*command, "--dry-run")[1] and not out.exists()
    code, printed, _ = cli(*command)
    assert (code, "relies most on" in printed, "audit.html" in printed) == (0, True, True)
    assert Audit.model_validate_json(cli(*command, "--json")[1]) == replay_audit(out)
    assert json.loads(cli("replay", out / "cassette.json", "--json")[1])["rules"][0]["kind"] == "family"
    (out / "audit.html").unlink()
    assert cli("report", out)[0] == cli("ledger", out)[0] == 0 and (out / "audit.html").exists()
    assert "needs --out" in cli("audit", file)[2]
