"""The draws that stand for chance, and the test against it."""

from itertools import product

import numpy as np
import pytest
import tiny
from hypothesis import example, given
from hypothesis import strategies as st

from llm_explainer import explain
from llm_explainer.faithfulness import metrics
from llm_explainer.faithfulness.significance import fewest_values, relation_to_zero
from llm_explainer.faithfulness.statistics import interval_of

TEXTS = [f"a good good film number {number}" for number in range(60)]


def good(texts):
    return [0.88 if "good" in text.split() else 0.12 for text in texts]


def test_the_floor_and_the_random_method_average_out_over_texts_that_start_alike():
    results = [explain(text, good, "random", target=1) for text in TEXTS]
    assert len({tuple(result.scores) for result in results}) == len(TEXTS)
    for gaps in ([r.faithfulness.main.gap for r in results], [r.faithfulness.random_floor.main.gap for r in results]):
        assert np.std(gaps) > 0.05
        assert abs(np.mean(gaps)) < 3 * np.std(gaps) / len(gaps) ** 0.5


def test_the_floor_is_not_the_random_methods_draw_and_both_follow_the_seed(monkeypatch):
    monkeypatch.setattr(metrics, "FLOOR_DRAWS", 1)
    first, again, other = (explain(tiny.TEXT, tiny.sentiment, "random", seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert first.faithfulness.main != first.faithfulness.random_floor.main != other.faithfulness.random_floor.main


def test_limes_sampling_error_differs_between_texts():
    assert len({tuple(explain(text, good, "lime", max_calls=20, score=False).scores) for text in TEXTS[:5]}) == 5


@given(st.lists(st.sampled_from([0, 0.01, 0.3, 0.5, 0.51, 1]), min_size=1, max_size=8), st.sampled_from([1, 2, 3]))
@example([0.5] * 5, 1)
@example([0.5] * 8, 1)
def test_of_all_the_signs_that_chance_could_give_at_most_one_in_twenty_pass(sizes, claims):
    signed = np.array(list(product((-1, 1), repeat=len(sizes)))) * sizes
    assert np.mean([relation_to_zero(interval_of(row), claims) == "above" for row in signed]) <= 0.05 / claims


@pytest.mark.parametrize(
    ("values", "relation"),
    [
        ([], "unclear"),
        ([0.4], "unclear"),
        ([0.4, 0.4], "unclear"),
        ([0.4] * 5, "above"),
        ([-0.4] * 5, "below"),
        ([0.0] * 40, "level"),
        ([1e-7] * 40, "level"),
        ([0.3, -0.3] * 20, "unclear"),
        ([0.0024, -0.0016] * 500, "unclear"),
    ],
)
def test_few_equal_and_tiny_values(values, relation):
    assert relation_to_zero(interval_of(values), 1) == relation


@pytest.mark.parametrize("claims", [1, 2, 6, 40])
def test_the_fewest_documents_that_are_asked_for_are_enough(claims):
    fewest = fewest_values(claims)
    assert [relation_to_zero(interval_of([1] * n), claims) for n in (fewest - 1, fewest)] == ["unclear", "above"]
