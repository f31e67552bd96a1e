import numpy as np
import pytest
from scipy import stats

from experiments.statistics import difference, mean_of, wilson_interval

TRIALS = 300


def test_seeds_that_all_deliver_everything_leave_wilsons_interval():
    perfect = np.ones((3, 100))
    assert mean_of(perfect, is_share=True) == pytest.approx((1, *wilson_interval(100, 100)))
    mean, low, high = difference(perfect, perfect, same_seeds=True, is_share=True)
    assert mean == 0 and low == -high and 0.02 < high < 0.04


def test_with_one_source_of_spread_the_intervals_are_students():
    one, other = np.random.default_rng(0).normal(size=(2, 1, 9))
    expected = stats.ttest_1samp(one[0], 0).confidence_interval()
    assert mean_of(one)[1:] == pytest.approx(expected) and mean_of(one.T)[1:] == pytest.approx(expected)
    paired = stats.ttest_rel(one[0], other[0]).confidence_interval()
    assert difference(one, other, same_seeds=False)[1:] == pytest.approx(paired)
    assert difference(one.T.repeat(2, 1), other.T.repeat(2, 1), same_seeds=True)[1:] == pytest.approx(paired)


def test_episodes_that_do_not_count_are_left_out():
    assert mean_of(np.array([[1, np.nan, 3], [np.nan] * 3, [4, 4, 4]])).mean == 3
    assert mean_of(np.full((2, 2), np.nan)) is None and mean_of(np.array([[1, np.nan]])) == (1, None, None)


@pytest.mark.parametrize(("of_seeds", "of_layouts"), [(1, 0.1), (0.01, 5), (0.3, 2)])
def test_intervals_cover_the_truth_wherever_the_spread_comes_from(of_seeds, of_layouts):
    rng, covered = np.random.default_rng(1), np.zeros(2)
    for _ in range(TRIALS):
        shared = rng.normal(0, of_layouts, 40)
        one, other = (shared + rng.normal(0, of_seeds, (3, 1)) + rng.normal(0, 0.5, (3, 40)) for _ in range(2))
        covered += [low < 0 < high for _, low, high in (mean_of(one), difference(one, other, same_seeds=True))]
    assert (covered / TRIALS > 0.92).all()
