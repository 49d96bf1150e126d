"""Files that mean something other than astropy alone would read in them."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.wcs import WCS

from lensfinder.errors import InputError
from lensfinder.surveys.survey import load_survey
from tests.fits_files import (
    SHAPE,
    band_pixels,
    field,
    noise,
    only_tile,
    tiles_of,
    wcs_cards,
    write_hdus,
    write_image,
)

ONES = np.ones(SHAPE, np.float32)


def test_iraf_distortion_is_refused_and_not_ignored(tmp_path):
    terms = 'wtype=tnx axtype={} {}cor = "3. 2. 2. 2. -1 1 -1 1 0.0005 0. 0."'
    cards = {"CTYPE1": "RA---TNX", "CTYPE2": "DEC--TNX"}
    cards |= {"WAT1_001": terms.format("ra", "lng"), "WAT2_001": terms.format("dec", "lat")}
    with pytest.raises(InputError, match=r"a\.fits.*TNX distortion"):
        only_tile(write_image(tmp_path / "a.fits", wcs=wcs_cards() | cards))


@pytest.mark.parametrize("compressed", [None, {"quantize_level": -1e-4}])
def test_pan_starrs_stacks_are_made_linear_and_their_weight_is_a_variance(tmp_path, compressed):
    linear, name = field()[0], "rings.v3.skycell.1725.051.stk.g.unconv"
    stored = 2.5 / np.log(10) * np.arcsinh((linear - 0.3) / (2 * 1.7))
    cards = {"BSOFTEN": 1.7, "BOFFSET": 0.3, "EXPTIME": 100.0}
    write_image(tmp_path / f"{name}.fits", stored, compressed=compressed, **cards)
    for kind in "wt", "num":
        write_image(tmp_path / f"{name}.{kind}.fits", ONES)
    np.testing.assert_allclose(band_pixels(tmp_path), linear, rtol=1e-3, atol=1e-3)
    (image,) = only_tile(tmp_path).images
    assert (image.band, image.noise.kind, image.zero_point) == ("g", "variance", 30)


@pytest.mark.parametrize("name", ["a.fits", "a_i.fits"])
def test_bands_names_hdus_that_all_claim_one_band(tmp_path, name):
    cards = wcs_cards() | {"FILTER": "i"}
    path = write_hdus(tmp_path / name, [(noise(seed=n), cards) for n in range(3)])
    images = only_tile(path, bands="g,r,i").images
    assert [(i.band, i.plane.hdu, i.rivals) for i in images] == [
        (band, hdu, ()) for hdu, band in enumerate("gri", 1)
    ]


@pytest.mark.parametrize("associated", [True, False])
def test_eso_archive_files_are_paired_by_their_headers(tmp_path, associated):
    def write(number, pixels, ra, **cards):
        path = tmp_path / f"ADP.2019-02-11T13:02:26.{number:03}.fits"
        return str(write_image(path, pixels, wcs=wcs_cards(centre=(ra, 2)), **cards))

    pairs = {}
    for n, (ra, band) in enumerate([(150, "g"), (150, "r"), (151, "r")]):
        named = {"ASSON1": f"w{n}.fits"} if associated else {}
        image = write(2 * n, noise(), ra, PRODCATG="SCIENCE.IMAGE", FILTER=f"{band}_SDSS", **named)
        number = 99 - n if associated else 2 * n + 1
        pairs[image] = write(
            number, ONES, ra, PRODCATG="ANCILLARY.WEIGHTMAP", ORIGFILE=f"w{n}.fits"
        )
    alone = write(500, ONES, 160, PRODCATG="ANCILLARY.WEIGHTMAP")
    tiles = tiles_of(tmp_path)
    assert [tile.bands for tile in tiles] == [("g", "r"), ("r",)]
    assert {i.plane.url: i.noise.plane.url for t in tiles for i in t.images} == pairs
    assert [item.url for item in load_survey(tmp_path).ignored] == [alone]


@pytest.mark.parametrize(
    ("kind", "role"),
    [(StdDevUncertainty, "rms"), (VarianceUncertainty, "variance"), (InverseVariance, "weight")],
)
def test_astropys_uncertainties_are_read_as_it_wrote_them(tmp_path, kind, role):
    wcs = WCS(fits.Header(wcs_cards()))
    CCDData(noise(), unit="adu", wcs=wcs, uncertainty=kind(ONES)).write(tmp_path / "a_r.fits")
    assert only_tile(tmp_path).images[0].noise.kind == role
