"""Bands are joined by where they lie, when their names differ in more than the band."""

import pytest

import lensfinder
from tests.fits_files import SHAPE, noise, only_tile, tiles_of, wcs_cards, write_image
from tests.web_folder import served


@pytest.mark.parametrize(
    "names",
    [
        [f"{n}-cutout-HSC-{band}-9813-pdr2_dud" for n, band in enumerate("GRI", 2)],
        ["field_g_20200101", "field_r_20200302", "night3/field_i_20210101"],
        ["frame001", "frame002", "frame003"],
        ["field_g", "field_r", "other_i"],
    ],
)
def test_images_of_one_footprint_in_different_bands_are_one_tile(tmp_path, names):
    for shift, (name, band) in enumerate(zip(names, "gri", strict=True)):
        cards = wcs_cards() | {"CRPIX1": 120 + shift}
        write_image(tmp_path / f"{name}.fits", noise(), wcs=cards, FILTER=band)
    write_image(tmp_path / "far_z.fits", noise(), wcs=wcs_cards(centre=(151, 2)))
    assert sorted(tile.bands for tile in tiles_of(tmp_path)) == [("g", "r", "i"), ("z",)]


def test_each_joined_band_keeps_the_maps_of_its_own_name(tmp_path):
    for name, band in ("frame1", "g"), ("frame2", "r"), ("frame3", "i"):
        write_image(tmp_path / f"{name}.fits", noise(), FILTER=band)
    for name in "frame1", "frame3":
        write_image(tmp_path / f"{name}.weight.fits", noise() ** 2)
    maps = [image.noise and image.noise.plane.url for image in only_tile(tmp_path).images]
    assert maps == [f"{tmp_path}/frame1.weight.fits", None, f"{tmp_path}/frame3.weight.fits"]


def test_two_data_releases_of_one_field_are_two_tiles(tmp_path):
    for n, name in enumerate(["G-wide", "G-dud", "R-wide", "R-dud"]):
        write_image(tmp_path / f"{n}-cutout-HSC-{name}.fits", noise())
    releases = [[i.plane.url[-8:-5] for i in tile.images] for tile in tiles_of(tmp_path)]
    assert sorted(releases) == [["dud", "dud"], ["ide", "ide"]]


def test_bands_that_only_overlap_stay_apart_and_the_user_is_told(tmp_path, caplog):
    write_image(tmp_path / "a1_g.fits", noise())
    write_image(tmp_path / "a2_r.fits", noise(), wcs=wcs_cards() | {"CRPIX1": SHAPE[1] / 4})
    assert len(tiles_of(tmp_path)) == 2
    assert "a2_r.fits overlap in different bands" in caplog.text


def test_cutouts_are_joined_too_unless_their_positions_are_nominal(tmp_path):
    for n, band in enumerate("GR"):
        write_image(tmp_path / f"{n}-cutout-HSC-{band}.fits")
    assert list(lensfinder.score(tmp_path)["bands"]) == ["g,r"]
    write_image(tmp_path / "2-cutout-HSC-R.fits")
    assert list(lensfinder.score(tmp_path)["bands"]) == ["g", "r", "r"]
    unnamed = [write_image(tmp_path / f"J{n}.fits", FILTER=band) for n, band in enumerate("gr")]
    assert len(lensfinder.score(unnamed)) == 2


def test_percent_encoded_names_from_a_web_listing_match_the_presets(tmp_path):
    for band in "GR":
        write_image(tmp_path / f"data/calexp-HSC-{band}-9813-4,4.fits", noise())
    with served(tmp_path) as root:
        tile = only_tile(f"{root}/data/")
        assert (tile.name, tile.bands) == ("9813-4,4", ("g", "r"))
        assert only_tile(f"{root}/data/", exclude="*G-9813-4,4*").bands == ("r",)
