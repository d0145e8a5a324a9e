import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer import explain, load_classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.curves import grid
from llm_explainer.faithfulness.metrics import score
from llm_explainer.faithfulness.scorer import ScoringOptions, score_faithfulness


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


@given(st.integers(65, 10_000))
def test_the_grid_has_twenty_steps_and_is_densest_at_the_start(size):
    steps = grid(size)
    assert (len(set(steps)), steps[-1]) == (20, size)
    assert steps[0] == 1
    assert np.diff(steps)[:10].sum() < np.diff(steps)[10:].sum()


def test_the_grid_is_labelled_cheaper_and_close_to_exact():
    weights = np.random.default_rng(0).normal(0.002, 0.003, 200)
    coarse, fine = additive(weights, base=0.3), additive(weights, base=0.3)
    estimated, exact = score(coarse, weights.tolist()), score(fine, weights.tolist(), exact=True)
    assert (estimated.steps, exact.steps) == ("grid", "exact")
    assert dict(estimated.deletion) == pytest.approx(dict(exact.deletion), abs=0.005)
    assert coarse.calls < fine.calls / 5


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
