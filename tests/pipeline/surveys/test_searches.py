"""The readers as a user meets them: through `search` and `export`."""

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import lensfinder
from tests.fits_files import (
    SHAPE,
    WCS_KINDS,
    blob,
    centroid,
    field,
    noise,
    only_tile,
    wcs_cards,
    write_image,
)  # fmt: skip
from tests.searching import untrained_model

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


def scored(run):
    return pa.concat_tables(run.scored(["id", "ra", "dec"])).sort_by("id")


def write_overlapping_tiles(folder, paths, columns, rows):
    folder.mkdir()
    for path in paths:
        pixels, header = fits.getdata(path, header=True)
        for n, (x0, x1, y0, y1) in enumerate((*x, *y) for x in columns for y in rows):
            moved = header.copy()
            moved.update(CRPIX1=header["CRPIX1"] - x0, CRPIX2=header["CRPIX2"] - y0)
            fits.writeto(folder / f"part{n}{path.name[-7:]}", pixels[y0:y1, x0:x1], moved)
    return folder


def test_exported_cutouts_agree_with_the_parent_for_every_kind_of_wcs(tmp_path, model):
    pixels = blob(SHAPE, 171.3, 62.8) + blob(SHAPE, 186.3, 69.8, flux=5) + 0.001 * noise()
    sources = []
    for n, cards in enumerate(WCS_KINDS.values()):
        cards = cards | ({"CRVAL1": cards["CRVAL1"] + n / 10} if cards["CRVAL1"] > 1 else {})
        write_image(tmp_path / f"in/t{n}_r.fits", pixels, wcs=cards)
        sources.append(WCS(fits.Header(cards)).pixel_to_world(171.3, 62.8).icrs)
    run = lensfinder.search(tmp_path / "in", tmp_path / "run", model=model)
    lensfinder.export(run, all=True, cutouts=tmp_path / "cutouts")
    cutouts = [fits.getdata(path, header=True) for path in (tmp_path / "cutouts").glob("*.fits")]
    assert len(cutouts) == len(sources)
    for stamp, header in cutouts:
        errors = [
            np.abs(WCS(header).world_to_pixel(s) - (50 + centroid(stamp))).max() for s in sources
        ]
        assert np.abs(centroid(stamp)).max() <= 0.5
        assert np.nanmin(errors) < 0.05


def test_overlapping_tiles_across_ra_zero_give_the_objects_of_the_whole_image(tmp_path, model):
    shape = (560, 600)
    cards = wcs_cards(shape, centre=(0, 47), angle=20)
    path = write_image(tmp_path / "whole_r.fits", field(shape, count=120)[0], wcs=cards)
    parts = write_overlapping_tiles(
        tmp_path / "parts", [path], [(0, 361), (233, 600)], [(0, 345), (210, 560)]
    )
    whole = scored(lensfinder.search(path, tmp_path / "whole", model=model))
    assert len(whole) > 70
    assert scored(lensfinder.search(parts, tmp_path / "split", model=model))["id"] == whole["id"]


def test_scored_and_dropped_add_up_to_the_catalog(tmp_path, model):
    pixels = noise()
    pixels[:, :40] = np.nan
    path = write_image(tmp_path / "a_r.fits", pixels)
    ra, dec = only_tile(path).grid.to_sky(x=[100, 10, 900, 120, 100, 160], y=100)
    ra[3] = np.nan
    columns = {"id": [1, 2, 3, 4, 1, 6], "ra": ra, "dec": dec, "mag": [20, 20, 20, 20, 20, 25]}
    Table(columns).write(tmp_path / "c.fits")
    run = lensfinder.search(
        path, tmp_path / "run", model=model, catalog=tmp_path / "c.fits", max_mag=22
    )
    status = run.status()
    assert (status["objects"], status["scored"]) == (6, 1)
    assert status["dropped"] == dict.fromkeys(
        [
            "no data at the position",
            "outside the tiles",
            "no position",
            "duplicate id",
            "too faint",
        ],
        1,
    )


def test_a_real_frame_in_overlapping_tiles_gives_the_same_objects(tmp_path, real_data):
    paths = sorted((real_data / "formats/sdss_frame_ri").iterdir())
    parts = write_overlapping_tiles(tmp_path / "parts", paths, *[[(0, 510), (390, 900)]] * 2)
    whole = scored(lensfinder.search(paths, tmp_path / "whole"))
    assert len(whole) > 150
    assert scored(lensfinder.search(parts, tmp_path / "split"))["id"] == whole["id"]


def test_a_real_wide_lens_is_one_row(tmp_path, real_data):
    tiles = real_data / "formats/cfhtls_lens_j1434"
    found = lensfinder.search(tiles, tmp_path / "run", top=20).candidates()
    east, north = (found["ra"] - 218.727) * np.cos(np.radians(52.48)), found["dec"] - 52.4808
    distance_arcsec = np.sort(np.hypot(east, north)) * 3600
    assert distance_arcsec[0] < 0.5
    assert distance_arcsec[1] > 7
