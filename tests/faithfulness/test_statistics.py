from itertools import permutations

import numpy as np
import pytest
from benchmark.naopc import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.limits import find_limits, limits
from llm_explainer.faithfulness.metrics import score
from llm_explainer.faithfulness.statistics import agreement, disagreement, interval_of


def tangled(size, seed):
    """A classifier with an unrelated answer for every subset."""
    table = Table(np.random.default_rng(seed).normal(size=(2**size, 2)))
    return Probe(table, table.encode(TextInput(text="x" * size)), target=1)


@given(st.lists(st.floats(-1, 1) | st.just(float("nan")), max_size=30))
def test_intervals_are_scipys_and_skip_what_is_missing(values):
    values = [*values, 0.25, -0.5]
    expected = stats.ttest_1samp(values, 0, nan_policy="omit").confidence_interval()
    assert interval_of(values) == pytest.approx((np.nanmean(values), *expected, np.isfinite(values).sum()), abs=1e-9)


def test_too_few_values_give_no_interval():
    assert (interval_of([]), interval_of([2.0])) == ((None, None, None, 0), (2, None, None, 1))


def test_a_constant_has_no_correlation():
    assert agreement(np.zeros(5), np.arange(5.0))[1:] == (*[None] * 6, pytest.approx(2))
    assert disagreement(np.array([[1.0, 2, 3], [3, 2, 1], [0, 0, 0], [np.nan] * 3]), [True] * 4) == pytest.approx(2)


def test_scores_with_no_sign_are_set_against_sizes():
    scores = np.array([[-3.0, 2, 1], [0.6, 0.3, 0.1]])
    assert disagreement(scores, [True, False]) == pytest.approx(0)
    assert disagreement(scores, [True, True]) == pytest.approx(1 - stats.spearmanr(*scores).statistic)


@given(st.integers(1, 5), st.integers(0, 99))
def test_exact_limits_are_the_extremes_over_all_orders(size, seed):
    probe = tangled(size, seed)
    means = [score(probe, order).main.comprehensiveness for order in permutations(range(size))]
    found = find_limits(probe, None)
    assert (found.lower, found.upper, found.beam) == (pytest.approx(min(means)), pytest.approx(max(means)), None)


def test_a_beam_stays_within_the_exact_limits_and_runs_only_on_request():
    probe = tangled(11, 0)
    assert find_limits(probe, None) is None
    beam, calls, exact = find_limits(probe, 5), probe.calls, limits(probe, None)
    assert exact.lower <= beam.lower < 0 < beam.upper <= exact.upper
    assert beam.upper - beam.lower > 0.9 * (exact.upper - exact.lower)
    assert calls <= 5 * 11 * 11


def test_inverting_the_signs_negates_and_swaps_the_aopcs():
    probe, scores = tangled(6, 1), [3, -1, 2, -4, 0.5, 0]
    given, inverted = (score(probe, values).main for values in (scores, [-s for s in scores]))
    assert (inverted.aopc, inverted.aopc_positive) == pytest.approx((-given.aopc, -given.aopc_negative))


def test_a_curve_ends_where_all_its_units_are_removed():
    probe = tangled(4, 2)
    original, without_positive, without_negative = probe.probability(probe.logits(probe.masks([(), (0, 2, 3), (1,)])))
    curves = score(probe, [2, -1, 1, 3]).curves
    fall, rise = original - without_positive, without_negative - original
    assert [curves.positive[-1], curves.negative[-1], curves.all[-1]] == pytest.approx(
        [fall, rise, (3 * fall + rise) / 4], abs=1e-5
    )
