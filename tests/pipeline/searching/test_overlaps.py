"""Each object is listed once, from the tile that shows it best."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from scipy.ndimage import gaussian_filter

import lensfinder
from tests.fits_files import blob, noise, wcs_cards, write_image
from tests.searching import untrained_model

SHAPE = (300, 400)
CARDS = wcs_cards(SHAPE)
PLACES = [(x, y) for x in range(130, 280, 35) for y in (70, 150, 230)]
LIGHT = sum(blob(SHAPE, x, y, flux=1500) for x, y in PLACES)
WEST, EAST = (0, 300, 0, 300), (100, 400, 0, 300)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


def write_part(path, pixels, box):
    x0, x1, y0, y1 = box
    moved = CARDS | {"CRPIX1": CARDS["CRPIX1"] - x0, "CRPIX2": CARDS["CRPIX2"] - y0}
    write_image(path, pixels[y0:y1, x0:x1].astype(np.float32), wcs=moved)


def search(folder, model, **options):
    run = lensfinder.search(folder / "in", folder / "run", model=model, **options)
    return pa.concat_tables(run.scored())


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    "shallow",
    [
        LIGHT + 2.5 * noise(SHAPE, 1),
        (LIGHT + 2.5 * noise(SHAPE, 1)) * 1e-9,
        gaussian_filter(LIGHT + 3.5 * noise(SHAPE, 1), 1),
    ],
    ids=["same units", "other units", "smoothed"],
)
def test_the_deeper_tile_wins(tmp_path, model, shallow, listed):
    write_part(tmp_path / "in/a_r.fits", shallow, WEST)
    write_part(tmp_path / "in/b_r.fits", LIGHT + noise(SHAPE), EAST)
    rows = [f"{150 - (x - 199.5) / 18000},{2 + (y - 149.5) / 18000}" for x, y in PLACES]
    (tmp_path / "c.csv").write_text("\n".join(["ra,dec", *rows]))
    found = search(tmp_path, model, catalog=tmp_path / "c.csv" if listed else None)
    assert found["tile"].to_pylist() == ["b"] * len(PLACES)


def test_the_tile_with_more_bands_wins_and_each_row_names_its_bands(tmp_path, model):
    sky, blue = LIGHT + blob(SHAPE, 40, 150) + blob(SHAPE, 370, 150), LIGHT + noise(SHAPE, 2)
    blue[:, 315:] = np.nan
    write_part(tmp_path / "in/a_r.fits", sky + noise(SHAPE), WEST)
    write_part(tmp_path / "in/b_r.fits", sky + noise(SHAPE, 1), EAST)
    write_part(tmp_path / "in/b_g.fits", blue, EAST)
    search(tmp_path, model)
    rows = lensfinder.export(tmp_path / "run", all=True)
    expected = [("a", "r"), *[("b", "g,r")] * len(PLACES), ("b", "r")]
    assert sorted(zip(rows["tile"], rows["bands"], strict=True)) == expected
    assert "bands" in (tmp_path / "run/candidates.csv").read_text().partition("\n")[0]


def test_of_many_tiles_of_nearly_one_depth_exactly_one_keeps_each_object(tmp_path, model):
    for n in range(5):
        pixels = LIGHT + (1 + n / 10) * noise(SHAPE, n)
        write_part(tmp_path / f"in/t{n}_r.fits", pixels, (120 - 25 * n, 285 + 25 * n, 0, 300))
    assert len(search(tmp_path, model)) == len(PLACES)


@pytest.mark.parametrize(
    ("overlap_px", "padding"), [(0, None), (-1, None), (2, None), (0, np.nan), (-1, -999)]
)
def test_a_galaxy_on_the_seam_of_tiles_that_touch_is_listed_once(
    tmp_path, model, overlap_px, padding
):
    places = [(199.5, 30), (199, 70), (201, 110), (199.5, 149.5), (195, 200), (60, 150), (330, 148)]
    sky = noise(SHAPE) + sum(blob(SHAPE, *at, flux=8000, sigma=3) for at in places)
    halves = [[(0, side // 2 + overlap_px), (side // 2, side)] for side in SHAPE[::-1]]
    for n, ((x0, x1), (y0, y1)) in enumerate(itertools.product(*halves)):
        box, pixels = (x0, x1, y0, y1), sky
        if padding is not None:
            box, pixels = (max(x0 - 20, 0), x1 + 20, max(y0 - 20, 0), y1 + 20), sky * 0 + padding
            pixels[y0:y1, x0:x1] = sky[y0:y1, x0:x1]
        write_part(tmp_path / f"in/t{n}_r.fits", pixels, box)
    found = search(tmp_path, model)
    x = 199.5 - (found["ra"].to_numpy() - 150) * 18000 * np.cos(np.radians(2))
    y = 149.5 + (found["dec"].to_numpy() - 2) * 18000
    assert len(found) == len(places)
    assert all(np.hypot(x - a, y - b).min() < 3 for a, b in places)
