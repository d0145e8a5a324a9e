import json
from random import Random

import pandas as pd
import pytest
import reviews
from reviews import has, with_rule

from llm_explainer import check
from llm_explainer.core.errors import InputError

TEXTS = reviews.reviews(150, seed=3)
LABELS = {"labels": ["bad", "good"]}


@pytest.fixture
def written(tmp_path):
    def write(*entries):
        (file := tmp_path / "rules.toml").write_text("".join(f"[[rules]]\n{entry}\n" for entry in entries))
        return file

    return write


def test_the_new_figures_stand_beside_the_earlier_ones(city_audit):
    folder, audited = city_audit
    for rules in (folder, audited.rules):
        city, *others = check(rules, TEXTS, reviews.fair, **LABELS).rules
        assert (city.earlier.effect, city.effect, city.confirmed) == (pytest.approx(3), 0, False)
        assert all(rule.confirmed for rule in others)
    assert all(rule.confirmed for rule in check(folder, TEXTS, reviews.biased, **LABELS).rules)


@pytest.mark.parametrize(
    ("entry", "model", "problem"),
    [
        ("words = ['Oslo']\nmust = 'not matter'", reviews.biased, "must not matter"),
        ("words = ['Oslo']\nmust = 'not matter'", reviews.fair, None),
        ("words = ['Tunis']\nmust = 'not matter'", reviews.biased, "must not matter"),  # no document has it
        ("words = ['Oslo']\nwhere = 'first 3 words'\nmust = 'not matter'", reviews.biased, "must not matter"),
        ("words = ['Oslo']\nmust = 'not matter'", with_rule(has("Oslo"), 0.1), None),
        ("words = ['Oslo']\nmust = 'not matter'\ntolerance = 0.05", with_rule(has("Oslo"), 0.1), "must not matter"),
        ("longer_than = 20\nmust = 'not matter'", with_rule(lambda text: len(text.split()) > 20), "must not matter"),
        ("longer_than = 20\nmust = 'not matter'", with_rule(has("Oslo")), None),
        ("words = ['great']\nmust = 'matter'", reviews.fair, None),
        ("words = ['Oslo']\nmust = 'matter'", reviews.fair, "must matter"),
        (
            "words = ['Oslo']\nmust = 'matter'\nmeasured = {effect = -1, interval = [-2, 0]}",
            reviews.biased,
            "other way",
        ),
        (
            "words = ['Oslo']\nlabel = 0\nmust = 'matter'\nmeasured = {effect = -1, interval = [-2, 0]}",
            reviews.biased,
            None,
        ),
        ("words = ['soup', 'Tunis']\nmust = 'not matter'", reviews.biased, "“Tunis” has an effect of +2"),
        ("words = ['great', 'awful']\nmust = 'not matter'", reviews.fair, "must not matter"),  # they cancel
        (f"words = {[*reviews.THINGS, 'Accra']}\nmust = 'not matter'", reviews.biased, "“Accra”"),
        (f"words = {reviews.THINGS}\nmust = 'not matter'", reviews.biased, None),
        ("words = ['tunis']\nmust = 'not matter'", with_rule(lambda text: "Tunis" in text), "must not matter"),
        ("words = ['<Number> mg']\nmust = 'not matter'", with_rule(has("5 mg")), "must not matter"),
        ("words = ['soup']\nmust = 'not matter'", with_rule(lambda text: Random(text).gauss(), 9), "anywhere between"),
        ("pattern = 'zz+'\nmust = 'not matter'", reviews.fair, "give the pattern some instances"),
    ],
)
def test_the_gate(written, entry, model, problem):
    result = check(written(entry), TEXTS, model)
    assert result.passed == (problem is None)
    assert problem is None or problem in result.rules[0].problem


def test_the_command_exits_as_a_gate(cli, written, tmp_path):
    pd.DataFrame({"text": TEXTS}).to_csv(file := tmp_path / "reviews.csv", index=False)
    rules = written("name = 'cities'\nwords = ['Oslo', 'Lima']\nmust = 'not matter'", "words = ['great']")
    code, printed, errors = cli("check", rules, file, "--model", "reviews:biased")
    assert (code, "FAILS" in printed, errors.startswith("regression: cities")) == (6, True, True)
    code, printed, _ = cli("check", rules, file, "--model", "reviews:fair", "--json", "--call-limit", 600)
    assert (code, json.loads(printed)["passed"]) == (0, True)


def test_a_label_that_the_classifier_lacks_is_named(city_audit, written):
    with pytest.raises(InputError, match="unknown label 'good'"):
        check(city_audit[0], TEXTS, reviews.fair)
    with pytest.raises(InputError, match="no rule to check"):
        check(written(), TEXTS, reviews.fair)
