import shutil

import numpy as np
import pyarrow as pa
import pytest
import zarr
from astropy.io import fits
from astropy.table import vstack

import lensfinder
from lensfinder.searching import costs
from tests.searching import scores_by_id, untrained_model, write_tiles, written_at


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("lensfinder.searching.driver.Search.report", lambda self: None)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def galaxies(tmp_path):
    return write_tiles(tmp_path / "tiles")


@pytest.fixture
def search(tmp_path, model, galaxies):
    def run(out="run", inputs="tiles", **options):
        return lensfinder.search(tmp_path / inputs, tmp_path / out, **{"model": model} | options)

    return run


def test_overlapping_tiles_give_the_objects_and_area_of_the_whole_image(search, tmp_path, galaxies):
    write_tiles(tmp_path / "whole", columns=[(0, 900)])
    whole, tiled = search("a", "whole"), search("b")
    assert scores_by_id(tiled) == scores_by_id(whole)
    assert tiled.status()["scored"] == tiled.status()["objects"] == len(galaxies)
    assert tiled.status()["area_deg2"] == pytest.approx(900 * 500 * (0.2 / 3600) ** 2, rel=0.01)


def test_block_size_changes_nothing(search):
    assert scores_by_id(search("a", block_px=200)) == scores_by_id(search("b"))


@pytest.mark.parametrize("gain", [1e-12, 1e6])
def test_flux_unit_changes_no_rank(search, tmp_path, gain):
    write_tiles(tmp_path / "scaled", gain=gain)
    plain, scaled = scores_by_id(search("a")), scores_by_id(search("b", "scaled"))
    assert sorted(plain, key=plain.get) == sorted(scaled, key=scaled.get)


def test_every_listed_object_is_scored_or_dropped_once(search, tmp_path, galaxies):
    elsewhere = galaxies[:3].copy()
    elsewhere["id"] *= -1
    elsewhere["dec"] += 5
    vstack([galaxies, elsewhere]).write(tmp_path / "catalog.csv")
    run = search(catalog=tmp_path / "catalog.csv")
    status = run.status()
    assert (status["objects"], status["scored"]) == (len(galaxies) + 3, len(galaxies))
    assert list(status["dropped"].values()) == [3]
    assert sorted(scores_by_id(run)) == list(galaxies["id"])
    assert sum(map(len, run.objects())) == status["objects"]


def test_a_catalog_too_long_for_memory_gives_the_same_run(search, tmp_path, galaxies, monkeypatch):
    # Only the first tile has rows, and most of its blocks have none.
    galaxies[:3].write(tmp_path / "catalog.csv")
    options = {"catalog": tmp_path / "catalog.csv", "block_px": 300}
    short = search("short", **options)
    monkeypatch.setattr("lensfinder.surveys.catalogs.matching._BATCH_ROWS", 2)
    long = search("long", **options)
    assert (scores_by_id(long), long.status()) == (scores_by_id(short), short.status())
    assert short.status()["area_deg2"] == pytest.approx(900 * 500 * (0.2 / 3600) ** 2, rel=0.01)


def test_a_catalog_of_another_field_is_refused_before_a_pixel_is_read(search, tmp_path, galaxies):
    galaxies["dec"] += 5
    galaxies.write(tmp_path / "catalog.csv")
    with pytest.raises(lensfinder.InputError, match="none of the"):
        search(catalog=tmp_path / "catalog.csv")
    assert not list(tmp_path.glob("run/units/tile*"))


def test_a_new_rate_redoes_nothing_and_a_new_model_keeps_the_stamps(search, tmp_path):
    first = scores_by_id(search())
    units = written_at(tmp_path / "run", "units/**/*")
    stamps = written_at(tmp_path / "run", "units/*/stamps.zarr/**/*")
    assert len(search(fpr=0.1).candidates()) == 20
    assert written_at(tmp_path / "run", "units/**/*") == units

    other = untrained_model(tmp_path / "other", seed=1)
    assert first != scores_by_id(search(model=other)) == scores_by_id(search("new", model=other))
    assert written_at(tmp_path / "run", "units/*/stamps.zarr/**/*") == stamps


def test_a_changed_tile_is_redone_alone(search, tmp_path):
    search()
    before = written_at(tmp_path / "run", "units/*/scores.parquet")
    with fits.open(tmp_path / "tiles/tile1_r.fits", mode="update") as hdus:
        hdus[0].data *= 2
    search()
    after = written_at(tmp_path / "run", "units/*/scores.parquet")
    assert [path.parent.name[:5] for path in after if after[path] != before[path]] == ["tile1"]


def test_a_removed_tile_gives_its_overlap_back(search, tmp_path):
    search()
    (tmp_path / "tiles/tile0_r.fits").unlink()
    assert scores_by_id(search()) == scores_by_id(search("fresh"))


def test_stamps_are_the_surveys_pixels_and_plain_zarr_reads_them(search, tmp_path):
    status = search(until="stamps").status()
    assert (status["scored"], status["tiles"]["pending"]) == (0, 2)
    with pytest.raises(lensfinder.LensfinderError, match="not finished"):
        lensfinder.rank(tmp_path / "run")
    (unit,) = (tmp_path / "run").glob("units/tile0*")
    group = zarr.open(unit / "stamps.zarr", mode="r")
    objects = pa.parquet.read_table(unit / "objects.parquet").take(group["row"][:])
    padded = np.pad(fits.getdata(tmp_path / "tiles/tile0_r.fits"), 50, constant_values=np.nan)
    for index in (0, 60):
        x, y = (round(objects[axis][index].as_py()) for axis in "xy")
        stamp = np.where(group["valid"][index, 0], group["pixels"][index, 0], np.nan)
        np.testing.assert_array_equal(stamp, padded[y : y + 101, x : x + 101])
    assert np.median(group["noise"][:]) == pytest.approx(1, rel=0.25)
    assert scores_by_id(search()) == scores_by_id(search("direct"))


def test_stamps_that_were_not_kept_are_cut_again_unless_the_tile_changed(search, tmp_path):
    everything, lean = search("all"), search("lean", keep="candidates")
    sizes = [sum(run.folder.sizes().values()) for run in (everything, lean)]
    assert sizes[1] < sizes[0] / 4
    objects = pa.concat_tables(lean.scored(["unit", "row"])).take([150, 3, 77, 3])
    np.testing.assert_array_equal(lean.stamps(objects).pixels, everything.stamps(objects).pixels)
    write_tiles(tmp_path / "tiles", seed=1)
    with pytest.raises(lensfinder.InputError, match="has changed since the search"):
        lean.stamps(objects)


def test_a_moved_run_and_survey_resume(search, tmp_path):
    search()
    shutil.move(tmp_path / "run", tmp_path / "moved [run]")
    shutil.move(tmp_path / "tiles", tmp_path / "moved tiles")
    before = written_at(tmp_path / "moved [run]", "units/**/*")
    search("moved [run]", "moved tiles")
    assert written_at(tmp_path / "moved [run]", "units/**/*") == before


def test_a_users_own_files_are_not_overwritten(search, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/candidates.csv").write_text("mine")
    with pytest.raises(lensfinder.InputError, match=r"candidates\.csv exists"):
        search()
    assert [path.read_text() for path in (tmp_path / "run").iterdir()] == ["mine"]


def test_a_search_that_cannot_fit_is_refused_before_it_cuts(search, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1_000_000)
    monkeypatch.setattr(costs.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(lensfinder.InputError, match="--keep candidates"):
        search()
    assert not (tmp_path / "run/units").exists()
    assert search(keep="candidates").status()["scored"] > 0


def test_tiles_that_share_a_task_get_the_scores_radii_and_kinds_that_they_get_alone(
    tmp_path, monkeypatch
):
    write_tiles(tmp_path / "tiles", columns=((0, 140), (140, 280), (280, 420)), height=140)
    together = lensfinder.search(tmp_path / "tiles", tmp_path / "together", top=20)
    monkeypatch.setattr("lensfinder.searching.planning.TASK_UNITS", 1)
    monkeypatch.setattr("lensfinder.selection.radii.FEWEST_IN_TASK", 1)
    monkeypatch.setattr("lensfinder.selection.radii.MEASURED_AT_ONCE", 4)
    # So the committee is asked for the kinds again, as it is in a run that stored none.
    monkeypatch.setattr("lensfinder.selection.radii.KIND_COLUMNS", {})
    alone = lensfinder.search(tmp_path / "tiles", tmp_path / "alone", top=20).candidates()
    found = together.candidates()
    assert len(set(found["tile"])) == 3
    for name in ("id", "score", "kind"):
        assert list(found[name]) == list(alone[name])
    np.testing.assert_allclose(found["theta_e_arcsec"], alone["theta_e_arcsec"], atol=1e-3)
