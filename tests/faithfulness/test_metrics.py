from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_explainer import explain, load_classifier
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.metrics import score
from llm_explainer.faithfulness.scorer import ScoringOptions, calls_to_score, most_calls_to_score, score_faithfulness


def additive(weights, base=0.0):
    """A probe whose probability is `base` plus the weights of the words that remain."""
    by_word = {f"w{number}": weight for number, weight in enumerate(weights)}
    classifier = load_classifier(lambda texts: [base + sum(by_word.get(w, 0) for w in t.split()) for t in texts])
    return Probe.for_target(classifier, classifier.encode(TextInput(text=" ".join(by_word))), 1)


def test_every_metric_on_a_case_worked_by_hand():
    # 0.7 at first. Highest first: 0.4, 0.3, 0.3, 0.5. Lowest first: 0.9, 0.9, 0.8, 0.5.
    metrics = score(additive([0.1, -0.2, 0.3, 0], base=0.5), [1, -2, 3, 0]).main
    assert dict(metrics) == pytest.approx(
        {
            "aopc": (0.3 + 0.4 + 0.2) / 3,
            "aopc_positive": (0.3 + 0.4) / 2,
            "aopc_negative": 0.2,
            "comprehensiveness": (0.3 + 0.4 + 0.4 + 0.2) / 4,
            "sufficiency": (-0.2 - 0.2 - 0.1 + 0.2) / 4,
            "gap": 0.4,
            "flip": 1,
        }
    )


def test_ties_go_by_position_and_missing_scores_go_last():
    probe = additive([0.1, 0.2, 0.4], base=0.1)
    assert score(probe, [1, 1, 1]).main.comprehensiveness == pytest.approx((0.1 + 0.3 + 0.7) / 3)
    partly = score(probe, [None, 2, 1]).main
    assert (partly.aopc, partly.aopc_negative) == (pytest.approx((0.2 + 0.6) / 2), None)
    assert partly.sufficiency == pytest.approx((0.4 + 0.6 + 0.7) / 3)
    assert score_faithfulness(probe, [None] * 3, ScoringOptions()) is None


def test_a_target_that_lost_flips_by_removing_what_opposes_it():
    assert score(additive([-0.2, -0.3, 0.05], base=0.6), [-2, -3, 1]).main.flip == 2
    assert score(additive([0.1, 0.1], base=0.6), [1, 2]).main.flip is None


class Logistic(Classifier):
    """Its log-odds are the sum of the remaining words' weights. It can mask too, and notes what it is asked."""

    def __init__(self, weights):
        self.weights, self.batches, self.passes = np.array(weights, dtype=float), [], 0.0

    def encode(self, source):
        example = load_classifier(lambda texts: [0.5] * len(texts)).encode(source)
        info = example.classifier.model_copy(update={"mask_token": "_", "log_probabilities": False})
        return example.model_copy(update={"classifier": info})

    def logits(self, example, masks, removal):
        self.batches.append(len(masks))
        self.passes += len(masks) if removal == "mask" else (~masks).mean(axis=1).sum()
        return np.column_stack([np.zeros(len(masks)), ~masks @ self.weights * (1 if removal == "mask" else 0.9) - 1])

    def probe(self):
        return Probe(self, self.encode(TextInput(text=" ".join(f"w{n}" for n in range(len(self.weights))))), 1)


def few_strong_words(size, seed):
    """Weights that make a confident decision, and scores that know them roughly."""
    generator = np.random.default_rng(seed)
    weights = generator.standard_t(2, size) / size**0.5
    weights += (5 - weights.sum()) / size
    return weights, (weights + generator.normal(0, 0.3 / size**0.5, size)).tolist()


@pytest.mark.parametrize("size", [13, 25, 300])
@pytest.mark.parametrize("seed", range(4))
def test_a_few_steps_hold_every_figure_and_the_flip_is_exact(size, seed):
    weights, scores = few_strong_words(size, seed)
    estimated, exact = (score(Logistic(weights).probe(), scores, exact=exact) for exact in (False, True))
    for removal in ("masking", "deletion"):
        assert dict(getattr(estimated, removal)) == pytest.approx(dict(getattr(exact, removal)), abs=0.025)


def test_scoring_takes_few_passes_in_few_batches():
    def spent(size, seed):
        weights, scores = few_strong_words(size, seed)
        score_faithfulness((classifier := Logistic(weights)).probe(), scores, ScoringOptions())
        return sum(classifier.batches), classifier.passes, len(classifier.batches)

    (calls, _, _), (_, passes, batches) = (np.mean([spent(n, seed) for seed in range(5)], axis=0) for n in (25, 300))
    assert calls <= 65
    assert passes <= 60
    assert batches <= 20


@settings(max_examples=60)
@given(st.integers(1, 90), st.integers(1, 3), st.sampled_from([{}, {}, {"exact": True}, {"normalise": True}]))
def test_scoring_never_passes_the_calls_that_it_stated(size, methods, given_options):
    generator, options = np.random.default_rng(size), ScoringOptions(**given_options)
    probe = (classifier := Logistic(generator.normal(2 / size, 1, size))).probe()
    for _ in range(methods):
        score_faithfulness(probe.fork(), generator.normal(size=size).tolist(), options)
    assert sum(classifier.batches) <= most_calls_to_score(probe, options, methods)
    if size > 20 and not given_options:
        assert sum(classifier.batches) == pytest.approx(methods * calls_to_score(probe, options, methods), rel=0.2)


@pytest.mark.parametrize("weights", [few_strong_words(80, 0)[0], [6] + [0] * 79, [3, 3] + [0] * 28])
def test_reversing_an_order_exactly_negates_its_gap_and_its_prediction(weights):
    """The test against chance rests on this, and a classifier that ignores most words makes ties between steps."""
    for scores in np.random.default_rng(0).normal(size=(8, len(weights))):
        one, other = (
            score_faithfulness(Logistic(weights).probe(), s.tolist(), ScoringOptions()) for s in (scores, -scores)
        )
        assert (one.deletion.gap, one.prediction) == pytest.approx((-other.deletion.gap, -other.prediction), abs=1e-12)


def test_a_long_curve_of_an_old_cassette_is_rebuilt_from_its_own_steps():
    weights, scores = few_strong_words(150, 0)
    probe = Logistic(weights).probe()
    for order, removal in product((np.argsort(scores), np.argsort(scores)[::-1]), ("mask", "delete")):
        probe.logits(np.argsort(order) < np.arange(0, 151, 5)[:, None], removal)
    rebuilt = score_faithfulness(replace(probe, closed=True), scores, ScoringOptions())
    assert (rebuilt.rebuilt, rebuilt.steps, rebuilt.prediction) == (True, "grid", None)
    assert rebuilt.main.gap == pytest.approx(score(probe, scores, exact=True).main.gap, abs=0.01)


def test_an_early_flip_is_found_although_later_removals_undo_it():
    assert score(Logistic([2, 2, 2, -6] + [0] * 195 + [4]).probe(), list(range(200, 0, -1))).main.flip == 2


def test_the_floors_flip_is_estimated_between_its_steps():
    assert score(Logistic([0.04] * 100).probe(), [1.0] * 100).random_floor.deletion.flip == 73


def test_the_grid_is_labelled_cheaper_and_close_to_exact():
    weights = np.random.default_rng(0).normal(0.002, 0.003, 200)
    coarse, fine = additive(weights, base=0.3), additive(weights, base=0.3)
    estimated, exact = score(coarse, weights.tolist()), score(fine, weights.tolist(), exact=True)
    assert (estimated.steps, exact.steps) == ("grid", "exact")
    assert dict(estimated.deletion) == pytest.approx(dict(exact.deletion), abs=0.01)
    assert coarse.calls < fine.calls / 40


@given(st.lists(st.floats(-1, 1), min_size=5, max_size=5, unique_by=lambda value: round(value, 3)), st.floats(-3, 3))
def test_the_gap_ignores_where_zero_falls(scores, shift):
    probe = additive([0.1, -0.2, 0.3, 0.05, -0.1], base=0.5)
    shifted = [value + shift for value in scores]
    assert score(probe, shifted).main.gap == score(probe, scores).main.gap


def test_a_true_explanation_stands_above_the_floor_under_both_removals(planted):
    result = explain(tiny.TEXT, planted, "occlusion").faithfulness
    for removal in ("masking", "deletion"):
        assert getattr(result, removal).gap > getattr(result.random_floor, removal).gap + 0.2
    assert explain(tiny.TEXT, planted, "occlusion", score=False).faithfulness is None
