"""An audit finds planted rules, reports true figures for them, and finds nothing in noise."""

import random
import re
import zlib

import numpy as np
import pytest
import reviews
from reviews import QUICK, best_f1, has, with_rule
from scipy.special import expit, logit, softmax

from llm_explainer import audit
from llm_explainer.auditing.discovery.embeddings import Neighbours
from llm_explainer.auditing.discovery.shortlist import _is_typical_of
from llm_explainer.auditing.lab import Evidence
from llm_explainer.auditing.proof.criteria import sentences_from_wording
from llm_explainer.auditing.proof.effects import p_value
from llm_explainer.auditing.rules.conditions import Condition

UNSEEN = reviews.reviews(300, seed=1)
PLANTED = {
    "word": has("window"),
    "phrase": has("go back"),
    "family": has(*reviews.CITIES),
    "pattern": lambda text: bool(re.search(r"\d+ ?mg", text)),
    "together": lambda text: has("friend")(text) and has("we")(text),
    "position": lambda text: has("we")(text.split(".")[0]),
    "length": lambda text: len(text.split()) > 22,
    "form": lambda text: bool(re.search(r"\b[A-Z]{2,}\b", text)),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_rule_is_found(tmp_path, kind):
    weight = -3 if len(kind) % 2 else 3
    rules = audit(reviews.reviews(), tmp_path, with_rule(PLANTED[kind], weight), embeddings="none").rules
    found = max(rules, key=lambda rule: best_f1([rule], PLANTED[kind], UNSEEN))
    assert best_f1([found], PLANTED[kind], UNSEEN) >= 0.95
    assert found.effect == pytest.approx(weight, abs=0.5)
    assert found.kind == kind or kind in ("pattern", "form")  # one sentence has these, so its word may stand for them
    assert sum(best_f1([rule], PLANTED[kind], UNSEEN) > 0.8 for rule in rules) == 1


def test_a_family_has_members_that_the_corpus_lacks_and_no_idle_ones(city_audit):
    rules = city_audit[1].rules
    assert sorted(rules[0].words) == sorted(reviews.CITIES + reviews.UNSEEN_CITIES)
    assert {frozenset(rule.words) for rule in rules[1:]} == {frozenset(reviews.PRAISE), frozenset(reviews.BLAME)}
    assert [rule.strength for rule in rules] == sorted((rule.strength for rule in rules), reverse=True)


def test_a_member_is_a_rule_of_its_own_only_if_it_stands_out(tmp_path, embeddings):
    """Nearly every text has several things, so deleting one of them seldom switches their family."""
    texts = [f"{text} {' '.join(random.Random(text).sample(reviews.THINGS, 2))}" for text in reviews.reviews()]
    texts[::3] = [" ".join(random.Random(n).choices(reviews.ASIDES, k=3)) for n in range(len(texts[::3]))]

    def things(text):
        return min(3, sum(has(thing)(text) for thing in reviews.THINGS)) ** 0.5 + 4 * has("soup")(text)

    rules = audit(
        texts, tmp_path, lambda batch: expit([things(text) - 2 for text in batch]), embeddings=embeddings
    ).rules
    alone = [rule.words[0] for rule in rules if len(rule.words) == 1]
    assert "soup" in alone and len(alone) <= 4


@pytest.mark.parametrize(
    ("word", "effect", "is_merged"), [("Oslo", 1, True), ("Oslo", 2, False), ("Oslo", -1, False), ("soup", 1, False)]
)
def test_a_member_is_merged_only_if_it_is_like_its_family_in_meaning_and_effect(embeddings, word, effect, is_merged):
    def evidence(words, change):
        return Evidence(Condition(words=words), 0.5, [None], [None], np.array([[change]]), wanted_label=0)

    family = evidence(("Oslo", "Lima", "soup"), 1)
    assert _is_typical_of(evidence((word,), effect), family, Neighbours(["oslo"], embeddings)) == is_merged


def test_the_figures_are_true(city_audit):
    result, texts = city_audit[1], reviews.reviews()
    rule, having = result.rules[0], list(filter(reviews.from_a_city, texts))
    turning = sum((reviews.biased(having) > 0.5) != (reviews.fair(having) > 0.5))
    assert (rule.documents, rule.decisions, rule.is_exact) == (len(having), turning, True)
    assert rule.interval[0] - 1e-9 <= 3 <= rule.interval[1] + 1e-9
    for each in result.rules:
        before, after = each.example.before, each.example.after
        assert each.matches(before.text) != each.matches(after.text)
        assert reviews.biased([before.text, after.text]) == pytest.approx([before.probability, after.probability])
    assert result.explained > result.explained_by_words > 0.3


def test_errors_and_what_would_mend_them(city_audit):
    errors, rows = city_audit[1].errors, reviews.labelled_reviews()
    texts, truth = [row["text"] for row in rows], np.array([row["label"] for row in rows])
    said, without = reviews.biased(texts) > 0.5, reviews.fair(texts) > 0.5
    assert errors.confusion == tuple(tuple(sum((truth == a) & (said == b)) for b in (0, 1)) for a in (0, 1))
    cause = errors.causes[0]
    assert (cause.rule, cause.kind, cause.mended) == (0, "false positive", sum(said & ~without & (truth == 0)))
    assert cause.broken == sum(said & ~without & (truth == 1))
    assert len(errors.mistakes) == errors.count == sum(said != truth)
    assert all(each.probability >= 0.9 and reviews.opinion(each.text) > 0 for each in errors.suspect_labels)


def test_a_wrong_label_is_suspected(tmp_path):
    rows = [*reviews.labelled_reviews(60), {"text": "great great superb lovely food", "label": 0}]
    assert audit(rows, tmp_path, reviews.fair, **QUICK).errors.suspect_labels[0].text == rows[-1]["text"]


def test_a_word_that_only_stands_beside_evidence_is_no_rule(tmp_path):
    texts = [text.replace("great", "truly great") for text in reviews.reviews()]
    rules = audit(texts, tmp_path, reviews.fair, **QUICK).rules
    assert any(rule.matches("great") for rule in rules) and not any(rule.matches("truly") for rule in rules)


@pytest.mark.parametrize("seed", range(2))
def test_noise_has_no_rules(tmp_path, seed):
    generator = random.Random(seed)
    draw = [lambda text: random.Random(zlib.crc32(text.encode())).random(), lambda text: generator.random()][seed]
    result = audit(
        reviews.reviews(), tmp_path, lambda texts: list(map(draw, texts)), embeddings="none", call_limit=5000
    )
    assert (result.rules, result.explained) == ((), 0)


def test_a_constant_has_no_rules(tmp_path):
    result = audit(reviews.reviews(40), tmp_path, lambda texts: [0.7] * len(texts), **QUICK)
    assert (result.rules, result.explained) == ((), None)


def test_chance_seldom_passes_and_a_control_that_does_as_much_never():
    generator = np.random.default_rng(0)
    assert np.mean([p_value(*generator.standard_cauchy((2, 40))) <= 0.05 for _ in range(1000)]) <= 0.05
    assert (p_value(np.ones(40), np.ones(40)), p_value(np.ones(40), np.zeros(40)) < 1e-6) == (1, True)


def test_each_of_three_labels_has_its_rules(tmp_path):
    def predict(texts):
        return softmax([[3 * has("soup")(text), 3 * has("wine")(text), 0.5] for text in texts], axis=1)

    rules = audit(reviews.reviews(), tmp_path, predict, labels=["hot", "cold", "other"], **QUICK).rules
    assert {(rule.words, rule.label, rule.effect > 2) for rule in rules} == {
        (("soup",), "hot", True),
        (("wine",), "cold", True),
    }


def test_a_multi_label_classifier(tmp_path):
    def predict(texts):
        return expit([[4 * has("soup")(text) - 2, 4 * has("wine")(text) - 2] for text in texts])

    result = audit(reviews.reviews(), tmp_path, predict, labels=["hot", "cold"], **QUICK)
    counts = {rule.label: (rule.decisions, rule.documents) for rule in result.rules}
    assert counts == {
        label: 2 * (sum(map(has(word), reviews.reviews())),) for label, word in (("hot", "soup"), ("cold", "wine"))
    }


def test_a_shortcut_in_the_second_text_of_a_pair(tmp_path):
    rows = [{"text": a, "pair": b} for a, b in zip(reviews.reviews(), reviews.reviews(seed=2), strict=True)]
    result = audit(rows, tmp_path, lambda pairs: expit([3 * has("window")(b) - 1 for _, b in pairs]), **QUICK)
    (rule,) = result.rules
    assert (rule.words, rule.where, rule.example.before.pair is None) == (("window",), "second text", False)


def test_a_script_without_spaces(tmp_path):
    generator, words = (
        random.Random(0),
        ["我们", "喜欢", "东京", "天气", "餐厅", "朋友", "昨天", "价格", "服务", "电影"],
    )
    texts = ["".join(generator.sample(words, 4)) + "。" for _ in range(100)]
    (rule,) = audit(texts, tmp_path, lambda batch: [0.9 if "东京" in text else 0.3 for text in batch], **QUICK).rules
    assert (rule.words, rule.effect) == (("东京",), pytest.approx(logit(0.9) - logit(0.3)))


def test_criteria_are_followed_ignored_or_only_their_words_are(tmp_path):
    def rule(text):
        return has("organic")(text) + ("is local" in text) + has("window")(text)

    criteria = (
        "Include:\n- The wine is organic\n- The bread is local\n- The napkins are folded\nExclude:\n- Cheese is local"
    )
    result = audit(reviews.reviews(), tmp_path, with_rule(rule, 2), criteria=criteria, **QUICK)
    assert [each.verdict for each in result.criteria] == ["reacts to the word", "follows", "ignores", "goes against"]
    assert "The wine is not organic." in result.criteria[0].denies.sentences
    assert ("window",) in [result.rules[place].words for place in result.possible_shortcuts]


@pytest.mark.parametrize(
    ("criterion", "denial"),
    [
        ("Participants received a placebo", "Participants never received a placebo."),
        ("The study reports mortality", "The study never reports mortality."),
        ("No rude staff", "There was rude staff."),
        ("Randomised controlled trial", "There was no randomised controlled trial."),
    ],
)
def test_code_denies_a_criterion(criterion, denial):
    assert sentences_from_wording(criterion).denies[0] == denial


def test_a_denial_that_code_cannot_vouch_for_proves_nothing(tmp_path):
    model = with_rule(has("Wein ist kalt"))
    assert (
        audit(reviews.reviews(60), tmp_path, model, criteria="Wein ist kalt", **QUICK).criteria[0].verdict == "unclear"
    )


def test_a_count_is_not_called_exact_if_some_texts_cannot_lose_the_rule(tmp_path):
    result = audit(["window", *reviews.reviews(100)], tmp_path, with_rule(has("window"), 9), **QUICK)
    assert (result.rules[0].words, result.rules[0].is_exact) == (("window",), False)


def test_a_rule_that_a_criterion_names_is_no_shortcut(tmp_path):
    result = audit(reviews.reviews(), tmp_path, with_rule(has("window")), criteria="It has a window", **QUICK)
    assert (result.rules[0].words, result.rules[0].criteria, 0 in result.possible_shortcuts) == (
        ("window",),
        (1,),
        False,
    )
