import numpy as np
import pytest

import lensfinder
from lensfinder.selection import features
from tests.scored_runs import FIRST_ID, give_grades, make_run, objects


def is_lens(rows):
    return (np.asarray(rows["id"]) - FIRST_ID) % 5 == 0


@pytest.fixture
def run(tmp_path):
    tile = objects(2000)
    tile["score"] += 0.5 * is_lens(tile)
    return make_run(tmp_path / "run", [tile])


def graded(run, monkeypatch, signal, **options):
    """The best 100 of a list of 200. Returns the list, and a record of each measurement."""
    calls = []

    def measure(_, rows):
        calls.append(len(rows))
        noise = np.random.default_rng(0).normal(size=(len(rows), 20))
        return noise + signal * is_lens(rows)[:, None]

    monkeypatch.setattr(features, "_measure", measure)
    rows = lensfinder.rank(run, top=200, **options)
    give_grades(run, rows["id"][:100], np.where(is_lens(rows[:100]), "A", "N").tolist())
    return lensfinder.rank(run), calls


def test_lenses_come_up_from_below_and_each_place_keeps_its_rate(run, monkeypatch):
    before, calls = graded(run, monkeypatch, signal=1)
    after = lensfinder.rank(run, learn=True)
    assert is_lens(after[after["grade"] == ""][:60]).mean() > 0.9 > 0.5 > is_lens(before).mean()
    assert list(after["grade"]) == ["A"] * (found := sum(before["grade"] == "A")) + [""] * (
        200 - found
    )
    assert list(after["learned_score"]) == list(before["score"])
    assert list(after["fpr"]) == list(before["fpr"])
    assert lensfinder.report(run, gallery=0)["candidates"][0] == len({*after["id"]}) == 200
    assert list(lensfinder.rank(run)["id"]) == list(after["id"])
    assert calls == [500]
    assert list(lensfinder.rank(run, clear="learn")["id"]) == list(before["id"])


def test_known_lenses_keep_their_places(run, monkeypatch, tmp_path):
    rows = lensfinder.rank(run, top=200)
    rows["ra", "dec"][[150, 199]].write(tmp_path / "known.csv")
    graded(run, monkeypatch, signal=1, known=tmp_path / "known.csv")
    assert list(np.flatnonzero(lensfinder.rank(run, learn=True)["known"] != "")) == [150, 199]


def test_an_order_that_is_no_better_on_held_out_grades_is_not_used(run, monkeypatch):
    monkeypatch.setattr(features, "_measure", lambda _, rows: np.eye(len(rows), 100))
    before = lensfinder.rank(run, top=200, learn=True)
    assert b"--learn needs 5 graded lenses" in run.folder.read("thresholds.json")
    give_grades(run, before["id"][:100], "A" * 40 + "N" * 60)
    assert list(lensfinder.rank(run)["id"]) == list(before["id"])
    assert b"so it is not used" in run.folder.read("thresholds.json")
    with pytest.raises(lensfinder.InputError, match="--null survey"):
        lensfinder.rank(run, null="simulated")
