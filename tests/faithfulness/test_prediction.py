"""The measure that no method can be fitted to."""

import numpy as np
import pytest

from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.prediction import fresh_deletions
from llm_explainer.faithfulness.scorer import ScoringOptions, score_faithfulness

WEIGHTS = np.random.default_rng(0).normal(0.1, 0.5, 40)
WORDS = {f"w{number}": weight for number, weight in enumerate(WEIGHTS)}
TEXT = " ".join(WORDS)


def linear(texts):
    return [1 / (1 + np.exp(-sum(WORDS.get(word, 0) for word in text.split()))) for text in texts]


def probe_of(text=TEXT, model=linear):
    classifier = load_classifier(model)
    return Probe(classifier, classifier.encode(TextInput(text=text)), 1)


def predicts(scores, probe=None, *, signed=True, **options):
    return score_faithfulness(probe or probe_of(), list(scores), ScoringOptions(**options), signed=signed).prediction


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_true_effects_predict_perfectly_at_any_scale(scale):
    assert (predicts(WEIGHTS * scale), predicts(-WEIGHTS * scale)) == pytest.approx((1, -1))


def test_the_right_order_with_the_wrong_sizes_has_the_same_gap_and_predicts_less():
    right, wrong = (score_faithfulness(probe_of(), s.tolist(), ScoringOptions()) for s in (WEIGHTS, WEIGHTS**7))
    assert wrong.main.gap == right.main.gap
    assert wrong.prediction < 0.8


def test_it_is_pearsons_r_in_log_odds_and_a_missing_score_adds_nothing():
    deletions = fresh_deletions(probe_of(), 0, 16)
    expected = np.corrcoef(deletions[:, 10:] @ WEIGHTS[10:], deletions @ WEIGHTS)[0, 1]
    assert predicts([None] * 10 + WEIGHTS[10:].tolist()) == pytest.approx(expected)


def test_scores_that_say_nothing_get_zero_and_nothing_to_predict_is_none():
    assert predicts([0.0] * 40) == predicts([0.3] * 40) == 0
    assert predicts(np.abs(WEIGHTS), signed=False) is None
    assert predicts(WEIGHTS, probe_of(model=lambda texts: [0.7] * len(texts))) is None
    assert predicts([1.0], probe_of("w1")) is None
    assert predicts(WEIGHTS[:2], probe_of("w0 w1")) == pytest.approx(1)


def test_the_deletions_span_small_and_large_shares_and_some_are_stretches():
    deletions = fresh_deletions(probe_of(" ".join(["w1"] * 300)), 0, 16)
    shares = deletions.mean(axis=1)
    assert shares == pytest.approx(np.linspace(0.119, 0.681, 16), abs=0.021)
    assert ((deletions != np.roll(deletions, 1, axis=1)).sum(axis=1) == 2).sum() == 4


def test_all_methods_of_a_text_meet_the_same_deletions_and_none_has_asked_about_them():
    asked = []

    def noting(texts):
        asked.extend(texts)
        return linear(texts)

    deletions = fresh_deletions(probe_of(), 0, 16)
    kept = {" ".join(np.array(list(WORDS))[~mask]) for mask in deletions}
    methods = ["lime", "occlusion", "random"]
    explain_each(TEXT, noting, methods, score=False, target=1)
    assert not kept & set(asked)
    for result in explain_each(TEXT, linear, methods, target=1):
        expected = np.corrcoef(deletions @ result.scores, deletions @ WEIGHTS)[0, 1]
        assert result.faithfulness.prediction == pytest.approx(expected)
    assert not np.array_equal(deletions, fresh_deletions(probe_of(), 1, 16))


def test_exact_draws_four_times_as_many():
    scores = np.sign(WEIGHTS)
    deletions = fresh_deletions(probe_of(), 0, 64)
    assert predicts(scores, exact=True) == pytest.approx(np.corrcoef(deletions @ scores, deletions @ WEIGHTS)[0, 1])


def test_the_notebook_shows_it_under_deletion():
    result = explain(TEXT, linear, "occlusion")
    assert "<th>predicts</th>" in result._repr_html_()
    assert "<td>1.000</td></tr>" in result._repr_html_()
