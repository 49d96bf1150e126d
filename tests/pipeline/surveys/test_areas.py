import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from mocpy import MOC
from regions import Regions

from lensfinder.errors import InputError
from lensfinder.surveys.areas.files import read_area
from lensfinder.surveys.areas.shapes import as_area
from tests.fits_files import wcs_cards, write_image

WCS_AT_0 = WCS(fits.Header(wcs_cards(centre=(0, 40))))
SKY = WCS_AT_0.pixel_to_world(*np.random.default_rng(0).uniform(-50, 300, (2, 4000)))
GALACTIC = SkyCoord(0, 40, unit="deg").galactic


def inside(path):
    return as_area(read_area(str(path))).contains(ra=SKY.ra.deg, dec=SKY.dec.deg)


@pytest.mark.parametrize(
    "text",
    [
        'icrs\ncircle(0.001,40,12") # color=red text={a;b}',
        "icrs;circle(359.999, 40.002, 0.004)",
        "fk5\ncircle(00:00:00.2,+40:00:03,0.2')",
        "icrs\npolygon(359.995,39.996,0.006,39.997,0.001,40.0,0.002,40.005)",
        'icrs\nbox(0,40,30",10",25)\npoint(0,40)',
        'icrs\nellipse(0,40,20",8",110)',
        'icrs\nannulus(0,40,8",20")',
        f'galactic\nbox({GALACTIC.l.deg},{GALACTIC.b.deg},30",10",0)',
    ],
)
def test_ds9_shapes_hold_what_the_regions_package_says(tmp_path, text):
    (tmp_path / "a.reg").write_text(f"# Region file format: DS9\nglobal color=green\n{text}\n")
    expected = Regions.parse(text, format="ds9")[0].contains(SKY, WCS_AT_0)
    assert expected.sum() > 100
    assert (inside(tmp_path / "a.reg") != expected).sum() <= 2


def test_an_excluded_shape_is_a_hole(tmp_path):
    (tmp_path / "a.reg").write_text('fk5\ncircle(0,40,20")\n-circle(0,40,8")\n')
    apart = SKY.separation(SkyCoord(0, 40, unit="deg")).arcsec
    np.testing.assert_array_equal(inside(tmp_path / "a.reg"), (apart < 20) & (apart > 8))


@pytest.mark.parametrize("form", ["fits", "json", "ascii", "healsparse"])
def test_healpix_areas_are_read_in_each_format(tmp_path, form):
    moc = MOC.from_cone(0 * u.deg, 40 * u.deg, radius=15 * u.arcsec, max_depth=16)
    if form == "healsparse":
        sparse = pytest.importorskip("healsparse").HealSparseMap.make_empty(256, 2**16, np.int16)
        sparse[moc.flatten().astype(np.int64)] = 1
        sparse.write(str(tmp_path / "a"))
    else:
        moc.save(str(tmp_path / "a"), format=form)
    np.testing.assert_array_equal(inside(tmp_path / "a"), moc.contains_skycoords(SKY))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image\ncircle(10,10,5)", "in pixels"),
        ("physical\ncircle(10,10,5)", "physical"),
        ("circle(10,10,5)", "frame"),
        ("fk5\ncircle(10,10,5)\npanda(10,10,0,360,4,1,2,1)", "panda"),
        ("fk5\ncircle(10,10)", "cannot be read"),
        ("fk5\ncircle(10,95,1)", "cannot be read"),
        ("fk5\npoint(10,10)", "covers no sky"),
        ("ra,dec\n1,2", "cannot be read"),
        ("", "covers no sky"),
        ('{"3": "x"', "cannot be read"),
        (None, "another kind"),
    ],
)
def test_an_area_that_cannot_be_read_whole_is_refused(tmp_path, text, cause):
    path = tmp_path / "a.reg"
    write_image(path) if text is None else path.write_text(text)
    with pytest.raises(InputError, match=rf"a\.reg.*{cause}"):
        read_area(str(path))
