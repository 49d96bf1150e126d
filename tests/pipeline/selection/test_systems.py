"""One reach, set by the Einstein radius, for pieces, known lenses and grades."""

import numpy as np
import pyarrow as pa
import pytest

from lensfinder import export, rank
from lensfinder.bundles.bundle import Network
from lensfinder.flags import Flag
from lensfinder.storage.crossmatch import Place
from lensfinder.storage.grades import Grade, record_grades
from lensfinder.storage.rankings import stored_ranking
from tests.scored_runs import FIRST_ID, give_grades, make_run, objects

COUNT = 2000


def lens_and_neighbour(path, *, theta_e=3.0, flags=0, scores=(12, 11)):
    """Row 1 lies 5 arcsec east of row 0, the only one that may have a ring."""
    tile = objects(COUNT)
    tile["ra"][1], tile["score"][:2] = tile["ra"][0] + 5 / 3600, scores
    run = make_run(path / "run", [tile])
    model = run.record.model
    manifest = model.manifest.model_copy(update={"regressors": (Network(architecture="rings"),)})
    run = run.save(model=model.model_copy(update={"manifest": manifest}))
    radii = {"theta_e_arcsec": np.full(COUNT, theta_e, np.float32), "row": np.arange(COUNT)}
    radii["flags"] = np.int32([flags, *[Flag.NO_RING] * (COUNT - 1)])
    unit = run.unit("t0")
    entry = unit.write_table("radii", pa.table(radii), manifest.fingerprint("regressors"))
    unit.commit(unit.required_receipt(), {"radii": entry})
    return run, {"ra": tile["ra"][0], "dec": tile["dec"][0] + 4 / 3600}


def listing(path, *places):
    rows = (f"J{index},{place['ra']},{place['dec']}" for index, place in enumerate(places))
    (path / "known.csv").write_text("\n".join(["name,ra,dec", *rows]))
    return path / "known.csv"


@pytest.mark.parametrize(
    ("ring", "reaches"), [({}, True), ({"theta_e": 1}, False), ({"flags": Flag.NO_RING}, False)]
)
def test_a_ring_that_is_seen_decides_what_belongs_to_a_lens(tmp_path, ring, reaches):
    run, north = lens_and_neighbour(tmp_path, **ring)
    assert (FIRST_ID + 1 not in rank(run)["id"]) == reaches
    assert stored_ranking(run).null.size == COUNT - reaches

    assert rank(run, known=listing(tmp_path, north))["known"][0] == "J0" * reaches
    ranking = stored_ranking(run)
    assert ranking.known[0].fate == ("candidate" if reaches else "not detected")
    assert ranking.null.size == COUNT - 2 * reaches
    assert export(run, all=True)["known"][0] == "J0" * reaches
    assert rank(run, match_arcsec=1)["known"][0] == ""

    record_grades(run.folder, [Grade(id="7", place=Place(**north), grader="x", grade="A")])
    assert rank(run, clear="all")["grade"][0] == "A" * reaches


def test_every_way_of_listing_states_the_same_rates(tmp_path):
    run, _ = lens_and_neighbour(tmp_path, scores=(12, 0))
    candidates = rank(run)
    (cut,) = stored_ranking(run).thresholds
    assert cut.candidates == cut.null_passing == len(candidates) == 19
    rates = dict(export(run, all=True).iterrows("id", "fpr"))
    for table in (candidates, export(run, fpr=0.002)):
        assert list(table["fpr"]) == [rates[key] for key in table["id"]]


def test_a_lens_that_was_graded_by_its_arc_leaves_the_null(tmp_path):
    run, _ = lens_and_neighbour(tmp_path)
    give_grades(run, [FIRST_ID + 1], "A")
    assert rank(run)["grade"][0] == "A"
    assert stored_ranking(run).null.size == COUNT - 2


def test_pieces_stay_out_of_the_null_when_another_run_borrows_it(tmp_path):
    other, _ = lens_and_neighbour(tmp_path)
    rank(other)
    rank(run := make_run(tmp_path / "small", [objects(50)]), null=other)
    assert stored_ranking(run).null.size == COUNT - 1


def test_a_known_lens_with_a_low_score_is_still_found_by_its_ring(tmp_path):
    run, north = lens_and_neighbour(tmp_path, scores=(-9, -9))
    rank(run, known=listing(tmp_path, north))
    (lens,) = stored_ranking(run).known
    assert (lens.fate, lens.id) == ("below the threshold", str(FIRST_ID))


def test_every_row_gives_its_distance_to_a_known_lens_even_outside_the_footprint(tmp_path):
    run, north = lens_and_neighbour(tmp_path)
    beyond = {"ra": north["ra"], "dec": north["dec"] - 64 / 3600}
    candidates = rank(run, known=listing(tmp_path, {"ra": 10, "dec": 80}, beyond))
    for table in (candidates, export(run, all=True)):
        assert table["known_distance_arcsec"][0] == pytest.approx(60, abs=0.01)
        assert np.isfinite(table["known_distance_arcsec"]).all()
    assert "known_distance_arcsec" not in rank(run, clear="known").colnames
