import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import lensfinder
from tests.searching import sky, untrained_model, write_tiles


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_model(tmp_path_factory.mktemp("model"))


def test_a_runs_stamps_score_as_they_did_in_the_search(tmp_path, model):
    write_tiles(tmp_path / "tiles", columns=[(0, 400)])
    run = lensfinder.search(tmp_path / "tiles", tmp_path / "run", model=model)
    scores = lensfinder.score(list(tmp_path.glob("run/units/*/stamps.zarr")), model=model)
    (searched,) = run.scored(["score"])
    np.testing.assert_array_equal(scores["score"], searched["score"])


def test_a_blank_cutout_gets_no_score_and_the_others_get_radii(tmp_path, caplog):
    pixels = sky()[0]
    stack = np.stack([pixels[20:121, 20:121], np.zeros((101, 101)), pixels[65:166, 65:166]])
    np.save(tmp_path / "stack.npy", stack[:, None])
    lensfinder.score(tmp_path / "stack.npy", tmp_path / "scores.csv", pixel_scale=0.2)
    table = Table.read(tmp_path / "scores.csv")
    assert table.colnames[:4] == ["file", "score", "theta_e_arcsec", "theta_e_err_arcsec"]
    for name in table.colnames[1:4]:
        assert list(np.isfinite(np.ma.filled(table[name], np.nan))) == [True, False, True]
    assert set(table["model"]) == {"ground"}
    assert "no measurable noise" in caplog.text


def test_a_cutout_is_never_overwritten_by_the_scores(tmp_path, model):
    fits.writeto(tmp_path / "a.fits", sky()[0][:101, :101])
    with pytest.raises(lensfinder.InputError, match="is an input"):
        lensfinder.score(tmp_path, tmp_path / "a.fits", model=model, pixel_scale=0.2)
    assert fits.getdata(tmp_path / "a.fits").shape == (101, 101)
