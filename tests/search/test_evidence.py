import numpy as np
import pytest
from numpy.random import default_rng
from scipy import stats

from evoray.search.evidence import difference, interval, of_strata


@pytest.mark.parametrize("right", [0, 7, 40])
def test_right_or_wrong_has_wilsons_interval(right):
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert interval(np.arange(40) < right) == pytest.approx(tuple(expected), abs=1e-6)


def test_other_scores_have_the_paired_t_interval():
    first, second = default_rng(0).random((2, 12))
    found = difference(first, second)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_four_wins_in_eighty_rows_are_noise_and_eight_are_not():
    assert (
        difference(np.arange(80) < 44, np.arange(80) < 40).low
        < 0
        < difference(np.arange(80) < 48, np.arange(80) < 40).low
    )


def test_equal_prompts_are_called_different_one_time_in_twenty_at_most():
    found = [difference(*pair) for pair in default_rng(0).random((2000, 2, 60)) < 0.7]
    assert 0.02 < np.mean([not each.low <= 0 <= each.high for each in found]) < 0.06


def test_strata_weigh_the_same_and_give_the_standard_error_of_their_means_mean():
    small, large = np.tile([0.0, 1.0], 50), np.tile([1.0, 1.0, 1.0, 0.0], 100)
    column = of_strata([small, large])
    assert column.mean() == pytest.approx(0.625)
    assert column.var() / 500 == pytest.approx((small.var() / 100 + large.var() / 400) / 4)
