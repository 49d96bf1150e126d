import numpy as np
import pytest

from lensfinder_core.purity.from_grades import posterior
from lensfinder_core.purity.from_scores import total_lenses
from lensfinder_core.purity.graders import generosities, mean_grade, steps_below_sure
from lensfinder_core.purity.sampling import stratified_sample
from tests.experiments.campaigns import coverage


def test_lenses_are_counted_although_none_is_as_striking_as_the_best_simulated_ones():
    passing, recovered = np.array([0, 6, 400]), np.array([400, 600, 900])
    assert total_lenses(passing, recovered, 1000, 1000).value == pytest.approx(10)


def test_simulated_lenses_that_these_bands_do_not_show_make_no_impostor_a_lens():
    passing, recovered = np.array([0, 6, 400]), np.array([300, 500, 900])
    assert total_lenses(passing, recovered, 1000, 500).value == 0


def test_intervals_hold_the_truth_and_are_of_use():
    summary, (p_lens, is_lens) = coverage(20)
    for figure, (held, value, low, high) in summary.items():
        assert held >= 0.85
        assert value == pytest.approx(1, abs=0.2)
        assert high / low < (8 if figure == "total" else 1.6)
    assert is_lens[p_lens > 0.7].mean() > 0.7 > 0.3 > is_lens[p_lens < 0.3].mean()


def test_lenses_that_graders_miss_are_counted_once_planted_ones_show_it():
    ranks, says_lens = np.arange(1, 301), (np.arange(300) % 2 == 0) & (np.arange(300) < 100)
    keen, blind = (
        posterior(ranks, says_lens, np.array([300]), planted=60, planted_found=found).lenses[0, 0]
        for found in (60, 33)
    )
    assert keen == pytest.approx(50, abs=3)
    assert blind == pytest.approx(90, abs=12)


def test_a_sample_holds_all_of_the_top_and_some_of_every_stratum():
    ranks = np.arange(1.0, 2**17)
    small, large = (stratified_sample(ranks, count, seed=0) for count in (90, 300))
    assert list(small[:30]) == list(range(30))
    counts = np.bincount(np.log2(ranks[large]).astype(int))
    assert len(counts) == 17
    assert (np.diff(counts[6:]) <= 0).all()
    assert {*small} < {*large}


def test_a_stern_graders_lone_grade_is_raised_and_a_non_lens_is_not():
    generosity = generosities([{"stern": 1, "a": 3, "b": 2}] * 20 + [{"new": 3, "a": 3}])
    assert generosity.keys() == {"stern", "a", "b"}
    lone = [steps_below_sure(mean_grade({"stern": grade}, generosity)) for grade in (1, 0)]
    assert lone == [1, 3]
    assert mean_grade({"stern": 1, "a": 3, "b": 2}, generosity) == pytest.approx(2, abs=0.03)
