import shutil

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from scipy.spatial import KDTree

import lensfinder
from lensfinder import InputError
from lensfinder.adaptation import tuning, validation
from lensfinder.adaptation.regions import divide
from lensfinder.bundles.bundle import load_bundle
from lensfinder.cli import main
from lensfinder.flags import Flag
from lensfinder.storage.grades import Grade, record_grades
from lensfinder.storage.rankings import stored_ranking
from lensfinder_core.sky import ARCSEC, positions
from tests.searching import untrained_model, write_tiles

QUICK = {"examples": 100, "steps": 2}


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sky")
    lensfinder.simulate(folder, kind="survey", bands="g,r,j", tiles=1, tile_px=1300, seed=1)
    return folder


@pytest.fixture(scope="module")
def untrained(sky, tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    model = untrained_model(folder / "model")
    return lensfinder.search(sky, folder / "run", model=model, keep="candidates")


@pytest.fixture
def run(untrained, tmp_path):
    return lensfinder.Run.open(shutil.copytree(untrained.folder.path, tmp_path / "run"))


def column(table, name):
    return table[name].to_numpy()


def test_an_untrained_model_learns_and_whole_regions_leave_the_null(
    sky, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(tuning, "LEARNING_RATE", 0.03)  # that of a network that knows nothing
    before = run.folder.sizes()
    table = lensfinder.adapt(run, tmp_path / "model", examples=600, steps=200)
    assert run.folder.sizes() == before
    assert table["missed_after"].mean() < table["missed_before"].mean() - 0.05
    model = load_bundle(tmp_path / "model")
    base = run.bundle().arrays("committee")
    assert all(np.array_equal(model.arrays("committee")[key], base[key]) for key in base)
    assert len(model.manifest.weights) == len(run.bundle().manifest.committee) + 1
    conditions = model.manifest.recipe["adaptation"]["conditions"]["r"]
    true_fwhm = fits.getval(sky / "tiles/mock000x000_r.fits", "SIM_FWHM")
    assert conditions["psf_fwhm_arcsec"] == pytest.approx(true_fwhm, rel=0.04)
    assert f"model is {table.meta['verdict']}" in (tmp_path / "model/README.md").read_text()
    assert len(model.null_scores(("g", "r"))) == 600

    held_out = divide(run, seed=0).filter(pa.compute.field("held_out"))
    again = lensfinder.search(sky, run.folder.url, model=tmp_path / "model", top=5, null="survey")
    objects = pa.concat_tables(again.scored(["id", "flags"]))
    free = objects.filter((column(objects, "flags") & Flag.TRAINED_ON) == 0)
    assert set(column(free, "id")) == set(column(held_out, "id"))
    assert stored_ranking(again).null.size == len(held_out) == table["null_size"][0]
    assert not set(column(divide(again, seed=1).filter(pa.compute.field("null")), "id")) - set(
        column(free, "id")
    )


def test_no_training_stamp_shows_a_held_out_object(run):
    objects = divide(run, seed=3)
    points, held_out, usable = (
        positions(objects),
        *(column(objects, c) for c in ("held_out", "usable")),
    )
    assert held_out.mean() == pytest.approx(0.3, abs=0.05)
    assert usable.mean() > 0.45
    assert KDTree(points[held_out]).query(points[usable])[0].min() > 10 * ARCSEC


def test_grades_and_known_lenses_decide_what_counts_as_a_non_lens(sky, run, tmp_path):
    objects = divide(run, seed=0)
    ids, usable, held_out = (column(objects, c) for c in ("id", "usable", "held_out"))
    lens, plain, doubtful, known = ids[usable][[0, 80, 160, 240]]
    best, unseen = ids[column(objects, "score").argmax()], ids[held_out][0]
    letters = {lens: "A", plain: "N", doubtful: "C", unseen: "B"}
    record_grades(run.folder, [Grade(id=str(i), grader="x", grade=g) for i, g in letters.items()])
    (row,) = objects.filter(ids == known).to_pylist()
    (tmp_path / "known.csv").write_text(f"name,ra,dec\nknown,{row['ra']},{row['dec']}\n")
    lensfinder.rank(run, known=tmp_path / "known.csv")
    rows = {row["id"]: row for row in divide(run, seed=0).to_pylist()}
    assert [rows[i]["usable"] for i in (lens, plain)] == [True, True]
    assert not any(rows[i]["usable"] or rows[i]["null"] for i in (doubtful, known, unseen))
    assert not rows[best]["usable"]

    table = lensfinder.adapt(run, tmp_path / "model", **QUICK)
    examples = load_bundle(tmp_path / "model").manifest.recipe["adaptation"]["examples"]
    assert (examples["graded lenses"], examples["graded non-lenses"]) == (1, 1)
    assert table["count"][table["lenses"] == validation.GRADED].tolist() == [1]
    assert table["count"][table["lenses"] == validation.KNOWN].tolist() == [1]


@pytest.mark.parametrize(
    ("count", "lost", "expected"), [(1, 1, False), (40, 8, False), (40, 25, True)]
)
def test_only_a_heavy_loss_of_graded_lenses_makes_a_model_worse(count, lost, expected):
    null = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)
    scores = np.full((count, 2), 9, np.float32)
    scores[:lost, 1] = -9
    rows = validation.compare(
        null, {validation.GRADED: validation.ScoredLenses(scores, np.arange(count))}, seed=0
    )
    assert (validation.verdict(rows) == "worse") == expected


def test_a_model_for_new_bands_searches_them_and_keeps_its_radii(sky, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "RADIUS_CANDIDATES", 20)
    run = lensfinder.search(sky, tmp_path / "run", keep="candidates", max_mag=23, top=3)
    assert run.record.bands == ("g", "r")
    options = ["--bands", "g,R,J", "--examples", "50", "--steps", "2"]
    with pytest.raises(SystemExit, match="0"):
        main(["adapt", str(tmp_path / "run"), "--out", str(tmp_path / "grj"), *options])
    again = lensfinder.search(sky, tmp_path / "run", model=tmp_path / "grj", max_mag=21, top=3)
    assert again.record.bands == ("g", "r", "j")
    assert np.isfinite(again.candidates()["theta_e_arcsec"]).all()


def test_a_model_that_learned_nothing_is_called_no_better(run, tmp_path, capsys):
    options = ["--out", str(tmp_path / "model"), "--examples", "100", "--steps", "1"]
    with pytest.raises(SystemExit, match="0"):
        main(["adapt", run.folder.path, *options])
    printed = capsys.readouterr().out
    assert "Keep to untrained-0" in printed
    assert "To use it" not in printed


@pytest.mark.parametrize(
    ("painted_gain", "whole_gain", "expected"),
    [
        (1, 1, "better"),
        (1, 0, "no better"),
        (0, 0, "no better"),
        (0, 1, "no better"),
        (1, -1, "worse"),
    ],
)
def test_the_verdict_follows_separation_and_not_the_scale_of_scores(
    painted_gain, whole_gain, expected
):
    random = np.random.default_rng(0)

    def pairs(count, mean, gain):
        before = random.normal(mean, 1, count)
        return np.column_stack([before, 3 * (before + gain) + 7]).astype(np.float32)

    lenses = {
        name: validation.ScoredLenses(pairs(500, 2.5, gain), np.arange(500) // 5)
        for name, gain in ((validation.PAINTED, painted_gain), (validation.WHOLE, whole_gain))
    }
    rows = validation.compare(pairs(3000, 0, 0), lenses, seed=0)
    assert [row["rate"] for row in rows] == [1e-2, 1e-3] * 2
    assert rows[0]["missed_before"] == pytest.approx(0.43, abs=0.08)
    assert validation.verdict(rows) == expected


def test_what_cannot_be_adapted_is_refused_and_nothing_is_written(run, tmp_path):
    with pytest.raises(InputError, match=r"asks for y, and the tile .*mock000x000 has g, r, J"):
        lensfinder.adapt(run, tmp_path / "model", bands="r,y")
    with pytest.raises(InputError, match="steps"):
        lensfinder.adapt(run, tmp_path / "model", steps=0)
    with pytest.raises(InputError, match="new or empty folder"):
        lensfinder.adapt(run, run.record.model.location)
    write_tiles(tmp_path / "small", columns=((0, 150),), width=150, height=150)
    small = lensfinder.search(tmp_path / "small", tmp_path / "r", model=run.record.model.location)
    with pytest.raises(InputError, match="too few bright galaxies"):
        lensfinder.adapt(small, tmp_path / "model", psf_fwhm=0.6)
    assert not (tmp_path / "model").exists()
