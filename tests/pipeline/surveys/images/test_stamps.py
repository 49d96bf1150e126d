import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from lensfinder.errors import InputError
from lensfinder.flags import Flag
from tests.fits_files import (
    SHAPE,
    WCS_KINDS,
    blob,
    centroid,
    field,
    noise,
    only_tile,
    read_all,
    wcs_cards,
    write_image,
)  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")


def stamp_wcs(row):
    keys = "CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2", "CD1_1", "CD1_2", "CD2_1", "CD2_2"
    return WCS(fits.Header(wcs_cards() | dict(zip(keys, row, strict=True))))


@pytest.mark.parametrize("kind", WCS_KINDS)
def test_an_off_centre_source_is_in_the_middle_and_its_companion_where_the_wcs_says(tmp_path, kind):
    parent = WCS(fits.Header(WCS_KINDS[kind]))
    pixels = blob(SHAPE, 171.3, 62.8) + blob(SHAPE, 186.3, 69.8, flux=100) + 0.001 * noise()
    path = write_image(tmp_path / "a.fits", pixels, wcs=WCS_KINDS[kind])
    source, companion = parent.pixel_to_world([171.3, 186.3], [62.8, 69.8]).icrs
    Table({"ra": [source.ra.deg], "dec": [source.dec.deg]}).write(tmp_path / "c.csv")
    for found in read_all(path), read_all(path, catalog=tmp_path / "c.csv"):
        (index,) = found.near(171.3, 62.8, 0.05)
        stamp, wcs = found.pixels[index, 0], stamp_wcs(found.wcs[index])
        assert np.abs(centroid(stamp)).max() <= 0.5
        np.testing.assert_allclose(wcs.world_to_pixel(source), 50 + centroid(stamp), atol=0.05)
        x, y = np.round(wcs.world_to_pixel(companion)).astype(int)
        moved = np.roll(stamp, (50 - y, 50 - x), axis=(0, 1))
        np.testing.assert_allclose(
            wcs.world_to_pixel(companion), np.add([x, y], centroid(moved, 6)), atol=0.1
        )
        place = SkyCoord(found["ra"][index], found["dec"][index], unit="deg")
        assert place.separation(source).arcsec < 0.01


def test_pv_terms_mean_the_same_under_a_tan_or_a_tpv_label(tmp_path):
    grids = [
        only_tile(write_image(tmp_path / f"{n}.fits", wcs=WCS_KINDS[kind])).grid
        for n, kind in enumerate(["tpv", "pv under tan", "swapped axes"])
    ]
    np.testing.assert_allclose(grids[0].corners, grids[1].corners, atol=1e-9)
    assert grids[2].centre == pytest.approx((150, 2))


@pytest.mark.parametrize("kind", ["sip", "tpv"])
def test_a_far_away_position_is_nowhere_on_a_distorted_grid(tmp_path, kind):
    grid = only_tile(write_image(tmp_path / "a.fits", wcs=WCS_KINDS[kind])).grid
    x, _ = grid.to_pixel(ra=[155, 330, grid.centre[0]], dec=[2, -2, grid.centre[1]])
    np.testing.assert_allclose(x, [np.nan, np.nan, 119.5], atol=1e-3)


@pytest.mark.parametrize(
    "other",
    [
        wcs_cards() | {"CRPIX1": 121.6, "CRPIX2": 99.9},
        wcs_cards(scale=0.1), wcs_cards(scale=0.4), wcs_cards(mirrored=True), wcs_cards(angle=33),
    ],
)  # fmt: skip
def test_bands_on_other_grids_are_aligned_with_their_flux_kept(tmp_path, other):
    for band, cards in ("r", wcs_cards()), ("g", other):
        wcs = WCS(fits.Header(cards))
        x, y = wcs.world_to_pixel_values(150.0007, 2.0004)
        sigma = 0.5 / 3600 / wcs.proj_plane_pixel_area().value ** 0.5
        write_image(
            tmp_path / f"a_{band}.fits", blob(SHAPE, x, y, sigma=sigma) + 1e-3 * noise(), wcs=cards
        )
    ((g, r),) = read_all(tmp_path).pixels
    np.testing.assert_allclose(centroid(g), centroid(r), atol=0.05)
    assert np.nansum(g) == pytest.approx(np.nansum(r), rel=0.005)


@pytest.mark.parametrize("scale", [0.03, 0.168, 0.2, 0.27])
def test_a_stamp_spans_the_same_sky_at_any_pixel_scale(tmp_path, scale):
    shape = (round(24 / scale),) * 2
    pixels = blob(shape, 12 / scale, 12 / scale, flux=1e4, sigma=0.6 / scale) + 0.01 * noise(shape)
    found = read_all(write_image(tmp_path / "a.fits", pixels, wcs=wcs_cards(shape, scale=scale)))
    assert found.pixels.max() == pytest.approx(1e4 / (2 * np.pi * 3**2), rel=0.02)
    assert found.wcs[0, 7] * 3600 == pytest.approx(0.2, rel=1e-3)


def test_stamps_are_the_surveys_own_pixels_padded_and_flagged_at_the_edge(tmp_path):
    pixels = 1e-12 * (
        noise() + 50 + blob(SHAPE, 12, 190) + blob(SHAPE, 120, 100) + blob(SHAPE, 180, 60)
    )
    pixels[20, 200] = np.nan
    found = read_all(write_image(tmp_path / "a.fits", pixels))
    corner, middle, holed = (found.near(x, y, 1)[0] for x, y in [(12, 190), (120, 100), (180, 60)])
    assert found.flags[[corner, middle, holed]].tolist() == [Flag.EDGE, 0, Flag.MASKED]
    np.testing.assert_array_equal(found.pixels[middle, 0], pixels[50:151, 70:171])
    np.testing.assert_array_equal(found.pixels[corner, 0, :60, 38:], pixels[140:, :63])
    assert np.isfinite(found.pixels[corner]).sum() == 60 * 63
    assert found["edge_px"][corner] == pytest.approx(9.5, abs=0.2)


def test_a_gap_in_one_band_leaves_the_others_whole(tmp_path):
    pixels = (noise() + blob(SHAPE, 120, 100)).astype(np.float64)
    write_image(tmp_path / "a_r.fits", pixels)
    write_image(tmp_path / "a_g.fits", np.where(np.arange(240) < 90, np.nan, pixels))
    assert np.isnan(read_all(tmp_path).pixels).sum(axis=(0, 2, 3)).tolist() == [20 * 101, 0]


@pytest.mark.parametrize(("scale", "angle"), [(0.2, 0), (0.263, 0), (0.09, 20)])
def test_objects_and_stamps_do_not_depend_on_the_block_size(tmp_path, scale, angle):
    shape = (520, 610)
    pixels = field(shape, count=70)[0]
    pixels[200:260, 100:400] = 0
    write_image(tmp_path / "a_r.fits", pixels, wcs=wcs_cards(shape, scale=scale))
    shifted = wcs_cards(shape, scale=scale, angle=angle, centre=(150.00005, 2))
    write_image(tmp_path / "a_g.fits", pixels, wcs=shifted)
    whole, split = read_all(tmp_path), read_all(tmp_path, block_px=110)
    assert len(split.blocks) > 20
    assert len(whole.objects) > 20
    for name in "id", "x", "y", "flags":
        np.testing.assert_array_equal(split[name], whole[name])
    np.testing.assert_allclose(split.pixels, whole.pixels, atol=1e-4)
    assert sum(b.area_deg2 for b in split.blocks) == pytest.approx(whole.blocks[0].area_deg2)


@pytest.mark.parametrize("wcs", [wcs_cards(centre=(0, 47)), False])
def test_ids_come_from_the_position_alone(tmp_path, wcs):
    pixels = field(count=20)[0]
    found = [
        read_all(write_image(tmp_path / f"{n}/a.fits", data, wcs=wcs), pixel_scale=0.2)
        for n, data in enumerate([pixels, pixels * 1e-12, pixels * 1e6, pixels + blob(SHAPE, 6, 6)])
    ]
    assert len(set(found[0]["id"])) == len(found[0].objects) > 10
    assert found[0]["id"].tolist() == found[1]["id"].tolist() == found[2]["id"].tolist()
    assert found[3]["id"].tolist() != found[0]["id"].tolist()
    assert set(found[3]["id"][found[3]["y"] > 60]) == set(found[0]["id"][found[0]["y"] > 60])
    assert (found[0]["flags"] & Flag.NO_WCS).all() == np.isnan(found[0]["ra"]).all() == (not wcs)


def test_each_cut_drops_with_its_own_reason(tmp_path):
    shape, stars = (300, 400), [(30 + 60 * (n % 6), 30 + 60 * (n // 6)) for n in range(12)]
    galaxies = {
        (50, 220): (1e5, 3),
        (150, 220): (3e3, 3),
        (250, 220): (300, 3),
        (350, 220): (5e3, 6),
    }
    pixels = noise(shape) + sum(blob(shape, *place, flux=3e3, sigma=1.5) for place in stars)
    pixels += sum(blob(shape, *place, flux=f, sigma=s) for place, (f, s) in galaxies.items())
    path = write_image(tmp_path / "a.fits", pixels)
    with pytest.raises(InputError, match="--zero-point"):
        read_all(path, max_mag=23)
    found = read_all(path, zero_point=30, min_mag=19, max_mag=23, max_size=0.95, drop_stars=True)
    reasons = [found["dropped"][found.near(*place, 2)[0]] for place in [*galaxies, *stars]]
    assert reasons == ["too bright", None, "too faint", "too large"] + ["star"] * 12
    assert list(read_all(path, min_size=0.5)["dropped"]).count("too small") == 12
