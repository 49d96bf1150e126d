import shutil

import numpy as np
import pytest
import torch
import zarr

import lensfinder
from lensfinder.bundles.bundle import load_bundle
from lensfinder.cli import main
from lensfinder.errors import InputError
from lensfinder.storage.labelled import LabelledSet, write_labelled
from lensfinder_core.schemes import SCHEMES
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.trainer import Trainer

TINY = {"members": 2, "shared_rounds": 1, "member_rounds": 2}
TINY |= {"stamps": 64, "steps": 2, "held_out": 100}
SPACE = {"instrument": "space", "radii": "without", **TINY}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("train") / "model"
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SPACE.items()]
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--out", str(out), *options])
    return out


@pytest.fixture(scope="module")
def stamps():
    return Simulator(INSTRUMENTS["space"], seed=9).draw(range(80))


@pytest.fixture
def labelled(stamps, tmp_path):
    batches = [(stamps.pixels.numpy(), stamps.truth)]
    write_labelled(tmp_path / "set", batches, count=80, bands=["vis"], pixel_scale_arcsec=0.1)
    return tmp_path / "set"


def test_a_model_has_distinct_members_a_null_and_a_card(model):
    bundle = load_bundle(model)
    first, second = (network.head.weight for network in bundle.networks())
    assert not first.equal(second)
    assert 70 < len(bundle.null_scores(["vis"])) < 100
    card = (model / "README.md").read_text()
    assert "--instrument space --members 2" in card
    assert bundle.fingerprint() in card
    assert not (model / "unfinished").exists()


def test_an_interrupted_training_resumes_to_the_same_weights(model, tmp_path, monkeypatch):
    step, taken = Trainer.step, []

    def step_or_stop(self):
        taken.append(self.done)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return step(self)

    monkeypatch.setattr(Trainer, "step", step_or_stop)
    with pytest.raises(KeyboardInterrupt):
        lensfinder.train(tmp_path, **SPACE)
    with pytest.raises(InputError, match="other options or data"):
        lensfinder.train(tmp_path, seed=3, **SPACE)
    (row,) = lensfinder.train(tmp_path, **SPACE)
    assert taken == [0, 1, 0, 1, 2, 3, 3, 0, 1, 2, 3]
    assert row["fingerprint"] == load_bundle(model).fingerprint()
    assert (tmp_path / "curves.csv").read_text() == (model / "curves.csv").read_text()


def test_a_finished_model_is_neither_redone_nor_overwritten(model, monkeypatch):
    monkeypatch.delattr(Trainer, "step")
    assert lensfinder.train(model, **SPACE)["members"][0] == 2
    with pytest.raises(InputError, match="holds a model made otherwise"):
        lensfinder.train(model, seed=3, **SPACE)


def test_members_start_from_another_models_weights(model, labelled, tmp_path):
    options = {"data": labelled, "members": 3, "member_rounds": 1, "steps": 1, "start": model}
    lensfinder.train(tmp_path / "new", **options, learning_rate=1e-6)
    old, new = (
        [n.head.weight for n in load_bundle(m).networks()] for m in (model, tmp_path / "new")
    )
    torch.testing.assert_close(new, [*old, old[0]], atol=1e-4, rtol=0)
    with pytest.raises(InputError, match=r"reads the bands u, g, r, i.*the stamps have vis"):
        lensfinder.train(tmp_path / "other", **options | {"start": "ground"})


def test_overwrite_replaces_a_model_but_not_the_one_that_it_starts_from(model, tmp_path):
    out = shutil.copytree(model, tmp_path / "model")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is an input"):
        lensfinder.train(out, **SPACE, start=out, overwrite=True)
    (row,) = lensfinder.train(out, **SPACE | {"members": 1}, overwrite=True)
    assert (row["members"], (out / "notes.txt").read_text()) == (1, "mine")


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        lensfinder.train(tmp_path, **SPACE)
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either --instrument"),
        ({"instrument": "space", "data": "set"}, "either --instrument"),
        ({"instrument": "space", "steps": 0}, "steps"),
        ({"instrument": "ground", "stamps": 10**10}, "GB"),
        ({"data": "set", "radii": "with"}, "need --instrument"),
        ({"instrument": "challenge-space", "radii": "with"}, "need --instrument"),
        ({"instrument": "space", "architecture": "resnet"}, "expected some of .*baseline"),
        ({"instrument": "space", "architecture": "views", "steps": 5}, "only with --recipe rounds"),
        ({"instrument": "space", "architecture": "views", "recipe": "rounds"}, "trains one of"),
        ({"instrument": "space", "architecture": "views,polar"}, "different input"),
        ({"instrument": "space", "architecture": "views", "stamps": 10**10}, "GB"),
        ({"instrument": "space", "epochs": 2}, "only with --recipe fast or paper"),
        ({"instrument": "space", "use_bands": "r"}, "only with --data"),
        ({"data": "nowhere"}, "nowhere is not a labelled set"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        lensfinder.train(tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_a_labelled_set_reads_back_as_written(labelled, stamps):
    stored, rows = LabelledSet(labelled), np.array([2, 40, 79])
    np.testing.assert_array_equal(stored.read(rows), stamps.pixels[rows])
    assert list(stored.truth["kind"]) == list(stamps.truth["kind"])


def test_training_on_a_labelled_set_holds_some_out(labelled, tmp_path):
    lensfinder.train(tmp_path / "model", data=labelled, **TINY)
    bundle = load_bundle(tmp_path / "model")
    held_out = bundle.arrays("held_out")
    assert len(held_out["null/vis"]) + len(held_out["lens/vis"]) == 12
    assert bundle.manifest.description == "Trained on 68 labelled stamps."


def test_a_set_with_a_lost_file_is_refused(labelled, tmp_path):
    shutil.rmtree(labelled / "pixels/c/1")
    with pytest.raises(InputError, match="has no valid pixel"):
        lensfinder.train(tmp_path / "model", data=labelled, **TINY)


def test_a_set_of_one_class_is_refused(labelled, tmp_path):
    zarr.open_array(labelled / "is_lens")[:] = True
    with pytest.raises(InputError, match="80 lenses and 0 non-lenses"):
        lensfinder.train(tmp_path / "model", data=labelled, **TINY)


def test_a_start_in_fewer_bands_keeps_its_scores_and_gains_the_rest(labelled, stamps, tmp_path):
    few = {"members": 1, "member_rounds": 1, "stamps": 64, "steps": 1, "held_out": 100}
    lensfinder.train(tmp_path / "vis", data=labelled, **few)
    lensfinder.train(tmp_path / "wide", start=tmp_path / "vis", colours_only=True, **SPACE | few)
    start, wide = load_bundle(tmp_path / "vis"), load_bundle(tmp_path / "wide").manifest
    assert wide.bands == ("vis", "y", "j", "h")
    (network,) = load_bundle(tmp_path / "wide").networks()
    assert network.blocks[0].weight[:, 5:].abs().amax((0, 2, 3)).min() > 0
    absent = torch.nan * stamps.pixels.expand(-1, 3, -1, -1)
    inputs = SCHEMES[wide.preprocessing](torch.cat([stamps.pixels, absent], 1))
    with torch.no_grad():
        found = network(inputs) - network.prior(inputs)
    np.testing.assert_allclose(found, start.committee().score(stamps.pixels).score, atol=0.05)
    lensfinder.train(tmp_path / "narrow", data=labelled, start=tmp_path / "wide", **few)
    assert load_bundle(tmp_path / "narrow").manifest.bands == wide.bands
