import json

import numpy as np
import pytest
from astropy.table import Table

from lensfinder.errors import DamagedRunError, InputError
from lensfinder.flags import Flag
from lensfinder.operations.export import export
from lensfinder.operations.rank import rank
from lensfinder.selection import score_spool
from lensfinder.storage.grades import Grade, record_grades
from lensfinder.storage.rankings import stored_ranking
from tests.scored_runs import FIRST_ID, make_run, objects


def ringed(count=1000, **columns):
    """Row 0 is a lens, 1 and 2 are its arcs, and 3 is a second lens 5 arcsec from it."""
    tile = objects(count, **columns)
    tile["ra"][1:4] = tile["ra"][0] + np.array([-2.2, 1.9, -5]) / 3600
    tile["x"][1:4] = tile["x"][0] + np.array([-2.2, 1.9, -5]) / 0.2
    tile["flux"][:4], tile["score"][:4] = [100, 10, 8, 95], [12, 11, 10, 9]
    return tile


def test_default_rates_go_as_far_as_the_survey_supports(tmp_path, monkeypatch):
    monkeypatch.setattr(score_spool, "CHUNK_BYTES", 4096)
    tiles = [objects(2000, tile=tile) for tile in range(3)]
    run = make_run(tmp_path / "run", tiles)
    candidates = rank(run)
    best = np.sort(np.concatenate([tile["score"] for tile in tiles]))[::-1]
    assert list(candidates["score"]) == list(best[:60])
    assert list(candidates["rank"]) == list(range(1, 61))
    assert list(candidates["fpr"]) == [max(place, 3) / 6000 for place in range(1, 61)]
    written = Table.read(tmp_path / "run/candidates.csv")
    assert list(written["id"]) == list(candidates["id"]) == list(run.candidates()["id"])
    assert set(written["null"]) == {"survey"}
    rows = json.loads(run.folder.read("thresholds.json"))["thresholds"]
    assert [(row["rate"], row["candidates"]) for row in rows] == [(1e-2, 60), (1e-3, 6)]
    assert rows[0]["expected_false_per_deg2"] == pytest.approx(60 / (3 * 0.25**2))


def test_an_unsupported_rate_says_what_it_needs_and_changes_nothing(tmp_path):
    run = make_run(tmp_path / "run", [objects(1000)])
    rank(run)
    before = run.folder.read("candidates.csv")
    with pytest.raises(InputError, match=r"at least 30000 objects.*has 1000"):
        rank(run, fpr=[1e-2, 1e-4])
    assert run.folder.read("candidates.csv") == before


@pytest.mark.parametrize(
    "options", [{"fpr": 0}, {"fpr": 1}, {"fpr": "often"}, {"fpr": np.nan}, {"top": 0}]
)
def test_senseless_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        rank("no run is opened", **options)


def test_a_small_field_falls_to_the_simulated_null_and_says_so(tmp_path):
    tile = objects(30, score=np.full(30, -5.0))
    tile["score"][7] = 9
    run = make_run(tmp_path / "run", [tile])
    assert list(rank(run)["id", "null"][0]) == [FIRST_ID + 7, "simulated"]
    assert "this field has 30" in stored_ranking(run).notes[0]
    for options in ({"fpr": 1e-2}, {"null": "survey"}):
        with pytest.raises(InputError, match="300 objects"):
            rank(run, **options)


def test_a_small_field_where_nothing_passes_still_lists_its_best(tmp_path):
    run = make_run(tmp_path / "run", [objects(30, score=np.linspace(-9, -5, 30))])
    candidates = rank(run)
    assert len(candidates) == 10
    assert candidates["fpr"].min() > 0.4
    assert len(rank(run, null="simulated")) == 0


def test_a_run_with_nothing_scored_has_an_empty_catalog(tmp_path):
    run = make_run(tmp_path / "run", [objects(2, dropped=["masked"] * 2)])
    assert len(rank(run)) == len(rank(run, top=3)) == len(export(run, all=True)) == 0


def test_ties_fall_the_same_way_whatever_the_order_of_units(tmp_path):
    tiles = [objects(400, tile=tile, score=np.zeros(400)) for tile in range(3)]
    forward = rank(make_run(tmp_path / "a", tiles), top=25)
    backward = rank(make_run(tmp_path / "b", tiles[::-1]), top=25)
    assert list(forward["id"]) == list(backward["id"]) == list(FIRST_ID + np.arange(25))


def test_a_budget_with_a_rate_lists_what_meets_both(tmp_path):
    run = make_run(tmp_path / "run", [objects(1000)])
    assert [len(rank(run, fpr=0.01, top=top)) for top in (4, 50)] == [4, 10]
    assert len(rank(run, top=5000)) == 1000


@pytest.mark.parametrize("on_sky", [True, False])
def test_split_arcs_merge_and_a_real_neighbour_does_not(tmp_path, on_sky):
    nowhere = {} if on_sky else {"ra": np.full(1000, np.nan), "dec": np.full(1000, np.nan)}
    run = make_run(tmp_path / "run", [ringed(**nowhere)])
    candidates = rank(run)
    assert (len(candidates), stored_ranking(run).null.size) == (9, 998)
    assert list(candidates["id"][:2] - FIRST_ID) == [0, 3]
    assert list(candidates["flags"][:2]) == [Flag.MERGED, 0]
    assert list(export(run, all=True)["merged_into"][:4]) == ["", *[str(FIRST_ID)] * 2, ""]
    assert len(rank(run, top=10)) == 10


def test_a_budget_is_filled_even_if_most_of_the_best_rows_are_one_system(tmp_path):
    tile = objects(400)
    tile["ra"][:20], tile["score"][:20] = tile["ra"][0], 9
    assert len(rank(make_run(tmp_path / "run", [tile]), top=3)) == 3


def test_rows_of_a_users_catalog_are_never_merged(tmp_path):
    candidates = rank(make_run(tmp_path / "run", [ringed()], listed=True))
    assert list(candidates["id"][:4] - FIRST_ID) == [0, 1, 2, 3]


def test_graded_lenses_and_training_objects_leave_the_null_but_stay_candidates(tmp_path):
    tile = objects(1004)
    tile["score"][:6], tile["flags"][:2] = 9, Flag.TRAINED_ON
    run = make_run(tmp_path / "run", [tile])
    grades = [Grade(id=str(FIRST_ID + 2 + i), grader="x", grade=g) for i, g in enumerate("ABCN")]
    record_grades(run.folder, grades)
    assert len(rank(run)) == 14
    (cut,) = stored_ranking(run).thresholds
    assert (cut.null_size, cut.expected_false) == (1000, pytest.approx(1002 * 0.01))


def test_another_run_is_a_null_only_if_the_same_model_scored_it(tmp_path):
    run, blank = make_run(tmp_path / "run", [objects(100)]), objects(5000, seed=1)
    candidates = rank(run, null=make_run(tmp_path / "blank", [blank]), fpr=0.1)
    assert set(candidates["null"]) == {"run:blank"}
    assert candidates["fpr"][-1] == np.mean(blank["score"] >= candidates["score"][-1])
    with pytest.raises(InputError, match="another model"):
        rank(run, null=make_run(tmp_path / "other", [blank], model="other"))


def test_a_ranking_of_older_scores_is_not_passed_off_as_current(tmp_path):
    rank(make_run(tmp_path / "run", [objects(400)]))
    run = make_run(tmp_path / "run", [objects(400, seed=1)])
    with pytest.raises(InputError, match="new scores"):
        run.candidates()


def test_scores_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(DamagedRunError, match="not numbers"):
        rank(make_run(tmp_path / "run", [objects(400, score=np.full(400, np.nan))]))
