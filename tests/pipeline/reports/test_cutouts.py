import json
import shutil

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_linear_solve import ImageLinearFit
from lenstronomy.LightModel.light_model import LightModel

import lensfinder
from lensfinder import InputError
from tests.fits_files import blob, noise, wcs_cards, write_hdus, write_image
from tests.searching import untrained_model

RA, DEC = 150.001, 2.0005
# The side, pixel scale and turn of each band, and the sigma of its PSF in arcsec.
BANDS = {
    "g": (300, 0.2, {}, 0.4),
    "r": (300, 0.2, {}, 0.3),
    "J": (200, 0.3, {"angle": 80, "mirrored": True}, 0.5),
}
GALAXY_ARCSEC, FLUX = 0.6, 20_000
# East and north of the galaxy, in arcsec: it shows a flipped or turned image.
COMPANION = (2.0, 1.0)


def observed(band):
    """A galaxy, its companion and a ring of stars, with a noise of one."""
    side, scale, turn, psf = BANDS[band]
    shape = (side, side)
    cards = wcs_cards(shape, centre=(150, 2), scale=scale, **turn)
    wcs, pixels = WCS(fits.Header(cards)), noise(shape, seed=ord(band))
    ring = [(22 * np.cos(a), 22 * np.sin(a), 0, FLUX) for a in np.arange(14) * np.pi / 7]
    objects = [(0, 0, GALAXY_ARCSEC, FLUX), (*COMPANION, GALAXY_ARCSEC, FLUX / 4), *ring]
    for east, north, size, flux in objects:
        ra = RA + east / 3600 / np.cos(np.radians(DEC))
        x, y = wcs.world_to_pixel_values(ra, DEC + north / 3600)
        pixels += blob(shape, x, y, flux=flux, sigma=np.hypot(size, psf) / scale)
    return pixels, cards


def psf_of(band, side=21, step=1):
    _, scale, _, sigma = BANDS[band]
    return blob((side, side), side // 2, side // 2, flux=1, sigma=step * sigma / scale)


def searched(folder, model, **options):
    catalog = Table({"id": ["lens"], "ra": [RA], "dec": [DEC]})
    return lensfinder.search(folder / "in", folder / "run", catalog=catalog, model=model, **options)


def cutout(run, folder, **options):
    lensfinder.export(run, all=True, cutouts=folder, **({"cutout_size": 10} | options))
    return fits.HDUList.fromstring((folder / "lens.fits").read_bytes())


def write_survey(folder):
    """r has everything in one file; g has weights and a PSF beside it; J has only its pixels."""
    (g, g_wcs), (r, r_wcs), (j, j_wcs) = map(observed, BANDS)
    write_image(folder / "in/a_g.fits", g + 500, wcs=g_wcs, MAGZERO=25.0)
    write_image(folder / "in/a_g_weight.fits", np.full_like(g, 900), wcs=g_wcs)
    write_image(folder / "in/a_g_psf.fits", psf_of("g", 63, step=3), wcs=False, OVERSAMP=3)
    write_image(folder / "in/a_J.fits", j, wcs=j_wcs)
    mask = np.zeros(r.shape, np.uint8)
    mask[168, 120:124] = 1
    parts = {"SCI": r, "VAR": np.full_like(r, 1.21), "MASK": mask, "PSF": 5 * psf_of("r")}
    extensions = [(p, {"EXTNAME": n} | (r_wcs if n != "PSF" else {})) for n, p in parts.items()]
    write_hdus(folder / "in/a_r.fits", extensions, BUNIT="uJy")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, model):
    write_survey(folder := tmp_path_factory.mktemp("survey"))
    return searched(folder, model)


@pytest.fixture(scope="module")
def native(run, tmp_path_factory):
    return cutout(run, tmp_path_factory.mktemp("native"))


@pytest.mark.parametrize(("band", "side"), [("g", 51), ("r", 51), ("J", 35)])
def test_every_band_is_a_copy_of_its_own_pixels_with_its_own_wcs(native, band, side):
    (pixels, cards), hdu = observed(band), native[band]
    x, y = WCS(fits.Header(cards)).world_to_pixel(WCS(hdu.header).pixel_to_world(0, 0))
    assert (x, y) == pytest.approx(np.round([x, y]), abs=0.01)
    original = pixels[round(float(y)) :, round(float(x)) :][:side, :side] + 500 * (band == "g")
    valid = native[f"{band}_MASK"].data == 0
    assert np.array_equal(hdu.data[valid], original[valid])
    assert np.isnan(hdu.data[~valid]).sum() == (~valid).sum() == 4 * (band == "r")
    place = np.add(WCS(hdu.header).world_to_pixel_values(RA, DEC), 1)
    assert place == pytest.approx([hdu.header["OBJ_X"], hdu.header["OBJ_Y"]], abs=0.01)
    assert place == pytest.approx([side // 2 + 1] * 2, abs=0.5)


@pytest.mark.parametrize(
    ("band", "rms", "cards"),
    [
        ("g", 1, {"MAGZERO": 25, "BUNIT": "0.363078 uJy", "RMSSRC": "scaled", "PSFSRC": "survey"}),
        ("r", 1.1, {"MAGZERO": 23.9, "BUNIT": "uJy", "RMSSRC": "survey", "PSFSRC": "survey"}),
        ("J", 1, {"MAGZERO": None, "LACKS": "zero point", "RMSSRC": "sky", "PSFSRC": "stars"}),
    ],
)
def test_each_band_has_its_calibration_noise_and_psf_and_says_whence(native, band, rms, cards):
    assert {key: native[band].header.get(key) for key in cards} == pytest.approx(cards)
    assert np.nanmedian(native[f"{band}_RMS"].data) == pytest.approx(rms, rel=0.09)
    kernel = native[f"{band}_PSF"].data
    assert kernel.sum() == pytest.approx(1)
    assert kernel == pytest.approx(psf_of(band, len(kernel)), abs=0.025 * kernel.max())
    assert native[band].header["PSFFWHM"] == pytest.approx(2.355 * BANDS[band][3], rel=0.02)


@pytest.mark.parametrize("band", BANDS)
def test_lenstronomy_fits_the_exported_files_down_to_the_noise(run, tmp_path, band):
    lensfinder.export(run, all=True, cutouts=tmp_path, layout="lenstronomy", cutout_size=10)
    read = {}
    for kind in "image", "psf", "mask":
        with h5py.File(tmp_path / f"lens/{kind}_lens_{band}.h5") as file:
            read[kind] = {key: file[key][()] for key in file}
    fit = ImageLinearFit(
        ImageData(**read["image"]),
        PSF(psf_type="PIXEL", **read["psf"]),
        lens_light_model_class=LightModel(["GAUSSIAN"] * 2),
        **read["mask"],
    )
    light = [
        {"amp": 1, "sigma": GALAXY_ARCSEC, "center_x": east, "center_y": north}
        for east, north in [(0, 0), COMPANION]
    ]
    image, errors, _, fluxes = fit.image_linear_solve(kwargs_lens_light=light)
    assert fluxes == pytest.approx([FLUX, FLUX / 4], rel=0.02)
    assert 0.75 < fit.reduced_chi2(image, errors) < 1.3


def test_the_files_for_autolens_are_finite_free_of_sky_and_in_its_order(run, native, tmp_path):
    lensfinder.export(run, all=True, cutouts=tmp_path, layout="autolens", cutout_size=10)
    for band in BANDS:
        folder, names = tmp_path / "lens" / band, ("data", "noise_map", "mask", "psf")
        data, rms, mask, psf = (fits.getdata(folder / f"{name}.fits", 0) for name in names)
        assert {fits.getval(folder / f"{name}.fits", "PYROWS") for name in names} == {"NATIVE"}
        header = fits.getheader(folder / "data.fits")
        assert header["SKYSUB"] == pytest.approx(500 * (band == "g"), abs=0.1)
        sky = WCS(header).pixel_to_world(*np.indices(data.shape)[::-1])
        index = WCS(native[band].header).world_to_array_index(sky)
        expected = np.nan_to_num(native[band].data[index] - header["SKYSUB"])
        assert data == pytest.approx(expected, abs=1e-3)
        assert np.array_equal(mask, native[f"{band}_MASK"].data[index])
        assert np.array_equal(rms > 1e7, mask == 1)
        assert rms.min() > 0.8
        turn = {"g": np.flipud, "r": np.flipud, "J": lambda kernel: np.fliplr(kernel.T)}[band]
        assert np.array_equal(psf, turn(native[f"{band}_PSF"].data))
        info = json.loads((folder / "info.json").read_text())
        assert info["pixel_scale"] == pytest.approx(BANDS[band][1])
        y, x = np.multiply(info["centre"], [-1, 1]) / info["pixel_scale"] + len(data) // 2
        assert WCS(header).pixel_to_world_values(x, y) == pytest.approx((RA, DEC), abs=1e-7)
        up, right = (sky[1, 0].position_angle(sky[to]).deg for to in [(0, 0), (1, 1)])
        assert (up + 180) % 360 - 180 == pytest.approx(info["y_east_of_north_deg"], abs=0.01)
        assert abs(info["y_east_of_north_deg"]) <= 45
        assert (up - right) % 360 == pytest.approx(90, abs=0.01)


def test_stamps_keep_their_released_form_and_gain_a_calibration(run, tmp_path):
    hdus = cutout(run, tmp_path, cutout_size=None)
    assert [(h.name.lower(), h.shape) for h in hdus] == [("g", (101, 101)), ("r", (101, 101))]
    assert (hdus["g"].header["MAGZERO"], hdus["r"].header["BUNIT"]) == (25, "uJy")


def test_cutouts_score_as_in_the_search_and_are_not_searched_as_sky(run, model, tmp_path):
    for layout in None, "native", "autolens", "lenstronomy":
        rows = lensfinder.export(run, all=True, cutouts=tmp_path / str(layout), layout=layout)
    for layout in "None", "native":
        (score,) = lensfinder.score(tmp_path / layout, model=model)["score"]
        assert score == pytest.approx(rows["score"][0], abs=1e-3)
    with pytest.raises(InputError, match="found no FITS image"):
        lensfinder.search(tmp_path, tmp_path / "run", model=model)


def test_a_users_psf_comes_first_and_must_be_one(run, tmp_path, caplog):
    path = write_image(tmp_path / "mine_r.fits", psf_of("g"), wcs=False)
    hdus = cutout(run, tmp_path / "out", psf=path, psf_fwhm=2)
    assert [hdus[band].header["PSFSRC"] for band in BANDS] == ["survey", "user", "stars"]
    assert hdus["r_PSF"].data == pytest.approx(psf_of("g"), abs=1e-6)
    path = write_image(tmp_path / "flat_r.fits", np.ones((21, 21)), wcs=False)
    with pytest.raises(InputError, match=r"flat_r.fits HDU 0 does not peak"):
        cutout(run, tmp_path / "out", psf=path)
    path = write_image(tmp_path / "any.fits", psf_of("g"), wcs=False)
    assert cutout(run, tmp_path / "out", psf=path)["r"].header["PSFSRC"] == "survey"
    assert f"no cutout used {path}" in caplog.text
    with pytest.raises(InputError, match="both for band r"):
        cutout(run, tmp_path / "out", psf=tmp_path / "*_r.fits")


def test_euclids_mosaic_of_psfs_gives_the_nearest_of_the_right_camera(tmp_path, model):
    pixels, cards = observed("r")
    table = Table({"x_center": [11, 32, 11, 32], "y_center": [11, 11, 32, 32]})
    table["RA"], table["Dec"] = RA + np.array([9, 1, -3, 5]) / 3600, DEC
    for camera, near in {"DES-G": "g", "HSC-G": "J"}.items():
        name = f"{camera}_TILE102019587-DEDE9D_20241018T160516Z_00.00.fits"
        write_image(tmp_path / f"in/EUC_MER_BGSUB-MOSAIC-{name}", pixels, wcs=cards)
        mosaic = fits.ImageHDU(np.block([[psf_of("r"), psf_of(near)], [psf_of("r")] * 2]))
        mosaic.header["STMPSIZE"] = 21
        hdus = fits.HDUList([fits.PrimaryHDU(), mosaic, fits.table_to_hdu(table)])
        hdus.writeto(tmp_path / f"in/EUC_MER_CATALOG-PSF-{name}")
    hdus = cutout(searched(tmp_path, model), tmp_path / "out")
    assert hdus["g_PSF"].data == pytest.approx(psf_of("g"), abs=1e-6)
    assert hdus["g2_PSF"].data == pytest.approx(psf_of("J"), abs=1e-6)
    assert list(lensfinder.score(tmp_path / "out", model=model)["bands"]) == ["g"]


def test_without_the_tiles_the_stamps_serve_and_nothing_better_is_lost(tmp_path, model, caplog):
    write_survey(tmp_path)
    run = searched(tmp_path, model)
    before = cutout(run, tmp_path / "old")
    shutil.rmtree(tmp_path / "in")
    after = cutout(run, tmp_path / "new")
    assert [h.name.lower() for h in after] == ["g", "g_rms", "g_mask", "r", "r_rms", "r_mask"]
    assert np.array_equal(after["r"].data, before["r"].data, equal_nan=True)
    for key in "MAGZERO", "BUNIT", "OBJ_X", "OBJ_Y", "CRPIX1", "CRVAL1":
        assert after["r"].header[key] == pytest.approx(before["r"].header[key], abs=0.01)
    assert (after["r"].header["PIXELS"], after["r"].header["LACKS"]) == ("the run's stamp", "PSF")
    assert "a_J.fits" in caplog.text
    assert "1 of 1 cutouts (g, r) have no PSF" in caplog.text
    header = cutout(run, tmp_path / "new", psf_fwhm=0.9)["r"].header
    assert (header["PSFSRC"], header["PSFFWHM"]) == ("moffat", pytest.approx(0.9, rel=0.02))
    assert len(cutout(run, tmp_path / "old")) == len(before)
    assert "kept from an earlier export" in caplog.text
    assert len(cutout(run, tmp_path / "old", overwrite=True)) == len(after)


def test_an_image_without_a_wcs_or_stars_gets_no_guessed_psf(tmp_path, model):
    pixels = noise((120, 120)) + blob((120, 120), 70, 40, flux=FLUX)
    write_image(tmp_path / "in/a.fits", pixels, wcs=False)
    run = lensfinder.search(tmp_path / "in", tmp_path / "run", model=model, pixel_scale=0.25)
    options = {"all": True, "cutouts": tmp_path / "out", "layout": "autolens", "cutout_size": 5}
    lensfinder.export(run, psf_fwhm=1, **options)
    (psf,) = tmp_path.glob("out/*/*/psf.fits")
    lensfinder.export(run, **options)
    data, header = fits.getdata(psf.with_name("data.fits"), header=True)
    assert not psf.exists()
    assert (header["PSFSRC"], header["PIXSCALE"], "CTYPE1" in header) == ("none", 0.25, False)
    assert np.array_equal(data, pixels[50:29:-1, 60:81])


@pytest.mark.parametrize(("stars", "source"), [(2, "none"), (3, "stars")])
def test_galaxies_of_one_size_are_not_taken_for_stars(tmp_path, model, stars, source):
    shape, pixels = (300, 300), noise((300, 300))
    for n, sigma in enumerate([1.5] * stars + [2.1] * 9):
        pixels += blob(shape, 45 + 70 * (n % 4), 45 + 100 * (n // 4), flux=FLUX, sigma=sigma)
    write_image(tmp_path / "in/a_r.fits", pixels)
    header = cutout(searched(tmp_path, model), tmp_path / "out")["r"].header
    assert header["PSFSRC"] == source
    assert header.get("PSFFWHM") == (pytest.approx(0.706, rel=0.02) if stars == 3 else None)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"layout": "autolens"}, "Add --cutouts"),
        ({"cutouts": "out", "psf_fwhm": 1}, "Add --cutout-size"),
        ({"cutouts": "out", "cutout_size": 0}, "cutout.size"),
        ({"cutouts": "out", "layout": "glee"}, "layout"),
        ({"cutouts": "out", "layout": "native", "psf": "absent.fits"}, "absent.fits"),
    ],
)
def test_options_that_cannot_work_are_refused(run, tmp_path, monkeypatch, options, fault):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=fault):
        lensfinder.export(run, **options)
    assert not list(tmp_path.iterdir())
