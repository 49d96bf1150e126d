"""Tables and arrays in place of paths, and what a run shows of itself."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray
from astropy.coordinates import SkyCoord
from astropy.table import QTable, Table

import lensfinder
from lensfinder.errors import InputError
from lensfinder.storage.labelled import write_labelled
from tests.searching import scores_by_id, untrained_model, write_tiles, written_at


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    rows, model = write_tiles(folder / "tiles")[:30], untrained_model(folder / "model")

    def search(out, catalog, **options):
        options |= {"model": model, "top": 5, "device": "cpu"}
        return lensfinder.search(folder / "tiles", out, catalog=catalog, **options)

    rows["size"] = np.arange(30.0)
    rows["size"].unit = "arcsec"
    run = search(folder / "run", rows, keep_columns="size", known=rows[:2])
    return SimpleNamespace(folder=folder, rows=rows, model=model, search=search, run=run)


def test_a_table_is_searched_with_its_units_and_a_repeat_scores_nothing_again(survey):
    assert set(scores_by_id(survey.run)) == set(survey.rows["id"])
    assert survey.run.candidates()["size"].unit == "arcsec"
    assert survey.run.record.settings["catalog"] == "<catalog>"
    before = written_at(survey.folder / "run", "units/*/scores.parquet")
    survey.search(survey.folder / "run", survey.rows, keep_columns="size")
    assert before
    assert written_at(survey.folder / "run", "units/*/scores.parquet") == before


@pytest.mark.parametrize("form", ["pandas", "skycoord", "header", "several"])
def test_every_kind_of_table_names_the_same_objects(survey, tmp_path, form):
    rows, options = survey.rows[:4], {}
    places = SkyCoord(rows["ra"], rows["dec"], unit="deg")
    if form == "pandas":
        kinds = {"type": pd.Categorical(["DEV"] * 4), "n": pd.array([1, None, 3, 4], "Int64")}
        table = rows.to_pandas().assign(**kinds, note="x").set_index("id")
        options = {"where": "type == 'DEV' and note != 'y'", "keep_columns": "type,n,note"}
    elif form == "skycoord":
        table = QTable({"id": rows["id"], "where": places.galactic})
    elif form == "header":
        old = {"id": rows["id"], "ra": places.fk4.ra.deg, "dec": places.fk4.dec.deg}
        table = Table(old, meta={"RADESYS": "FK4", "EQUINOX": 1950})
    else:
        table = [rows[:3].to_pandas(), rows[3]]
    found, expected = (
        scores_by_id(survey.search(tmp_path, table, **options)),
        scores_by_id(survey.run),
    )
    assert found == pytest.approx({key: expected[key] for key in rows["id"]}, abs=1e-3)


def test_a_run_remembers_known_lenses_and_a_null_from_memory_and_takes_grades(survey, tmp_path):
    run = survey.search(tmp_path / "run", survey.rows[:6])
    everything = lensfinder.export(run, all=True)
    place = SkyCoord(everything["ra"][0], everything["dec"][0], unit="deg")
    lensfinder.rank(run, known=place, null=everything[2:].to_pandas())
    lensfinder.grade(
        run, import_=pd.DataFrame({"id": everything["id"][:1], "grade": "B"}), grader="x"
    )
    best = lensfinder.rank(run, top=2)
    assert [bool(name) for name in best["known"]] == [True, False]
    assert (best["grade"][0], best.meta["NULLSIZE"]) == ("B", 4)


def test_a_wrong_table_is_named_by_its_option_and_leaves_nothing(survey, tmp_path):
    with pytest.raises(InputError, match=r"^<catalog>: found no ra column"):
        lensfinder.inspect(survey.folder / "tiles", catalog=Table({"a": [1]}), model=survey.model)
    with pytest.raises(InputError, match="found no right ascension"):
        survey.search(tmp_path, survey.rows, known=Table({"a": [1]}))
    with pytest.raises(InputError, match="`catalog` is a ndarray"):
        survey.search(tmp_path, np.ones((3, 2)))
    with pytest.raises(InputError, match="Save the table"):
        lensfinder.inspect(survey.folder / "tiles", catalog=survey.rows, write=tmp_path / "s.toml")
    assert not list(tmp_path.rglob("*.*"))


def test_stamps_of_any_rows_score_as_they_did_in_the_search(survey):
    rows = lensfinder.export(survey.run, all=True)[[20, 0, 20, 3]]
    pixels = survey.run.stamps(rows).pixels
    np.testing.assert_array_equal(survey.run.stamps(rows.to_pandas()).pixels, pixels)
    np.testing.assert_array_equal(
        survey.run.stamps(survey.run.candidates()[3]).pixels[0], pixels[3]
    )
    assert len(survey.run.stamps(rows[:0]).pixels) == 0
    options = {"model": survey.model, "bands": "r", "pixel_scale": 0.2}
    hidden = np.ma.array(np.nan_to_num(pixels[:, 1], nan=1e6), mask=np.isnan(pixels[:, 1]))
    for given in pixels[:, 1], list(hidden):
        scored = lensfinder.score(given, **options)
        assert list(scored["score"]) == pytest.approx(list(rows["score"]), abs=1e-3)
        assert (scored["file"][0], list(scored["index"])) == ("<array>", [0, 1, 2, 3])
    with pytest.raises(InputError, match="no object with the id 7"):
        survey.run.stamps(Table({"id": [7]}))


def test_a_run_shows_its_summary_and_a_gallery(survey):
    assert "Objects: 30, of which 30 are scored." in survey.run._repr_html_()
    assert "top 5: score &gt;=" in survey.run._repr_html_()
    rows = lensfinder.export(survey.run, all=True)[[9, 1]]
    for axes, name in zip(survey.run.show(rows).axes, rows["name"], strict=True):
        assert name in [text.get_text() for text in axes.texts]
    assert len(survey.run.show().axes) == 5


def test_xarray_opens_the_stamps_of_a_run_and_of_a_labelled_set(survey, tmp_path):
    stamps = xarray.open_zarr(
        next(survey.folder.glob("run/units/*/stamps.zarr")), consolidated=False
    )
    assert stamps["pixels"].dims == ("object", "band", "y", "x")
    assert float((stamps["pixels"] / stamps["noise"]).max()) > 10
    batch = np.ones((2, 1, 101, 101), "f4"), {"is_lens": np.array([True, False])}
    write_labelled(
        str(tmp_path / "set.zarr"), [batch], count=2, bands=["r"], pixel_scale_arcsec=0.2
    )
    assert xarray.open_zarr(tmp_path / "set.zarr", consolidated=False)["is_lens"].dims == (
        "object",
    )


def test_the_flags_resolve_after_a_bare_import():
    subprocess.run(
        [sys.executable, "-c", "import lensfinder; lensfinder.flags.Flag.EDGE"], check=True
    )
