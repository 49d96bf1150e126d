"""What users stored with the release opens whole, and their models give the same results."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import Table

import lensfinder
from lensfinder.flags import Flag
from lensfinder_core.preprocessing import galaxy
from tests.released import outputs

RUNS = ("run", "run-old-chunks", "run-no-wcs")
SCHEMES = ("polar-asinh-1", "foveated-asinh-1", "full-field-asinh-1", "full-field-linear-1")
# Processors round float32 differently.
CLOSE = {"abs": 2e-3, "nan_ok": True}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """For the tests that change nothing in it."""
    return outputs.unpack(tmp_path_factory.mktemp("stored"))


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """The archive, beside a lensfinder that ships other weights under the same names."""
    stored = outputs.unpack(tmp_path)
    monkeypatch.setattr(
        "lensfinder.bundles.bundle.shipped_folder", lambda name: stored / "models/polar"
    )
    return stored


def expected(stored, name):
    return json.loads((stored / f"expected/{name}.json").read_text())


def assert_same(found, pinned, **tolerance):
    for name, values in pinned.items():
        assert list(found[name]) == pytest.approx(values, **tolerance or CLOSE), name


def test_the_shipped_models_give_their_pinned_outputs(stored):
    found = outputs.shipped_outputs(stored)
    for name, pinned in json.loads(outputs.SHIPPED_OUTPUTS.read_text()).items():
        assert found[name]["weights"] == pinned.pop("weights"), outputs.__doc__
        assert_same(found[name], pinned)


@pytest.mark.parametrize(
    ("name", "kind"), [("polar", "ground"), ("dihedral", "space"), ("compact", "space")]
)
def test_a_users_model_gives_the_same_outputs(stored, name, kind):
    model, pinned = stored / f"models/{name}", expected(stored, "models")[name]
    assert np.ptp(pinned["score"]) > 50 * CLOSE["abs"]
    assert_same(outputs.model_outputs(stored, model, kind), pinned)
    assert lensfinder.models(model)["members"][0] == 2


@pytest.mark.parametrize("name", ["baseline", "residual", "views", "invariant"])
def test_weights_for_the_papers_networks_give_the_same_scores(stored, tmp_path, name):
    pinned = expected(stored, "models")[name]
    model = outputs.seeded_model(tmp_path / name, pinned["manifest"], pinned["shapes"])
    found = outputs.model_outputs(stored, model, "space")
    assert found["score"] == pytest.approx(pinned["score"], rel=1e-3, abs=2e-3)


@pytest.mark.parametrize("kind", outputs.STAMPS)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_preprocessing_scheme_never_changes(stored, scheme, kind):
    with np.load(stored / "expected/schemes.npz") as pinned:
        found = outputs.scheme_outputs(stored, scheme, kind)
        np.testing.assert_allclose(found, pinned[f"{scheme} {kind}"], rtol=1e-3, atol=2e-3)


def test_the_pin_notices_a_changed_constant(stored, monkeypatch):
    monkeypatch.setattr(galaxy, "GALAXY_SCATTER", 2 * galaxy.GALAXY_SCATTER)
    with pytest.raises(AssertionError, match="score"):
        test_a_users_model_gives_the_same_outputs(stored, "polar", "ground")
    with pytest.raises(AssertionError, match="tolerance"):
        test_a_preprocessing_scheme_never_changes(stored, "polar-asinh-1", "space")


def test_a_labelled_set_gives_the_same_figures(stored):
    found = lensfinder.evaluate(stored / "labelled", model=stored / "models/dihedral")
    pinned = expected(stored, "models")["evaluate"]
    values = {(row["domain"], row["metric"]): row["value"] for row in found}
    keys = list(zip(pinned["domain"], pinned["metric"], strict=True))
    assert [values[key] for key in keys] == pytest.approx(pinned["value"], **CLOSE)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reads_as_it_did(upgraded, tmp_path, name):
    run, pinned = lensfinder.Run.open(upgraded / name), expected(upgraded, name)
    status = lensfinder.status(run, verify=True).meta
    assert {key: status[key] for key in pinned["status"]} == pinned["status"]
    assert not status["damaged"]
    assert_same(run.candidates(), pinned["candidates"], abs=0, nan_ok=True)
    everything, rates = lensfinder.export(run, all=True), pinned["all"].pop("fpr")
    assert_same(everything, pinned["all"], abs=0)
    # Without its model, a simulated null is known only at the levels that the ranking stored.
    assert np.all((rates <= everything["fpr"]) & (everything["fpr"] < 1.15 * np.array(rates)))

    pixels = run.stamps(pa.concat_tables(run.scored()).sort_by("id")).pixels
    assert np.nansum(np.abs(pixels), axis=(1, 2, 3)) == pytest.approx(pinned["stamp_sums"])
    best = lensfinder.export(run, out=tmp_path / "out.fits", cutouts=tmp_path / "cutouts")
    assert len(fits.getdata(tmp_path / "out.fits")) == len(best)
    assert len(list(tmp_path.glob("cutouts/*.fits"))) == len(best)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_graded_ranked_and_reported_further(upgraded, tmp_path, name):
    run, pinned = upgraded / name, expected(tmp_path, name)["candidates"]
    if name != "run-no-wcs":
        # Their stamps are stored, whatever the names of the chunks.
        shutil.rmtree(tmp_path / "tiles")
    lensfinder.report(run)
    assert (run / "report.html").read_text().count('alt="Rank') == 2 * len(pinned["id"])

    (tmp_path / "sheet.csv").write_text(f"id,grade\n{pinned['id'][3]},C\n")
    grades = lensfinder.grade(run, import_=tmp_path / "sheet.csv", grader="third")
    assert len(grades) == 7
    candidates = lensfinder.rank(run, top=4, null="survey")
    assert list(candidates["id"]) == pinned["id"][:4]
    assert list(candidates["theta_e_arcsec"]) == pinned["theta_e_arcsec"][:4]
    assert list(candidates["grades"]) == [
        *("A (first); B (second)", "B (first); N (second)"),
        *("C (first)", "N (first); C (third)"),
    ]


def test_a_run_whose_model_is_gone_keeps_its_options_thresholds_and_rates(upgraded):
    def thresholds():
        return json.loads((run / "thresholds.json").read_text())["thresholds"][1:]

    run, pinned = upgraded / "run", expected(upgraded, "run")["candidates"]
    before = [row["threshold"] for row in thresholds()]
    # A wide ring now gathers a piece that the release left apart.
    pinned["flags"][4] |= Flag.MERGED.value
    for _ in range(2):
        assert_same(lensfinder.rank(run), pinned, abs=0, nan_ok=True)
        assert [row["threshold"] for row in thresholds()] == before


def test_what_needs_a_lost_model_says_how_to_give_it(upgraded, caplog):
    run = upgraded / "run-no-wcs"
    shutil.move(upgraded / "models/polar", upgraded / "elsewhere")
    assert not lensfinder.status(run, verify=True).meta["damaged"]
    assert np.isnan(lensfinder.rank(run, top=7)["theta_e_arcsec"]).sum() == 2
    assert f"{run}/models/" in caplog.text
    for command, arguments in (("completeness", [run]), ("adapt", [run, upgraded / "adapted"])):
        with pytest.raises(lensfinder.InputError, match=r"models/, or search again with --model"):
            getattr(lensfinder, command)(*arguments)
    shutil.copytree(upgraded / "elsewhere", run / "models/mine")
    assert np.isfinite(lensfinder.rank(run)["theta_e_arcsec"]).all()


def places(run):
    rows = lensfinder.export(run, all=True)
    return {(round(row["x"]), round(row["y"])): row["grades"] for row in rows if row["grade"]}


def test_stored_grades_keep_their_galaxies_through_a_renumbered_catalog(upgraded):
    run, listed = upgraded / "run-old-chunks", Table.read(upgraded / "catalog.csv")
    graded, saves = places(run), {path: path.read_bytes() for path in run.glob("grades/*")}
    listed["id"] = listed["id"][::-1].copy()
    listed.write(upgraded / "renumbered.csv")
    lensfinder.search(upgraded / "tiles", run, catalog=upgraded / "renumbered.csv")
    assert places(run) == graded
    assert len(graded) == 4
    assert all(path.read_bytes() == data for path, data in saves.items())


def test_grades_that_the_release_had_lost_are_found_by_the_position_in_their_id(upgraded):
    run = upgraded / "run"
    graded, lost = places(run), expected(upgraded, "run")["candidates"]["id"][0]
    for path in run.glob("grades/*"):
        path.write_text(path.read_text().replace(str(lost), str(lost + 1)))
    assert places(run) == graded
