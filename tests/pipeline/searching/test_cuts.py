"""From a survey's own catalog and masks to what is scored, counted and exported."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from astropy.wcs import WCS
from mocpy import MOC

import lensfinder
from lensfinder.errors import InputError
from lensfinder.grading.session import Session
from lensfinder.io import text_tables
from lensfinder.simulation.sites import plan_patches
from lensfinder.surveys.catalogs import matching
from tests.searching import scores_by_id, untrained_model, write_hats, write_tiles, written_at

WHERE = "z_b > 0.2 and MASK == 0"
SKY_ARCSEC2, CENTRE = 180 * 100, SkyCoord(0, -30, unit="deg")


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    rows = write_tiles(folder / "tiles")
    count = np.arange(len(rows))
    rows["Z_B"], rows["MASK"] = (count % 10 / 10).astype("f4"), (count % 7 == 0).astype("i2")
    rows["mag"] = MaskedColumn(20 + count / 100, unit="mag", description="Kron")
    rows["spec"] = MaskedColumn(2**60 + count, mask=count % 2)
    rows["note"], rows["aper"] = [f"=n{n}" for n in count], np.ones((len(rows), 2))
    rows.write(folder / "rows.fits")
    (folder / "star.reg").write_text('fk5\ncircle(0,-30,30")\n')
    model = untrained_model(folder / "model")

    def search(out, **options):
        options = {"catalog": folder / "rows.fits", "top": 10, "device": "cpu"} | options
        return lensfinder.search(folder / "tiles", out, model=model, **options)

    apart = SkyCoord(rows["ra"], rows["dec"], unit="deg").separation(CENTRE).arcsec
    return SimpleNamespace(folder=folder, rows=rows, search=search, in_star=apart < 30)


@pytest.fixture(scope="module")
def options(survey):
    return {"where": WHERE, "mask": survey.folder / "star.reg", "keep_columns": "Z_*,mag,spec,note"}


@pytest.fixture(scope="module")
def run(survey, options):
    return survey.search(survey.folder / "run", **options)


def test_each_cut_is_counted_and_stands_in_the_provenance(survey, run):
    rows = survey.rows
    far, clean = rows["Z_B"] > 0.2, rows["MASK"] == 0
    assert set(scores_by_id(run)) == set(rows["id"][far & clean & ~survey.in_star])
    counts = [(~far).sum(), (far & ~clean).sum(), (far & clean & survey.in_star).sum()]
    reasons = ["fails z_b > 0.2", "fails MASK == 0", "masked"]
    assert run.status()["dropped"] == dict(zip(reasons, counts, strict=True))
    meta = run.candidates().meta
    assert (meta["WHERE"], meta["MASK"], meta["NOBJECTS"]) == (WHERE, "star.reg", len(rows))
    assert [meta[f"NCUT{n}"] for n in (1, 2, 3)] == counts
    assert meta["CUT3"] == "masked (star.reg)"


def test_a_mask_lowers_the_area_and_gets_no_injected_lens(run):
    expected = SKY_ARCSEC2 - np.pi * 30**2
    assert run.status()["area_deg2"] * 3600**2 == pytest.approx(expected, rel=0.01)
    places = [p.layout.tile.grid.to_sky(x=p.x, y=p.y) for p in plan_patches(run, 300, seed=0)]
    apart = SkyCoord(*np.concatenate(places, axis=1), unit="deg").separation(CENTRE).arcsec
    assert apart.min() > 30
    assert len(apart) == pytest.approx(300, abs=30)


def test_within_keeps_only_the_detections_in_an_area(survey, tmp_path):
    found = survey.search(tmp_path, catalog=None, within=survey.folder / "star.reg").status()
    assert found["scored"] == pytest.approx(survey.in_star.sum(), abs=1)
    assert found["dropped"] == {"outside the region": len(survey.rows) - found["scored"]}
    assert found["area_deg2"] * 3600**2 == pytest.approx(np.pi * 30**2, rel=0.03)


@pytest.mark.parametrize("form", ["fits", "ecsv", "vot", "parquet", "csv"])
def test_kept_columns_reach_every_table_with_their_units(survey, run, tmp_path, form):
    lensfinder.export(run, out=tmp_path / f"t.{form}", all=True)
    table = Table.read(tmp_path / f"t.{form}")
    own = survey.rows[np.asarray(table["id"]) - 2**62]
    np.testing.assert_allclose(table["Z_B"], own["Z_B"], rtol=1e-6)
    np.testing.assert_allclose(table["catalog_mag"], own["mag"])
    if form != "parquet":  # in which astropy reads no nulls
        assert table["spec"].tolist() == own["spec"].tolist()
    if form != "csv":
        assert (table["catalog_mag"].unit, table["note"][0]) == ("mag", own["note"][0])


def test_kept_columns_reach_cutouts_regions_and_the_grading_page(run, tmp_path):
    best = lensfinder.export(run, out=tmp_path / "t.reg", cutouts=tmp_path)[0]
    assert fits.getheader(tmp_path / f"{best['id']}.fits")["CAT note"] == best["note"]
    assert f"tag={{note={best['note']}}}" in (tmp_path / "t.reg").read_text()
    assert (
        Session(run, "me").candidate(0, "me")["facts"]["catalog_mag"]
        == f"{best['catalog_mag']:g} mag"
    )


def test_other_columns_are_kept_without_scoring_again(survey, run, options, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    before = written_at(out, "units/tile*/scores.parquet")
    names = survey.search(out, **options | {"keep_columns": ["mask"]}).candidates().colnames
    assert (names[-1], "Z_B" in names) == ("MASK", False)
    assert written_at(out, "units/tile*/scores.parquet") == before != {}
    assert "masked" not in survey.search(out, where=WHERE).status()["dropped"]


def test_a_text_column_takes_the_type_that_all_its_cells_fit(survey, tmp_path, monkeypatch):
    monkeypatch.setattr(text_tables, "_BATCH_BYTES", 1024)
    monkeypatch.setattr(matching, "_BATCH_ROWS", 60)
    rows = survey.rows["id", "ra", "dec"]
    rows["z [km/s]"] = [""] * 50 + ["1"] * 100 + ["0.5"] * (len(rows) - 150)
    rows.write(tmp_path / "c.csv")
    found = survey.search(tmp_path / "run", catalog=tmp_path / "c.csv", keep_columns="z")
    table = lensfinder.export(found, all=True)
    table.sort("id")
    np.testing.assert_equal(table["z_km_s"].data, [float(z or "nan") for z in rows["z [km/s]"]])
    assert table["z_km_s"].unit == "km/s"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"where": "Z_BB > 1"}, r"rows\.fits has no column 'Z_BB'.*Did you mean 'Z_B'"),
        ({"where": "Z_B > 9"}, "none of the 209 objects on the images passes"),
        ({"where": "Z_B > 0", "catalog": None}, "Give --catalog"),
        ({"keep_columns": "aper"}, "'aper' does not hold one value a row"),
        ({"mask": "absent.reg"}, "no such file"),
    ],
)
def test_a_wrong_cut_is_named(survey, tmp_path, wrong, cause):
    with pytest.raises(InputError, match=cause):
        survey.search(tmp_path, **wrong)


@pytest.mark.parametrize("suffix", [".parquet", "/"])
def test_of_a_hats_catalog_only_the_partitions_on_the_tiles_are_read(survey, tmp_path, suffix):
    rows, count = survey.rows, len(survey.rows)
    place = {"lon": [*rows["ra"] % 360, 100.0, 100.0], "lat": [*rows["dec"], 60.0, 60.0]}
    table = pa.table({"objectId": range(count + 2), "z": [*rows["Z_B"], 1, 1]} | place)
    paths = write_hats(tmp_path / "hats", table, order=10, suffix=suffix, position=("lon", "lat"))
    assert len(paths) > 2
    paths[0].write_text("The northern partition must not be opened.")
    found = survey.search(tmp_path / "run", catalog=tmp_path / "hats", where="z < 0.15")
    assert set(scores_by_id(found)) == set(np.flatnonzero(rows["Z_B"] < 0.15))
    totals = found.status()
    assert (totals["objects"], totals["dropped"]["outside the tiles"]) == (count + 2, 2)


def test_of_euclids_tile_catalogs_only_those_with_positions_are_read(survey, tmp_path):
    rows = survey.rows["id", "ra", "dec"][:20]
    rows.rename_columns(rows.colnames, ["OBJECT_ID", "RIGHT_ASCENSION", "DECLINATION"])
    for tile, part in enumerate([rows[:10], rows[10:]]):
        part.write(tmp_path / f"EUC_MER_FINAL-CAT_TILE{tile}-AB_2024_00.00.fits")
        for kind in "MER_FINAL-MORPH-CAT", "MER_FINAL-CUTOUTS-CAT", "PHZ_PHZCAT":
            part[["OBJECT_ID"]].write(tmp_path / f"EUC_{kind}_TILE{tile}-CD_2024_00.00.fits")
    assert set(scores_by_id(survey.search(tmp_path / "run", catalog=tmp_path))) == {
        *rows["OBJECT_ID"]
    }


def test_the_footprint_is_the_sky_with_data_less_the_mask(survey, tmp_path):
    write_tiles(tmp_path / "tiles")
    with fits.open(tmp_path / "tiles/tile0_r.fits", "update") as hdus:
        hdus[0].data[:250, :200] = np.nan
        blank, good = WCS(hdus[0].header).pixel_to_world([100, 100], [100, 400])
    options = {"model": survey.folder / "model", "mask": survey.folder / "star.reg", "top": 1}
    run = lensfinder.search(tmp_path / "tiles", tmp_path / "run", block_px=400, **options)
    lensfinder.export(run, footprint=tmp_path / "sky.fits")
    moc = MOC.load(tmp_path / "sky.fits")
    expected = SKY_ARCSEC2 - np.pi * 30**2 - 50 * 40
    assert moc.sky_fraction * 41253 * 3600**2 == pytest.approx(expected, rel=0.01)
    assert list(moc.contains_skycoords(SkyCoord([CENTRE, blank, good]))) == [False, False, True]
    assert fits.getval(tmp_path / "sky.fits", "MASK", 1) == "star.reg"
