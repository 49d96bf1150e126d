import json

import numpy as np
import pytest

import lensfinder
from tests.scored_runs import FIRST_ID, give_grades, make_run, objects, with_lenses

LENSES = 150


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", [with_lenses(10_000, LENSES)])


def is_lens(rows):
    return np.asarray(rows["id"] < FIRST_ID + LENSES)


def thresholds(run):
    return json.loads(run.folder.read("thresholds.json"))["thresholds"]


def test_the_scores_alone_tell_how_many_are_lenses(run):
    truth = is_lens(rows := lensfinder.rank(run, fpr=0.03)).sum()
    (row,) = thresholds(run)
    assert row["lenses_from"] == "scores"
    assert row["lenses_low"] < truth < row["lenses_high"]
    assert row["lenses"] == pytest.approx(truth, rel=0.15)
    assert row["lenses"] + row["lenses_missed"] == pytest.approx(LENSES, rel=0.15)
    assert np.isnan(rows["p_lens"]).all()


def test_a_field_without_lenses_is_given_none_but_those_that_are_known(tmp_path):
    rows = lensfinder.rank(run := make_run(tmp_path / "run", [objects(3000)]))
    assert thresholds(run)[0]["lenses"] < 0.1 * len(rows)
    assert thresholds(run)[0]["threshold_without_lenses"] is None
    rows["ra", "dec"][:6].write(tmp_path / "known.csv")
    lensfinder.rank(run, known=tmp_path / "known.csv")
    assert thresholds(run)[0]["lenses_low"] == 6


def test_lenses_that_set_their_own_threshold_are_told_with_the_cut_without_them(run):
    lensfinder.rank(run, fpr=0.01)
    rows = lensfinder.rank(run, top=thresholds(run)[0]["candidates_without_lenses"])
    assert (~is_lens(rows)).sum() == pytest.approx(100, abs=20)


def test_grades_given_best_first_count_only_for_their_ranks(run):
    rows = lensfinder.rank(run, fpr=(0.03, 0.001))
    before = thresholds(run)[0]["purity"]
    give_grades(run, rows["id"][:30], "A" * 30)
    loose, strict = lensfinder.report(run, gallery=0)
    assert (loose["lenses_from"], strict["lenses_from"]) == ("scores", "grades")
    assert loose["purity"] == pytest.approx(before, abs=0.03)
    assert np.isnan(loose["measured_purity"])
    assert strict["measured_purity"] == 1
    p_lens = lensfinder.rank(run)["p_lens"]
    assert (p_lens[:30] > 0.9).all()
    assert np.isnan(p_lens[30:]).all()
    assert np.array_equal(lensfinder.export(run, all=True)["p_lens"][:40], p_lens[:40], True)


def test_favourites_do_not_speak_for_their_neighbours(run):
    rows = lensfinder.rank(run, top=400)
    favourites = rows["id"][100:][is_lens(rows)[100:]]
    give_grades(run, favourites, "A" * len(favourites))
    row = lensfinder.report(run, gallery=0)[0]
    assert row["lenses_from"] == "scores"
    assert row["purity"] < 0.45


def test_a_list_graded_in_full_has_its_graded_lenses_whatever_the_scores_say(run):
    rows = lensfinder.rank(run, top=60)
    give_grades(run, rows["id"], "ANN" * 20)
    lensfinder.rank(run)
    row = thresholds(run)[0]
    assert row["lenses_from"] == "grades"
    assert row["lenses_low"] <= 20 <= row["lenses_high"] < 50
    assert row["lenses"] == pytest.approx(20, abs=3)


def test_a_purity_cuts_the_list_and_one_out_of_reach_is_refused(run, tmp_path):
    assert is_lens(lensfinder.rank(run, purity=0.5)).mean() == pytest.approx(0.5, abs=0.07)
    assert len(lensfinder.rank(run, purity=0.5, top=20)) == 20
    assert len(lensfinder.rank(run, fpr=0.1)) == 1000
    blank = make_run(tmp_path / "blank", [objects(400, score=np.linspace(-9, -5, 400))])
    with pytest.raises(lensfinder.InputError, match=r"No list of candidates reaches .* 0\.5"):
        lensfinder.rank(blank, purity=0.5)
