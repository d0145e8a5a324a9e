import random

import numpy as np
import pytest
import tiny
from mock_openai import hypotheses, hypothesis
from scipy.special import expit

from llm_explainer import explain, load_classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.search.search import rank_search

WORDS = [f"w{number}" for number in range(150)]
WEIGHTS = dict(zip(WORDS, np.random.default_rng(0).standard_t(2, len(WORDS)) / 3, strict=True))


def saturating(texts):
    """It cannot see a word that starts with "x"."""
    return expit(4 * np.tanh([sum(WEIGHTS.get(word, 0) for word in text.split()) / 4 for text in texts]))


def additive(texts):
    return expit([sum(WEIGHTS.get(word, 0) for word in text.split()) for text in texts])


def keyword(texts):
    return [0.88 if "good" in text else 0.12 for text in texts]


def text_of(seed, length):
    return " ".join(random.Random(seed).sample(WORDS, length))


@pytest.mark.parametrize("length", [4, 40])
def test_a_word_that_the_classifier_cannot_see_gets_no_score(length):
    result = explain(" x ".join(text_of(0, length).split()), saturating, score=False)
    assert {unit.score for unit in result.units if unit.text == "x"} == {0}
    assert all(unit.score for unit in result.units if unit.text != "x")


def test_the_scores_predict_the_size_of_unseen_removals():
    words, generator = np.array(text_of(1, 60).split()), np.random.default_rng(1)
    result, masks = explain(" ".join(words), saturating, target=1), generator.random((50, 60)) < 0.3
    odds = [np.log(p / (1 - p)) for p in saturating([" ".join(words[~mask]) for mask in (masks[0] & False, *masks)])]
    falls, predicted = odds[0] - np.array(odds[1:]), masks @ result.scores
    assert np.corrcoef(falls, predicted)[0, 1] > 0.9
    assert falls @ predicted / (predicted @ predicted) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("more", ["", " and a room with a view of the sea"])
def test_a_repeated_keyword_keeps_its_effect(more):
    result = explain(f"good food, good staff{more}", keyword, score=False)
    assert all(0.9 < unit.score < 2.5 if unit.text == "good" else abs(unit.score) < 0.1 for unit in result.units)


def test_it_stops_when_further_calls_change_nothing():
    first, second = (explain(f"{text_of(0, 40)} good", keyword, max_calls=n, score=False) for n in (1000, 10_000))
    assert first.classifier_calls == second.classifier_calls < 250


def test_a_larger_budget_is_no_worse():
    def means(calls):
        scored = [explain(text_of(seed, 80), saturating, max_calls=calls).faithfulness for seed in range(8)]
        return np.mean([[each.deletion.gap, each.prediction] for each in scored], axis=0)

    gaps, predictions = np.diff([means(calls) for calls in (20, 60, 130, 250, 500)], axis=0).T
    assert gaps.min() > -0.01
    assert predictions.min() > -0.05  # at 130, the screening predicts a little better than single removals do at 250


def test_with_relevance_a_long_text_takes_fewer_calls_than_it_has_words(planted):
    result = explain(f"{'the plot ' * 22}good good {'the film ' * 22}bad", planted, target=1, score=False)
    assert result.classifier_calls < 200
    small = explain(result.text, planted, target=1, score=False, max_calls=12)
    assert [small.units[n].text for n in np.argsort(small.scores)[[0, -1, -2]]] == ["bad", "good", "good"]


def test_random_spans_seldom_hold_as_claims(converse, server):
    held = with_claims = 0
    for seed in range(10):
        words = text_of(seed, 60).split()
        spans = [" ".join(words[start : start + 3]) for start in random.Random(seed).sample(range(58), 6)]
        stated = [hypothesis(span, direction=side) for span in spans for side in ("supports", "opposes")]
        server.script += [hypotheses(*stated[:6]), hypotheses(*stated[6:])]
        found = converse(" ".join(words), "grounded@1", saturating).findings
        held += 12 - found.dropped
        with_claims += bool(found.claims)
    assert held <= 3
    assert with_claims >= 8


def test_a_classifier_that_moves_on_any_deletion_gets_no_claim():
    result = explain(text_of(0, 30), lambda texts: expit([len(text.split()) - 28.5 for text in texts]))
    assert (result.findings.claims, len(result.findings.flip.spans) > 0) == ((), True)


def test_claims_that_overlap_are_merged_into_the_one_without_padding(converse, server):
    server.behaviour = lambda body: hypotheses(hypothesis("a good film"), hypothesis("good film"), hypothesis("good"))
    (claim,) = converse("a good film", "grounded@1", tiny.sentiment, target=1).findings.claims
    assert ([span.text for span in claim.spans], claim.concept) == (["good"], "a concept")


def for_two_labels(text, calls):
    """The second label's search, with 12 calls of its own after the first one's."""
    model = load_classifier(lambda texts: np.column_stack([keyword(texts), additive(texts)]), multi_label=True)
    first = Probe.for_target(model, model.encode(TextInput(text=text)), 0)
    rank_search(first, calls, seed=0)
    first.pass_on()
    second = first.for_label(1)
    scores = rank_search(second, 12, seed=0).scores
    assert second.calls <= 12
    return scores


def test_another_label_gets_its_weights_from_the_single_removals_of_the_first():
    text = f"{text_of(0, 60)} good"
    assert for_two_labels(text, 200) == pytest.approx([WEIGHTS.get(word, 0) for word in text.split()], abs=0.1)


def test_another_label_learns_from_the_screening_of_the_first():
    text = f"{text_of(0, 60)} good"
    assert np.corrcoef(for_two_labels(text, 40), [WEIGHTS.get(word, 0) for word in text.split()])[0, 1] > 0.8


@pytest.mark.parametrize("labels_only", [False, True])
def test_one_keyword_among_many_words_is_found_with_few_calls(labels_only):
    def function(texts):
        return np.round(keyword(texts)) if labels_only else keyword(texts)

    result = explain(f"{text_of(0, 90)} good {text_of(1, 90)}", function, max_calls=24, score=False)
    assert max(result.units, key=lambda unit: unit.score).text == "good"


def test_a_classifier_that_never_moves_gets_no_scores_from_few_calls():
    assert set(explain(text_of(0, 90), keyword, max_calls=24, score=False).scores) == {0}
