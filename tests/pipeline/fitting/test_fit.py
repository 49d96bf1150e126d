import json
import shutil

import h5py
import numpy as np
import pytest
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from distributed import Client
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.Util.class_creator import create_class_instances

import lensfinder
from lensfinder import InputError
from lensfinder.cli import main
from tests.browser import open_page, serving
from tests.fits_files import blob, noise, wcs_cards, write_image
from tests.lensed_images import AXIS_RATIO, EAST_OF_NORTH_DEG, PSF_SIGMA_ARCSEC, THETA_E, observed
from tests.searching import untrained_model

# The pixel scale, the turn and the colour of each band.
BANDS = {"g": (0.25, {"angle": 70, "mirrored": True}, 1.5), "r": (0.2, {}, 1.0)}
SIDE, ZERO_POINT = 140, 30.0
PLACES = {"lens": (150.0, 2.002), "plain": (150.0, 1.998)}


def write_band(folder, band):
    """Returns the fluxes of the lens galaxy and of its arcs."""
    scale, turn, colour = BANDS[band]
    cards = wcs_cards((SIDE, SIDE), scale=scale, **turn)
    wcs = WCS(fits.Header(cards))
    lens, plain = (
        observed(3600 * wcs.wcs.cd, SIDE, wcs.world_to_pixel_values(*place), colour=colour)
        for place in PLACES.values()
    )
    pixels = lens.sum(0) + plain[0] + noise((SIDE, SIDE), seed=ord(band))
    write_image(folder / f"a_{band}.fits", pixels, wcs=cards, MAGZERO=ZERO_POINT)
    sigma = np.hypot(PSF_SIGMA_ARCSEC / scale, 0.29)
    write_image(folder / f"a_{band}_psf.fits", blob((11, 11), 5, 5, sigma=sigma), wcs=False)
    return lens.sum((1, 2))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A fitted run, with its export. Its model has no radius networks."""
    folder = tmp_path_factory.mktemp("fit")
    fluxes = {band: write_band(folder / "in", band) for band in BANDS}
    rows = [(name, *place, 0.5, 2.0) for name, place in PLACES.items()]
    catalog = Table(rows=rows, names=["id", "ra", "dec", "Z_LENS", "z_source"])
    model = untrained_model(folder / "model")
    options = {"catalog": catalog, "model": model, "top": 2, "keep_columns": "Z_LENS,z_source"}
    run = lensfinder.search(folder / "in", folder / "run", **options)
    scores = list(run.candidates()["score"])
    assert list(lensfinder.fit(run)["score"]) == scores
    lensfinder.export(run, cutouts=folder / "out", layout="lenstronomy", cutout_size=10)
    return folder, fluxes


@pytest.fixture
def run(project, tmp_path):
    return lensfinder.Run.open(shutil.copytree(project[0] / "run", tmp_path / "run"))


def by_id(table):
    return {row["id"]: row for row in table}


def test_the_catalog_has_the_lens_that_was_drawn(project, run):
    lens = by_id(Table.read(f"{run.folder}/candidates.csv"))["lens"]
    assert lens["fit_theta_e_arcsec"] == pytest.approx(THETA_E, rel=0.02)
    assert lens["fit_axis_ratio"] == pytest.approx(AXIS_RATIO, abs=0.08)
    assert lens["fit_angle_deg"] == pytest.approx(EAST_OF_NORTH_DEG, abs=8)
    assert lens["fit_shear"] < 0.04
    mags = ZERO_POINT - 2.5 * np.log10(project[1]["r"])
    assert [lens["fit_lens_mag"], lens["fit_arc_mag"]] == pytest.approx(mags, abs=0.15)
    source_flux = 700 * 0.15**2 * 11.95  # of an exponential disk
    assert lens["fit_magnification"] == pytest.approx(project[1]["r"][1] / source_flux, rel=0.2)
    assert (lens["fit_band"], lens["fit_psf"]) == ("r", "survey")


def test_a_plain_galaxy_is_said_to_show_no_lensed_light(run):
    plain = by_id(run.candidates())["plain"]
    assert (plain["fit_ok"], plain["fit_note"]) == (False, "no lensed light is seen")
    assert np.isnan([plain["fit_theta_e_arcsec"], plain["fit_mass_msun"]]).all()
    assert "fit: no lensed light is seen" in run.folder.read("report.html").decode()


@pytest.mark.parametrize("band", BANDS)
def test_lenstronomy_reproduces_the_model_from_the_export(project, band):
    out = project[0] / "out"

    def read(kind):
        with h5py.File(out / f"lens/{kind}_lens_{band}.h5") as file:
            return {key: file[key][()] for key in file}

    fitted, data = json.loads((out / "lens_model.json").read_text()), ImageData(**read("image"))
    own, classes = fitted["bands"][band], create_class_instances(**fitted["kwargs_model"])
    drawing = ImageModel(data, PSF(psf_type="PIXEL", **read("psf")), *classes[:3])
    theirs = drawing.image(fitted["kwargs_lens"], own["kwargs_source"], own["kwargs_lens_light"])
    theirs += own["sky_per_arcsec2"] * data.pixel_width**2
    ours = fits.getdata(out / "lens_model_residual.fits", f"{band}_MODEL")
    # lenstronomy blurs no light in from beyond the edge. The noise is 1, and the peak over 200.
    assert abs(theirs - ours)[5:-5, 5:-5].max() < 0.02
    assert np.std(data.data - theirs) < 1.3


def test_masses_are_lenstronomys_and_new_redshifts_need_no_new_fit(run, monkeypatch):
    monkeypatch.setattr("lensfinder.fitting.candidates.measure", None)
    spectra = Table({"ra": [150.0], "dec": [2.002], "z_lens": [0.3], "z_source": [1.0]})
    before = by_id(run.candidates())["lens"]
    lensfinder.fit(run, redshifts=spectra)
    for lens, redshifts in (before, (0.5, 2.0)), (by_id(lensfinder.fit(run))["lens"], (0.3, 1.0)):
        cosmo, radius = LensCosmo(*redshifts, Planck18), lens["fit_theta_e_arcsec"]
        assert lens["fit_mass_msun"] == pytest.approx(cosmo.mass_in_theta_E(radius), rel=1e-3)
        assert lens["fit_sigma_v_km_s"] == pytest.approx(cosmo.sis_theta_E2sigma_v(radius), 1e-3)


@pytest.mark.parametrize("kind", ["fits", "mrt"])
def test_models_outlast_a_ranking_and_reach_every_format(run, tmp_path, kind):
    lensfinder.rank(run, top=2)
    lensfinder.export(run, all=True, out=(path := tmp_path / f"all.{kind}"))
    table = Table.read(path, **({"format": "ascii.mrt"} if kind == "mrt" else {}))
    assert by_id(table)["lens"]["fit_theta_e_arcsec"] == pytest.approx(THETA_E, rel=0.02)


def test_workers_fit_the_best_alone_and_give_the_same_model(run):
    best = run.candidates()[0]
    run.folder.remove("mass_models")
    with Client(
        processes=False, n_workers=1, dashboard_address=None, host="127.0.0.1", protocol="tcp://"
    ) as client:
        (again,) = lensfinder.fit(run, top=1, client=client)
    assert again["fit_lens_mag"] == pytest.approx(best["fit_lens_mag"], abs=1e-3)
    assert list(run.candidates()["fit_ok"].mask) == [False, True]


def test_the_models_of_a_changed_tile_are_dropped(project, tmp_path):
    folder = shutil.copytree(project[0], tmp_path / "project")
    with fits.open(folder / "in/a_r.fits", mode="update") as hdus:
        hdus[0].data += 1
    catalog = Table(rows=[(n, *place) for n, place in PLACES.items()], names=["id", "ra", "dec"])
    run = lensfinder.search(folder / "in", folder / "run", catalog=catalog)
    assert np.isnan(run.candidates()["fit_lens_mag"]).all()


def test_the_grading_page_shows_the_model(run):
    with serving(run) as server, open_page() as page:
        page.goto(server.url)
        page.locator("#mass-model").wait_for()
        assert page.evaluate("document.getElementById('mass-model').naturalWidth") == 768
        assert "fit" in page.locator("#facts dt").all_inner_texts()


def test_files_get_a_table_masses_and_models(project, tmp_path, capsys):
    lensfinder.export(project[0] / "run", cutouts=(cutouts := tmp_path / "cutouts"), cutout_size=10)
    (spectra := tmp_path / "z.csv").write_text("file,z_lens,z_source\nlens.fits,0.5,2\n")
    options = [
        "--redshifts",
        spectra,
        "--models",
        tmp_path / "models",
        "--out",
        tmp_path / "t.fits",
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *map(str, [cutouts, *options])])
    assert "1: no lensed light is seen" in capsys.readouterr().out
    lens, plain = Table.read(tmp_path / "t.fits").filled(np.nan)
    assert (lens["fit_ok"], plain["fit_ok"]) == (True, False)
    assert lens["fit_theta_e_arcsec"] == pytest.approx(THETA_E, rel=0.02)
    assert lens["fit_sigma_v_km_s"] == pytest.approx(277, rel=0.02)
    residual = fits.getdata(tmp_path / "models/lens_model_residual.fits", "r_MODEL_RESIDUAL")
    assert np.nanstd(residual) < 1.3


def test_an_array_is_fitted_with_its_psf_and_a_blank_cutout_is_noted(project):
    lens = observed(np.diag([-0.2, 0.2]), 50, (24.5, 24.5)).sum(0) + noise((50, 50))
    options = {"bands": "r", "pixel_scale": 0.2, "psf": project[0] / "in/a_r_psf.fits"}
    first, blank = lensfinder.fit(np.array([lens, 0 * lens]), **options)
    assert first["fit_theta_e_arcsec"] == pytest.approx(THETA_E, rel=0.02)
    assert first["fit_psf"] == "user"
    assert blank["fit_note"] == "too few usable pixels"


def test_mistakes_are_refused_before_any_work(project, run, tmp_path):
    (spectra := tmp_path / "z.csv").write_text("id,redshift\nlens,0.5\n")
    for inputs, options, message in [
        (run, {"redshifts": spectra}, "expected z_lens and z_source"),
        (run, {"models": tmp_path}, "is for files"),
        (run, {"out": f"{run.folder}/candidates.csv"}, "never replaced"),
        (run, {"out": spectra}, "--overwrite"),
        (project[0] / "in", {"top": 1}, "these are files"),
    ]:
        with pytest.raises(InputError, match=message):
            lensfinder.fit(inputs, **options)
