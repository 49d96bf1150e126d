import numpy as np
import pytest

import lensfinder
from lensfinder.cli import main
from lensfinder.options import Reading
from lensfinder.surveys.options import SETTING_NAMES, SurveyOptions
from lensfinder.surveys.survey import load_survey
from tests.fits_files import SHAPE, noise, wcs_cards, write_image
from tests.searching import untrained_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def folder(tmp_path):
    write_image(tmp_path / "data/a_r.fits", wcs=wcs_cards(angle=90, mirrored=True), MAGZERO=30)
    write_image(tmp_path / "data/a_r_wht.fits", np.ones(SHAPE))
    write_image(tmp_path / "data/a_z.fits")
    write_image(tmp_path / "data/a_psf.fits")
    return tmp_path / "data"


def test_every_file_is_accounted_for(folder, model):
    table = lensfinder.inspect(folder, model=model)
    rows = {row["file"].rpartition("/")[2]: row for row in table}
    assert {name: row["use"] for name, row in rows.items()} == {
        "a_r.fits": "image",
        "a_r_wht.fits": "weight",
        "a_z.fits": "unused",
        "a_psf.fits": "ignored",
    }
    facts = "tile", "band", "hdu", "orientation", "noise", "zero_point", "zero_point_source"
    assert [rows["a_r.fits"][key] for key in facts] == [
        "a",
        "r",
        0,
        "up is +90 deg from north, mirrored",
        "weight in a_r_wht.fits HDU 0",
        30,
        "MAGZERO",
    ]
    assert table.meta["area_deg2"] == pytest.approx(200 * 240 * (0.2 / 3600) ** 2)


def test_a_catalogs_rows_are_counted(folder, model, tmp_path):
    (tmp_path / "c.csv").write_text("id,ra,dec\n1,150,2\n1,150,2\n2,,\n")
    meta = lensfinder.inspect(folder, model=model, catalog=tmp_path / "c.csv").meta
    assert (meta["objects"], meta["disk_bytes"]) == (1, 4 * 101**2)
    assert meta["catalog_dropped"] == {"duplicate id": 1, "no position": 1}


def test_the_written_file_gives_the_same_survey_and_replaces_nothing(folder, model, tmp_path):
    path = tmp_path / "survey.toml"
    lensfinder.inspect(folder, model=model, write=path, max_mag=22, use_bands="r")
    assert load_survey(path) == load_survey(folder, max_mag=22, use_bands="r")
    with (tmp_path / "survey.toml").open("a") as file:
        file.write("# mine\n")
    with pytest.raises(lensfinder.InputError, match="was edited"):
        lensfinder.inspect(folder, model=model, write=path)
    assert path.read_text().endswith("# mine\n")


def test_the_command_shows_the_good_tiles_and_names_the_option_for_the_rest(folder, model, capsys):
    write_image(folder / "b.fits", noise((2, *SHAPE)))
    with pytest.raises(SystemExit) as stopped:
        main(["inspect", str(folder), "--model", model])
    printed = capsys.readouterr()
    assert stopped.value.code == 2
    assert "zero point 30.00 (MAGZERO)" in printed.out
    assert "--bands g,r" in printed.err


def test_each_option_on_reading_is_a_setting_of_a_survey_file():
    settings = {SETTING_NAMES.get(name, name) for name in Reading.__annotations__}
    assert settings - SurveyOptions.model_fields.keys() == {"exclude", "mask", "within"}
