"""Grades stay with their galaxies, whatever a later search calls them."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import lensfinder
from tests.scored_runs import FIRST_ID, make_run, objects
from tests.searching import untrained_model, write_tiles


@pytest.fixture
def galaxies(tmp_path):
    return write_tiles(tmp_path / "tiles", columns=[(0, 300)], width=300, height=300)


@pytest.fixture
def search(tmp_path, galaxies, monkeypatch):
    monkeypatch.setattr("lensfinder.searching.driver.Search.report", lambda self: None)
    model = untrained_model(tmp_path / "model")

    def again(listed=None, **options):
        if listed is not None:
            listed.write(tmp_path / "listed.csv", overwrite=True)
            options["catalog"] = tmp_path / "listed.csv"
        where = tmp_path / "tiles", tmp_path / "run"
        return lensfinder.search(*where, model=model, top=99, **options)

    return again


@pytest.fixture
def give(tmp_path):
    def grades(run, ids, letters, grader="ann"):
        Table({"id": ids, "grade": list(letters)}).write(tmp_path / "sheet.csv", overwrite=True)
        return lensfinder.grade(run, import_=tmp_path / "sheet.csv", grader=grader)

    return grades


def by_pixel(run):
    rows = lensfinder.export(run, all=True)
    return {(row["x"] // 45, row["y"] // 45): row["grades"] for row in rows if row["grade"]}


def grade_all(run, give):
    ids = run.candidates()["id"]
    give(run, ids, ("ABCN" * len(ids))[: len(ids)])
    assert len(by_pixel(run)) == len(ids) > 30
    return by_pixel(run)


def test_grades_survive_new_numbers_and_a_change_between_catalog_and_detection(
    search, galaxies, give
):
    graded = grade_all(search(), give)
    assert by_pixel(search(galaxies)) == graded
    give(run := search(galaxies), galaxies["id"][:1], "A", grader="bo")
    graded = by_pixel(run)
    galaxies["id"] = galaxies["id"][::-1].copy()
    assert by_pixel(search(galaxies)) == by_pixel(search()) == graded


def test_grades_survive_a_shift_of_the_astrometry(search, give, tmp_path):
    graded = grade_all(search(), give)
    fits.setval(tmp_path / "tiles/tile0_r.fits", "CRVAL2", value=-30 + 0.2 / 3600)
    assert by_pixel(search()) == graded


def test_without_a_wcs_a_grade_stays_on_its_pixel_of_its_tile(search, give, tmp_path):
    path = tmp_path / "tiles/tile0_r.fits"
    pixels, header = fits.getdata(path, header=True)
    fits.writeto(path, pixels, overwrite=True)
    graded = grade_all(search(pixel_scale=0.2), give)
    # A wider image numbers its pixels anew, and the same pixel of another tile is another place.
    fits.writeto(path, np.pad(pixels, [(0, 0), (0, 5)], mode="reflect"), overwrite=True)
    fits.writeto(tmp_path / "tiles/other_r.fits", pixels)
    rows = (run := search(pixel_scale=0.2)).candidates()
    assert set(rows["tile"][rows["grade"] != ""]) == {"tile0"}
    assert by_pixel(run) == graded
    (tmp_path / "tiles/other_r.fits").unlink()
    fits.writeto(path, pixels, header, overwrite=True)
    assert by_pixel(search()) == graded


def test_grades_of_no_object_are_counted_and_come_back_with_it(search, galaxies, give):
    graded = grade_all(search(galaxies), give)
    run = search(galaxies[3:])
    assert lensfinder.status(run).meta["grades"] == {"total": len(graded), "unmatched": 3}
    assert "match no scored object: 3" in run.folder.read("thresholds.json").decode()
    assert by_pixel(search(galaxies)) == graded


def pair(apart_arcsec, **columns):
    tile = objects(400, **columns)
    tile["ra"][1], tile["score"][:2] = tile["ra"][0] + apart_arcsec / 3600, (9, 8)
    return tile


def test_a_grade_never_passes_to_a_neighbour_that_has_its_own_place(tmp_path, give):
    run = make_run(tmp_path / "run", [pair(1.5)], listed=True)
    give(run, [FIRST_ID, FIRST_ID + 1], "AN")
    swapped = FIRST_ID + np.r_[1, 0, 2:400]
    run = make_run(tmp_path / "run", [pair(1.5, id=swapped)], listed=True)
    assert list(lensfinder.rank(run)["grade"][:2]) == ["A", "N"]

    run = make_run(tmp_path / "run", [pair(1.5, dropped=["masked"] + [None] * 399)], listed=True)
    assert lensfinder.rank(run)["grade"][0] == "N"
    assert lensfinder.status(run).meta["grades"]["unmatched"] == 1
    # With one row left for both, the grade that was given for that very place counts.
    assert lensfinder.rank(make_run(tmp_path / "run", [pair(50)]))["grade"][0] == "A"


def test_rows_at_one_position_keep_their_own_grades(tmp_path, give):
    run = make_run(tmp_path / "run", [pair(0)], listed=True)
    give(run, [FIRST_ID, FIRST_ID + 1], "AN")
    assert list(lensfinder.rank(run)["grade"][:2]) == ["A", "N"]


def test_a_system_keeps_its_grade_when_its_arc_comes_to_score_higher(tmp_path, give):
    tile = pair(3.5)
    tile["flux"][1] = 10
    give(make_run(tmp_path / "run", [tile]), [FIRST_ID], "A")
    tile["score"][:2] = 8, 9
    run = make_run(tmp_path / "run", [tile], stamps=True)
    assert list(lensfinder.rank(run)["id", "grade"][0]) == [FIRST_ID + 1, "A"]
    assert lensfinder.report(run, gallery=0)["graded"][0] == 1
