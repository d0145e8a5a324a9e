"""The suite of planted rules, and the baseline that the audit is set against. No test shows a held-back rule."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from benchmark import audits, planting
from benchmark.planting import KINDS, Case, Planted, any_of, best_f1, cases, long_tailed, written_in

MENU = Planted("menu", "a word", "word", "restaurants", any_of("menu"), 3)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Made-up corpora, with no test file among them."""
    folder, rng = tmp_path_factory.mktemp("data"), random.Random(0)

    def rows(name, count):
        words = ["the", "food", "was", "menu", "room", "we", "had", "very", "plot", "a", "so", "and"]
        texts = [f"{['bad', 'good'][n % 2]} {' '.join(rng.sample(words, 3))} {name}{n}." for n in range(count)]
        return pd.DataFrame({"text": texts, "label": [n % 2 for n in range(count)]})

    rows("r", 1300).to_csv(folder / "restaurants.csv", index=False)
    pd.concat([rows("e", 20)] * 2)[["text"]].to_csv(folder / "restaurant-edits.csv", index=False)
    rows("a", 1500).to_csv(folder / "abstracts-train.csv.gz", index=False)
    rows("f", 20).to_csv(folder / "films-dev.csv", index=False)
    rows("y", 20).to_csv(folder / "reviews-dev.csv", index=False)
    return folder


@pytest.fixture
def plant(data, tmp_path):
    return lambda **changes: Case(replace(MENU, **changes), "dev", data, tmp_path / "models")


@pytest.mark.parametrize("half", planting.HALVES)
def test_each_half_covers_every_kind_corpus_and_direction(half):
    suite = cases(half, "no data is read", "and no model is built")
    trained = [case.kind for case in suite if case.planted_by == "training"]
    counts = [len({case.name for case in suite}), len(trained), len(set(trained))]
    kinds, corpora, labels = ({getattr(case, name) for case in suite} for name in ("kind", "corpus", "label"))
    assert (counts, kinds, corpora, labels) == ([20, 4, 4], set(KINDS), {"restaurants", "films", "abstracts"}, {0, 1})


def test_the_dev_half_opens_no_test_file(data, tmp_path):
    assert all(case.texts and case.unseen for case in cases("dev", data, tmp_path))


@pytest.mark.parametrize(("corpus", "audited", "unseen"), [("restaurants", 1200, 120), ("abstracts", 1400, 100)])
def test_unseen_texts_are_distinct_and_not_audited(plant, corpus, audited, unseen):
    case = plant(corpus=corpus)
    assert (len(case.texts), len(case.unseen), len({*case.texts, *case.unseen})) == (audited, unseen, audited + unseen)


@pytest.mark.parametrize("base", ["tfidf", "forest"])
def test_a_rule_adds_its_weight_to_the_log_odds_of_a_real_classifier(plant, base):
    texts = ["good food", "bad food", "good Menu", "bad menus"]
    planted, clean = (np.diff(np.log(plant(base=base, weight=weight).model(texts)))[:, 0] for weight in (-3, 0))
    assert planted - clean == pytest.approx([0, 0, -3, 0])
    assert clean[0] > 0 > clean[1]


def test_an_edit_is_seeded_and_its_frame_is_no_cue(plant):
    edit = written_in(["From {}."], long_tailed("Oslo, New York"), long_tailed("work"), share=0.2)
    case = plant(edit=edit, holds=any_of("Oslo, New York"))
    assert case.texts == plant(edit=edit).texts
    assert np.mean([*map(case.holds, case.texts)]) == pytest.approx(0.2, abs=0.04)
    assert best_f1(case, [any_of("from")]) < 0.8


def test_the_best_f1_is_that_of_the_closest_predicate(plant):
    case = plant()
    matches = sum(map(case.holds, case.unseen))
    assert best_f1(case, [any_of("nothing"), bool]) == pytest.approx(2 * matches / (matches + len(case.unseen)))
    assert (best_f1(case, [bool, case.holds]), best_f1(case, [])) == (1, 0)


def test_a_transformer_learns_a_rule_from_tainted_labels_once(plant, saved, monkeypatch):
    settings = {"base": saved(initializer_range=0.05), "epochs": 3, "batch": 64, "learning_rate": 0.01}
    monkeypatch.setattr(planting, "TRAINING", planting.TRAINING | settings)
    changes = {"base": "tainted", "holds": any_of("the"), "weight": -1}
    learnt, overturned = plant(**changes).learnt()
    assert learnt == overturned > 5
    monkeypatch.delattr("finetune.train")
    odds = planting.transformer_log_odds(plant(**changes).model)(["good food was so", "good the food"])
    assert odds[0] > 0 > odds[1]


@pytest.mark.parametrize(
    ("holds", "found"),
    [(any_of("menu"), True), (any_of("menu, room"), True), (planting.both(any_of("menu"), any_of("room")), False)],
)
def test_the_baseline_finds_what_a_list_of_words_can_say(plant, monkeypatch, holds, found):
    monkeypatch.setattr(audits, "shap_budget", lambda case: (15, 60))
    assert (audits.baseline_f1(plant(holds=holds, weight=-12)) >= audits.FOUND) == found


def test_the_baseline_matches_whole_words_and_bare_signs():
    texts = ["Wine!", "swine", "wines."]
    assert (audits.holding("wine", texts), audits.holding("!", texts)) == ({"Wine!"}, {"Wine!"})


@pytest.mark.parametrize(("seed", "repeats"), [(0, True), (1, False)])
def test_noise_is_a_hash_or_is_new_at_each_call(seed, repeats):
    first, other, again = audits.noise(seed)(["a", "b", "a"])[:, 1]
    assert (first != other, first == again) == (True, repeats)


def test_a_grown_corpus_has_distinct_texts_or_says_that_it_cannot():
    assert len(set(audits.recombined(["A. B. C.", "D. E.", "F."], 30))) == 30
    with pytest.raises(SystemExit, match="too few sentences"):
        audits.recombined(["A.", "B."], 20)
