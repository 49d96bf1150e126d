"""A table of scores is a null only for the weights that gave them."""

import json

import numpy as np
import pytest
from astropy.table import Table

import lensfinder
from lensfinder.bundles.bundle import load_bundle, save_bundle
from tests.scored_runs import make_run, objects
from tests.searching import untrained_model, write_tiles


def test_scores_of_other_weights_by_the_same_name_are_refused_before_the_search(tmp_path):
    write_tiles(tmp_path / "tiles", columns=[(0, 200)], width=200, height=200)
    own, other = (untrained_model(tmp_path / f"model{seed}", seed=seed) for seed in (0, 1))
    save_bundle(other, load_bundle(own).manifest, base=load_bundle(other))
    np.save(tmp_path / "blanks.npy", np.random.default_rng(0).normal(size=(6, 101, 101)))

    def search(scored_by):
        null = tmp_path / "null.csv"
        lensfinder.score(tmp_path / "blanks.npy", null, model=scored_by, bands="r", pixel_scale=0.2)
        return lensfinder.search(tmp_path / "tiles", tmp_path / "run", model=own, null=null, top=1)

    with pytest.raises(lensfinder.InputError, match=r"null\.csv.*another"):
        search(other)
    assert not (tmp_path / "run").exists()
    assert search(own).candidates()["null"][0] == "file:null.csv"


@pytest.mark.parametrize("extension", ["csv", "fits"])
def test_an_export_is_a_null_for_its_own_model_alone(tmp_path, extension):
    blank = make_run(tmp_path / "blank", [objects(400, seed=1)])
    lensfinder.export(blank, out=(null := tmp_path / f"all.{extension}"), all=True)
    assert len(lensfinder.rank(make_run(tmp_path / "a", [objects(400)]), null=null, top=2)) == 2
    with pytest.raises(lensfinder.InputError, match="another"):
        lensfinder.rank(make_run(tmp_path / "b", [objects(400)], model="other"), null=null)


def test_an_export_that_names_no_weights_must_agree_with_the_run(tmp_path):
    run = make_run(tmp_path / "run", [objects(400)])
    table = lensfinder.export(run, all=True)["id", "ra", "dec", "score", "fpr", "null"]
    table.write(null := tmp_path / "all.csv")
    assert len(lensfinder.rank(run, null=null)) == 4
    with pytest.raises(lensfinder.InputError, match="no model_fingerprint"):
        lensfinder.rank(make_run(tmp_path / "other", [objects(400, seed=1)]), null=null)


@pytest.mark.parametrize(
    ("named", "model", "accepted"),
    [("mine", "mine", True), ("theirs", "mine", False), ("ground", "ground", False)],
)
def test_a_name_alone_is_trusted_unless_a_release_has_reused_it(tmp_path, named, model, accepted):
    run = make_run(tmp_path / "run", [objects(400)], model=model)
    Table({"score": np.arange(300.0), "model": [named] * 300}).write(null := tmp_path / "null.csv")
    if accepted:
        lensfinder.rank(run, null=null)
        assert "which weights" in json.loads(run.folder.read("thresholds.json"))["notes"][0]
    else:
        with pytest.raises(lensfinder.InputError, match=f"another model \\({named}"):
            lensfinder.rank(run, null=null)
