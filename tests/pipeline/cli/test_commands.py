import json
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import lensfinder
from lensfinder import cli
from tests.searching import untrained_model, write_tiles

COLUMNS = {
    *("id", "ra", "dec", "rank", "score", "probability", "score_spread", "fpr", "null"),
    *("theta_e_arcsec", "theta_e_err_arcsec", "tile", "flags"),
}


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            cli.main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_imports_nothing_heavy_and_a_whole_search_no_prefect(tmp_path):
    write_tiles(tmp_path / "tiles", columns=[(0, 200)], width=200, height=120)
    script = (
        "import sys, lensfinder.cli; lensfinder.cli.build_app();"
        "assert not {'torch', 'astropy', 'numpy', 'distributed', 'pydantic'} & set(sys.modules);"
        "assert lensfinder.flags.Flag.SCREENED;"
        "lensfinder.search('tiles', 'run', top=1); assert 'prefect' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
    assert (tmp_path / "run/report.html").exists()


def truncated(path):
    path.write_bytes(path.read_bytes()[:500_000])


def without_wcs(path):
    fits.writeto(path, fits.getdata(path), overwrite=True)


def far_infrared(path):
    fits.setval(path, "FILTER", value="W4")
    path.rename(path.with_name("tile0.fits"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "no such file"),
        (truncated, "truncated"),
        (lambda path: path.write_text("not an image"), "FITS"),
        (without_wcs, "--pixel-scale"),
        (far_infrared, "no band"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_run(command, tmp_path, spoil, cause):
    write_tiles(tmp_path / "tiles", columns=[(0, 900)])
    spoil(tmp_path / "tiles/tile0_r.fits")
    code, _, message = command("search tiles/tile0* --out run")
    assert (code, message.count("\n")) == (2, 1)
    assert cause in message
    assert "tile0" in message
    assert not (tmp_path / "run").exists()


def test_a_bad_tile_is_recorded_the_rest_finish_and_a_resume_takes_it_up(command, tmp_path):
    galaxies = write_tiles(tmp_path / "tiles")
    untrained_model(tmp_path / "model")
    truncated(tmp_path / "tiles/tile0_r.fits")
    code, _, message = command("search tiles --out run --model model")
    assert (code, "tile0_r.fits" in message) == (3, True)
    status = json.loads(command("status run --json")[1])
    assert status["tiles"] == {"done": 1, "failed": 1, "pending": 0}
    assert set(Table.read(tmp_path / "run/candidates.csv").colnames) >= COLUMNS
    assert (tmp_path / "run/report.html").exists()

    write_tiles(tmp_path / "tiles")
    assert command("search tiles --out run --model model")[0] == 0
    status = json.loads(command("status run --json --verify")[1])
    assert (status["scored"], status["failures"], status["damaged"]) == (len(galaxies), {}, [])


def test_an_image_without_wcs_is_searched_in_pixels(command, tmp_path):
    galaxies = write_tiles(tmp_path / "tiles", columns=[(0, 900)])
    without_wcs(tmp_path / "tiles/tile0_r.fits")
    assert command("search tiles --out run --pixel-scale 0.2")[0] == 0
    run = lensfinder.Run.open(tmp_path / "run")
    assert run.status()["scored"] == len(galaxies)
    assert all(np.isnan(table["ra"]).all() for table in run.scored())
