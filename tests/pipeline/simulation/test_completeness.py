import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import lensfinder
from lensfinder import InputError
from lensfinder.cli import main
from lensfinder.simulation.sites import plan_patches
from lensfinder.storage.injections import read_injections
from lensfinder_core.sim.stamps import DETECTABLE_SNR
from tests.searching import untrained_model, write_tiles

SURVEY = {"kind": "survey", "bands": "g,r", "tiles": 1, "tile_px": 900, "psf_fwhm": 1.0}


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sky")
    lensfinder.simulate(folder, lens_fraction=0, **SURVEY)
    return folder


@pytest.fixture(scope="module")
def run(sky, tmp_path_factory):
    return lensfinder.search(sky, tmp_path_factory.mktemp("run"), keep="candidates", fpr=0.02)


@pytest.fixture
def no_reports(monkeypatch):
    """Drawing them takes longer than all else here."""
    monkeypatch.setattr("lensfinder.reports.writing.write_report", lambda *_, **__: None)
    monkeypatch.setattr("lensfinder.reports.completeness.completeness_plot", lambda rows: b"")


def injected(run, **options):
    lensfinder.completeness(run, **{"count": 40} | options)
    return read_injections(run).to_pydict()


def changed(sky, folder, change):
    """A copy of the survey, with `change(band, pixels, header)` giving each image's pixels."""
    folder.mkdir()
    for path in (sky / "tiles").iterdir():
        pixels, header = fits.getdata(path, header=True)
        fits.writeto(folder / path.name, change(header["FILTER"], pixels, header), header)
    return folder


def test_lenses_are_found_and_nothing_of_the_search_changes(sky, run, tmp_path, capsys):
    def kept():
        paths = [*sky.rglob("*"), *type(sky)(run.folder.path).rglob("*")]
        ours = ("completeness", "report.")
        return {
            path: path.read_bytes()
            for path in paths
            if path.is_file() and not any(word in "/".join(path.parts[-2:]) for word in ours)
        }

    before = kept()
    with pytest.raises(SystemExit, match="0"):
        main(["completeness", run.folder.path, "--count", "60"])
    assert kept() == before
    lenses = read_injections(run).to_pydict()
    found = np.array(lenses["score"]) >= run.candidates()["score"].min()
    assert len(found) == 60
    assert found.mean() > 0.5
    assert min(lenses["arc_snr"]) >= DETECTABLE_SNR
    assert lenses["psf_fwhm_arcsec"][0] == pytest.approx(0.974, rel=0.04)
    assert 17 < np.median(lenses["lens_mag"]) < 23
    assert "of 60 lenses found" in capsys.readouterr().out
    assert run.folder.exists("completeness/completeness.png")


def test_lenses_as_drawn_are_the_same_ones_but_fainter(no_reports, run):
    usual, drawn = (injected(run, as_drawn=as_drawn) for as_drawn in (False, True))
    dimming = np.subtract(drawn["source_mag"], usual["source_mag"])
    assert drawn["source_redshift"] == pytest.approx(usual["source_redshift"], nan_ok=True)
    assert list(dimming == 0) == drawn["is_visible"] != usual["is_visible"]
    assert drawn["arc_snr"] == pytest.approx(usual["arc_snr"] * 10 ** (-0.4 * dimming), rel=1e-3)
    (tile,) = Table.read(run.folder.read("completeness/tiles.csv").decode(), format="csv")
    assert tile["recovered"] == (np.array(drawn["score"]) >= tile["threshold"]).sum()
    assert tile["depth_mag"] == pytest.approx(drawn["depth_mag"][0])


def test_the_users_own_lenses_are_injected(no_reports, run, tmp_path, caplog):
    header = "theta_e_arcsec,Source_Mag,lens_total_mag,lens_redshift\n"
    (path := tmp_path / "own.csv").write_text(f"{header}2,22.5,20,0.4\n1.5,32,20,\n")
    lenses = Table(injected(run, lenses=path, count=20))
    assert "drawn at random: source_r_eff_arcsec, source_redshift." in caplog.text
    bright, faint = (lenses[lenses["table_row"] == row] for row in (0, 1))
    assert {*bright["theta_e_arcsec"], *bright["source_mag"]} == {2, 22.5}
    assert np.ptp(bright["lens_redshift"]) == 0 < np.ptp(faint["lens_redshift"])
    assert 19.5 < np.median(lenses["lens_mag"]) < 21
    assert faint["arc_snr"].max() < 1 < 20 < bright["arc_snr"].min()
    assert np.nanmedian(bright["score"]) > np.nanmedian(faint["score"])
    for text, message in ((f"{header}30,22,20,1\n", "holds 30"), ("a,b\n1,2\n", "no lenses")):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            lensfinder.completeness(run, lenses=path)


def test_the_flux_unit_changes_no_score(no_reports, sky, run, tmp_path):
    def rescale(band, pixels, header):
        header["MAGZERO"] -= 25
        return pixels * np.float32(1e-10)

    other = lensfinder.search(changed(sky, tmp_path / "sky", rescale), tmp_path / "run")
    usual, scaled = injected(run), injected(other)
    assert scaled["score"] == pytest.approx(usual["score"], abs=0.3, nan_ok=True)
    assert scaled["lens_mag"] == pytest.approx(usual["lens_mag"], abs=0.01)


def test_a_band_on_a_turned_grid_gets_the_same_lens(no_reports, sky, run, tmp_path):
    def turn(band, pixels, header):
        if band == "r":
            return pixels
        header.update(PC1_1=0, PC1_2=1, PC2_1=1, PC2_2=0)
        assert WCS(header).wcs.crpix[0] == WCS(header).wcs.crpix[1]
        return pixels.T

    other = lensfinder.search(changed(sky, tmp_path / "sky", turn), tmp_path / "run")
    difference = np.subtract(injected(other)["score"], injected(run)["score"])
    assert np.nanmedian(np.abs(difference)) < 0.2


def test_the_runs_cuts_lose_injected_lenses_too(no_reports, sky, tmp_path):
    lenses = injected(lensfinder.search(sky, tmp_path, max_mag=20.5, top=5))
    mag, lost = np.array(lenses["lens_mag"]), np.array(lenses["lost"])
    assert (lost[mag < 20] == None).mean() > 0.8  # noqa: E711
    assert (lost[mag > 21.5] == "too faint").mean() > 0.5
    assert np.isnan(lenses["score"]).tolist() == [reason is not None for reason in lost]


def test_a_catalog_run_scores_every_injected_lens(no_reports, sky, tmp_path):
    run = lensfinder.search(sky / "tiles", tmp_path, catalog=sky / "truth.csv", top=5)
    lenses = injected(run)
    assert lenses["lost"] == [None] * 40
    assert np.median(lenses["score"]) > run.candidates()["score"][2]


def test_overlaps_get_no_more_lenses_than_other_sky(no_reports, tmp_path):
    write_tiles(tmp_path / "sky")
    model = untrained_model(tmp_path / "model")
    run = lensfinder.search(tmp_path / "sky", tmp_path / "run", model=model)
    patches = list(plan_patches(run, 9000, seed=0))
    x = np.concatenate([p.x + 340 * p.layout.tile.name.endswith("1") for p in patches])
    assert np.histogram(x, [0, 340, 560, 900])[0] == pytest.approx([3400, 2200, 3400], rel=0.06)


def test_a_field_without_stars_needs_the_psf_stated(no_reports, sky, tmp_path, caplog):
    def corner(band, pixels, header):
        del header["MAGZERO"]
        return pixels[:110, :110]

    run = lensfinder.search(changed(sky, tmp_path / "sky", corner), tmp_path / "run")
    with pytest.raises(InputError, match="--psf-fwhm"):
        lensfinder.completeness(run, count=5)
    lenses = injected(run, count=5, psf_fwhm=0.9)
    assert np.isnan(lenses["lens_mag"]).all()
    assert min(lenses["lens_flux"]) > 0
    assert "no usable zero point" in caplog.text


def test_changed_tiles_and_bad_options_are_refused(no_reports, sky, tmp_path):
    copy = changed(sky, tmp_path / "sky", lambda band, pixels, header: pixels[:200, :200])
    run = lensfinder.search(copy, tmp_path / "run")
    with pytest.raises(InputError, match="count"):
        lensfinder.completeness(run, count=0)
    fits.setval(copy / "mock000x000_r.fits", "OBJECT", value="edited")
    with pytest.raises(InputError, match="has changed since the search"):
        lensfinder.completeness(run)
