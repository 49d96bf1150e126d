import numpy as np
import pytest
from scipy.stats import binomtest

from lensfinder_core.thresholds import (
    clopper_pearson,
    count_at_least,
    expected_purity,
    highest,
    null_size_needed,
    point_at_score,
    points_at_rates,
)
from tests.experiments.interval_coverage import DISTRIBUTIONS, coverage


@pytest.mark.parametrize(("passing", "total"), [(0, 10), (3, 300), (10, 10), (100, 10**8)])
def test_the_interval_is_scipys_exact_one(passing, total):
    expected = binomtest(passing, total).proportion_ci(method="exact")
    assert clopper_pearson(passing, total) == pytest.approx(tuple(expected), rel=1e-4)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_intervals_cover_the_true_rate_as_often_as_they_claim(name):
    covered = coverage(name, size=3000, rates=[1e-2, 1e-3], trials=200)
    # An interval that covers 95% of the time falls under 181 of 200 once in 400 tries.
    assert min(covered) >= 181


def test_a_threshold_passes_just_the_share_asked_for():
    scores = np.random.default_rng(0).permutation(10_000).astype(np.float32)
    cuts = points_at_rates(np.array_split(scores, 7), len(scores), [0.07, 1e-3])
    assert [cut.null_passing for cut in cuts] == [700, 10]
    assert [(scores >= cut.threshold).sum() for cut in cuts] == [700, 10]
    assert (cuts[1].rate_low, cuts[1].rate_high) == clopper_pearson(10, 10_000)


def test_a_tie_that_would_exceed_the_rate_fails_whole():
    scores = np.repeat(np.float32([5, 4, 0]), [2, 20, 978])
    (cut,) = points_at_rates([scores], len(scores), [1e-2])
    assert cut.null_passing == 2
    assert 4 < cut.threshold <= 5


def test_streamed_counts_equal_those_of_the_whole():
    scores = np.random.default_rng(1).normal(size=5000).round(1).astype(np.float32)
    chunks, levels = np.array_split(scores, 11), np.float32([2.0, -9, 0.3, 9])
    assert list(count_at_least(chunks, levels)) == [(scores >= level).sum() for level in levels]
    assert list(highest(chunks, 600)) == sorted(scores, reverse=True)[:600]


def test_no_rate_is_stated_under_three_in_n():
    assert [null_size_needed(rate) for rate in (1e-2, 1e-5, 0.07)] == [300, 300_000, 43]
    assert point_at_score([np.zeros(1000, np.float32)], 1000, 5.0).rate == 3e-3


def test_purity_follows_from_prevalence():
    assert expected_purity(completeness=0.5, rate=0.1, prevalence=0.2) == pytest.approx(10 / 18)
