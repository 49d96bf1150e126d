"""What a search makes of files that are no tiles, and of tiles that only seem unchanged."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import Table

import lensfinder
from tests.fits_files import field, write_image
from tests.released.outputs import unpack
from tests.searching import scores_by_id, untrained_model, written_at
from tests.web_folder import served


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


def test_files_without_an_image_and_exported_cutouts_are_left_out(tmp_path, model, caplog):
    tiles = write_image(tmp_path / "in/a_r.fits").parent
    first = lensfinder.search(tiles, tmp_path / "first", model=model)
    cutouts = len(lensfinder.export(first, all=True, cutouts=tiles / "best"))
    Table({"ra": [1.0]}).write(tiles / "0.fits")
    fits.writeto(tiles / "spectrum.fits", np.ones(100))
    fits.PrimaryHDU().writeto(tiles / "empty.fits")
    run = lensfinder.search(tiles, tmp_path / "run", model=model)
    assert run.status() == first.status()
    assert f"no image to search: {cutouts + 3}, such as {tiles}/0.fits" in caplog.text
    with pytest.raises(lensfinder.InputError, match="`lensfinder score` reads those"):
        lensfinder.search(tiles / "best", tmp_path / "none", model=model)
    assert len(lensfinder.score(tiles / "best/*.fits", model=model)) == cutouts


def write_version(path, version):
    """Files of one size and time, which differ in a few pixels or in their place."""
    pixels, places = field()
    x, y = places[0].astype(int)
    pixels[y : y + 3, x : x + 3] += 20 * (version == "pixels")
    path.unlink(missing_ok=True)
    write_image(path, pixels, CRVAL1=151.0 if version == "place" else 150.0)
    os.utime(path, (1e9, 1e9))
    return path


@pytest.mark.parametrize("change", ["pixels", "place"])
@pytest.mark.parametrize("where", ["another folder", "in place", "web server"])
def test_another_file_of_the_same_name_size_and_time_is_searched_anew(
    tmp_path, model, where, change
):
    with served(tmp_path) as root:
        root = root if where == "web server" else tmp_path
        write_version(tmp_path / "one/a_r.fits", "first")
        stale = scores_by_id(
            lensfinder.search(f"{root}/one/a_r.fits", tmp_path / "run", model=model)
        )
        name = "two/a_r.fits" if where == "another folder" else "one/a_r.fits"
        path = write_version(tmp_path / name, change)
        run = lensfinder.search(f"{root}/{name}", tmp_path / "run", model=model)
        fresh = lensfinder.search(path, tmp_path / "fresh", model=model)
        assert scores_by_id(run) == scores_by_id(fresh) != stale


def test_the_same_file_in_another_place_keeps_its_scores(tmp_path, model):
    path = write_version(tmp_path / "one/a_r.fits", "first")
    lensfinder.search(path, tmp_path / "run", model=model)
    before = written_at(tmp_path / "run", "units/*/s*")
    lensfinder.search(shutil.copytree(path.parent, tmp_path / "two"), tmp_path / "run", model=model)
    assert written_at(tmp_path / "run", "units/*/s*") == before != {}


def test_stamps_are_not_cut_again_from_another_file(tmp_path, model):
    path = write_version(tmp_path / "a_r.fits", "first")
    run = lensfinder.search(path, tmp_path / "run", model=model)
    shutil.rmtree(next(tmp_path.glob("run/units/*/stamps.zarr")))
    write_version(path, "pixels")
    with pytest.raises(lensfinder.InputError, match="has changed since the search"):
        run.stamps(pa.concat_tables(run.scored()))


@pytest.mark.parametrize("replaced", [False, True])
def test_a_run_of_the_release_keeps_its_scores_if_its_tiles_are_the_same(tmp_path, replaced):
    run, tiles = unpack(tmp_path) / "run-no-wcs", tmp_path / "tiles-no-wcs"
    scores, before = scores_by_id(run), written_at(run, "units/*/s*")
    for path in tiles.iterdir() if replaced else ():
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        with fits.open(path, "update") as hdus:
            hdus[-1].data[:] = hdus[-1].data[::-1].copy()
        os.utime(path, ns=times)
    options = {"model": tmp_path / "models/polar", "keep": "candidates", "pixel_scale": 0.2}
    resumed = lensfinder.search(tiles, run, top=5, **options)
    assert (scores_by_id(resumed) != scores) == replaced
    assert (written_at(run, "units/*/s*") != before) == replaced
    assert set(resumed.candidates()["bands"]) == {"g,r"}
