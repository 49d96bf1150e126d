import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import lensfinder
from lensfinder import InputError
from lensfinder.cli import main
from lensfinder.simulation.truth import lenses_among, planted_lenses
from lensfinder.storage.labelled import LabelledSet

SMALL = {"kind": "survey", "bands": "r", "tiles": 2, "tile_px": 500, "overlap_px": 200}


def tile(folder, column, band="r"):
    return fits.getdata(folder / f"tiles/mock000x00{column}_{band}.fits", header=True)


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_seed_gives_the_same_survey_and_another_seed_another(tmp_path):
    for name, seed in [("a", 3), ("b", 3), ("c", 4)]:
        lensfinder.simulate(tmp_path / name, seed=seed, **SMALL)
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert (tmp_path / "a/truth.csv").read_bytes() != (tmp_path / "c/truth.csv").read_bytes()


@pytest.mark.parametrize("population", ["training", "unfamiliar"])
def test_overlapping_tiles_show_one_sky_under_their_own_noise(tmp_path, population):
    truth = lensfinder.simulate(tmp_path, depth=30, population=population, **SMALL)
    (left, left_header), (right, right_header) = tile(tmp_path, 0), tile(tmp_path, 1)
    place = WCS(left_header).pixel_to_world(310, 40)
    assert WCS(right_header).world_to_pixel(place) == pytest.approx((10, 40))
    left, right = left[:, 300:], right[:, :200]
    bright = left > 1
    assert bright.sum() > 50
    assert np.nanmedian(np.abs(right[bright] / left[bright] - 1)) < 0.02
    assert np.nanmedian(np.abs(left - right)) == pytest.approx(0.6745 * 2**0.5 * 0.01, rel=0.05)
    assert len(set(truth["id"])) == len(truth)
    assert ("polar_ring" in truth["kind"]) == (population == "unfamiliar")


def test_the_truth_table_says_where_the_lenses_are(tmp_path):
    truth = lensfinder.simulate(tmp_path, lens_fraction=0.5, depth=30, **SMALL | {"tiles": 1})
    lenses = Table.read(tmp_path / "lenses.csv")
    assert lenses["id"].tolist() == truth["id"][truth["is_lens"]].tolist()
    assert np.isfinite(truth["theta_e_arcsec"]).tolist() == truth["is_lens"].tolist()
    pixels, header = tile(tmp_path, 0)
    x, y = np.round(WCS(header).world_to_pixel_values(lenses["ra"], lenses["dec"])).astype(int)
    assert len(lenses) > 4
    assert np.nanmin(pixels[y, x]) > 0.03


def test_stamps_are_labelled_and_do_not_depend_on_how_many_are_drawn(tmp_path):
    options = {"bands": "g,z", "depth": 30, "seed": 2}
    lensfinder.simulate(tmp_path, count=5, **options)
    few = LabelledSet(tmp_path).read(np.arange(5))
    truth = lensfinder.simulate(tmp_path, count=40, **options)
    stored = LabelledSet(tmp_path)
    assert (len(stored), stored.bands) == (40, ("g", "z"))
    np.testing.assert_allclose(stored.read(np.arange(5)), few, rtol=1e-3, atol=1e-4)
    assert stored.truth["is_lens"].tolist() == truth["is_lens"].tolist()
    assert (truth["theta_e_arcsec"][truth["is_lens"]] > 0.3).all()
    assert 8 < truth["is_lens"].sum() < 30


def test_a_second_simulation_replaces_its_own_files_and_no_others(tmp_path):
    lensfinder.simulate(tmp_path, **SMALL)
    (tmp_path / "tiles/mine.fits").write_text("mine")
    lensfinder.simulate(tmp_path, **SMALL | {"tiles": 1, "bands": "g"})
    names = sorted(path.name for path in (tmp_path / "tiles").iterdir())
    assert names == ["mine.fits", "mock000x000_g.fits"]


@pytest.mark.parametrize("name", ["truth.csv", "simulation.json", "tiles/mock000x001_r.fits"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, name):
    (tmp_path / "tiles").mkdir()
    (tmp_path / name).write_text("{}")
    before = files(tmp_path)
    with pytest.raises(InputError, match=name):
        lensfinder.simulate(tmp_path, **SMALL)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bands": "g,q"}, "expected some of u, g"),
        ({"tiles": 3}, "--tiles applies only with --kind survey"),
        ({"kind": "survey", "count": 3}, "--count applies only"),
        ({"kind": "survey", "tile_px": 200}, "half of --tile-px"),
        ({"kind": "survey", "tile_px": 50_000}, "8192"),
        ({"lens_fraction": 2}, "lens_fraction"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        lensfinder.simulate(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_demo_finds_its_lenses_and_can_be_run_again(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    first = lensfinder.demo(tmp_path, tiles=2).candidates()
    found = lenses_among(first[:10], planted_lenses(tmp_path / "survey"))
    assert found >= 7
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(tmp_path), "--tiles", "2"])
    assert f"{found} of the top 10 candidates are planted lenses" in capsys.readouterr().out
    assert lensfinder.Run.open(tmp_path).candidates()["id"].tolist() == first["id"].tolist()
    assert (tmp_path / "report.html").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_demo_leaves_another_search_alone(tmp_path):
    lensfinder.simulate(tmp_path / "sky", **SMALL | {"tiles": 1})
    lensfinder.search(tmp_path / "sky", tmp_path / "run", until="stamps")
    before = files(tmp_path / "run")
    with pytest.raises(InputError, match="another survey"):
        lensfinder.demo(tmp_path / "run")
    assert files(tmp_path / "run") == before


@pytest.mark.parametrize("option", [{"kind": "survey"}, {"bands": "r"}, {"depth": 28}])
def test_a_challenge_preset_cannot_be_altered(tmp_path, option):
    with pytest.raises(lensfinder.InputError, match="as the challenge has them"):
        lensfinder.simulate(tmp_path, instrument="challenge-ground", **option)
