import numpy as np
import pytest
import torch
import zarr
from astropy.io import fits
from astropy.table import Table
from distributed import Client
from torch import nn

import lensfinder
from lensfinder.bundles import architectures
from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError
from lensfinder.io.files import Folder
from lensfinder.storage.labelled import LabelledSet, write_labelled
from lensfinder.training import curves, pending_sets
from lensfinder_core.training.trainer import Trainer
from tests.searching import write_tiles

COUNT = 100
OWN = {"architecture": "mine", "members": 2, "epochs": 3, "stamps": 64}


class Mine(nn.Module):
    """With a branch on its input, which no tracer can follow."""

    def __init__(self, bands):
        super().__init__()
        self.conv, self.head = nn.Conv2d(bands, 4, 5, stride=8), nn.Linear(4, 1)

    def forward(self, images):
        if images.sum() > 1e30:
            raise OverflowError
        features = self.conv(images).relu().mean((2, 3))
        return self.head(nn.functional.dropout(features, 0.1, self.training))


@pytest.fixture(scope="module", autouse=True)
def _registered_and_undrawn():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(architectures.OWN, "mine", None)
        patch.setattr("lensfinder.reports.plots.png", lambda figure: b"")
        lensfinder.register_architecture("mine", Mine)
        yield


@pytest.fixture(scope="module")
def stamps():
    pixels = np.random.default_rng(0).normal(size=(COUNT, 2, 101, 101)).astype(np.float32)
    is_lens = np.arange(COUNT) < 40
    pixels[is_lens, 1, 20:80, 20:80] += 30
    return pixels, is_lens


@pytest.fixture(scope="module")
def data(stamps, tmp_path_factory):
    url = tmp_path_factory.mktemp("set") / "stamps.zarr"
    batches = [(stamps[0], {"is_lens": stamps[1]})]
    write_labelled(url, batches, count=COUNT, bands=["g", "r"], pixel_scale_arcsec=0.2)
    return url


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("own") / "model"
    lensfinder.train(out, data=data, **OWN)
    return out


def test_a_users_module_learns_and_leaves_its_curves(model, data):
    bundle, curve = load_bundle(model), Table.read(model / "curves.csv")
    held_out = bundle.arrays("held_out")
    assert (len(held_out["lens/g+r"]), len(held_out["null/g+r"])) == (6, 9)
    assert held_out["lens/g+r"].min() > held_out["null/g+r"].max()
    assert list(curve["step"][np.isfinite(curve["validation_auc"])]) == [2, 4, 6, 8] * 2
    first, second = (member.network.head.weight for member in bundle.networks())
    assert not first.equal(second)
    assert "2 mine" in (model / "README.md").read_text()


def test_a_users_module_searches_like_any_model(model, tmp_path):
    write_tiles(tmp_path / "tiles", width=300, height=200, columns=((0, 300),))
    run = lensfinder.search(tmp_path / "tiles", tmp_path / "run", model=model, fpr=0.5)
    scores = np.concatenate([table["score"].to_numpy() for table in run.scored(["score"])])
    assert len(set(scores)) == len(scores) > 15


def test_a_model_of_an_unregistered_module_says_what_to_do(model, monkeypatch):
    monkeypatch.delitem(architectures.OWN, "mine")
    with pytest.raises(InputError, match=r"'mine' is unknown.*register_architecture"):
        load_bundle(model).networks()


def test_a_module_of_the_wrong_shape_is_refused_and_leaves_nothing(data, tmp_path, monkeypatch):
    monkeypatch.setitem(architectures.OWN, "wide", lambda bands: nn.Conv2d(bands, 1, 3))
    with pytest.raises(InputError, match="one logit for each"):
        lensfinder.train(tmp_path, data=data, architecture="wide")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_an_interrupted_member_resumes_to_the_same_weights(data, tmp_path, monkeypatch, recipe):
    options = OWN | {"data": data, "recipe": recipe, "members": 1}
    (whole,) = lensfinder.train(tmp_path / "whole", **options)
    step, taken = Trainer.step, []

    def step_or_stop(self):
        taken.append(self.done)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return step(self)

    monkeypatch.setattr(Trainer, "step", step_or_stop)
    with pytest.raises(KeyboardInterrupt):
        lensfinder.train(tmp_path / "broken", **options)
    with pytest.raises(InputError, match="other options or data"):
        lensfinder.train(tmp_path / "broken", **options | {"seed": 5})
    (resumed,) = lensfinder.train(tmp_path / "broken", **options)
    assert taken[5:7] == [5, 4]
    assert resumed["fingerprint"] == whole["fingerprint"]
    first, second = ((tmp_path / name / curves.TABLE).read_text() for name in ("whole", "broken"))
    assert first == second


def test_members_trained_on_dask_equal_those_trained_in_turn(model, data, tmp_path):
    options = {"processes": False, "protocol": "tcp", "n_workers": 2, "threads_per_worker": 1}
    with Client(**options, dashboard_address="127.0.0.1:0", host="127.0.0.1") as client:
        (row,) = lensfinder.train(tmp_path, data=data, client=client, **OWN)
    assert row["fingerprint"] == load_bundle(model).fingerprint()


def test_training_leaves_the_callers_random_numbers_alone(data, tmp_path):
    state = torch.get_rng_state()
    lensfinder.train(tmp_path, data=data, **OWN | {"members": 1, "epochs": 0.1}, use_bands="R")
    assert torch.get_rng_state().equal(state)
    assert load_bundle(tmp_path).manifest.bands == ("r",)


def test_the_challenges_layout_becomes_a_set_in_its_band_order(stamps, tmp_path):
    pixels = stamps[0][:4].reshape(2, 4, 101, 101).copy()
    pixels[0, 2, 5, 7] = 100
    for plane, band in enumerate("RIGU"):
        (folder := tmp_path / "data" / f"Band{plane + 1}").mkdir(parents=True)
        for i in range(2):
            fits.writeto(folder / f"imageSDSS_{band}-10000{i}.fits", pixels[i, plane])
    (tmp_path / "data" / "classifications.csv").write_text("ID,is_lens\n100001,1\n100000,0\n7,1\n")
    labelled = pending_sets.from_files(tmp_path / "data", pixel_scale=0.2).open(
        Folder(tmp_path / "work")
    )
    assert (labelled.bands, list(labelled.truth["is_lens"])) == (tuple("rigu"), [False, True])
    np.testing.assert_array_equal(
        labelled.read(np.arange(2)), np.where(pixels == 100, np.nan, pixels)
    )


def test_real_challenge_stamps_keep_their_pixels_and_scale(real_data, tmp_path):
    folder = real_data / "bologna" / "ground_based"
    labelled = pending_sets.from_files(folder).open(Folder(tmp_path))
    assert (len(labelled), labelled.pixel_scale_arcsec) == (6, 0.2)
    theirs = fits.getdata(folder / "Band1" / "imageSDSS_R-100023.fits")
    ours = labelled.read(np.array([5]))[0, 0]
    np.testing.assert_array_equal(ours, np.where(theirs == 100, np.nan, theirs))


def test_an_array_with_a_label_table_trains_as_the_same_set_does(model, stamps, tmp_path, caplog):
    extra = np.concatenate([stamps[0][:1], np.zeros_like(stamps[0][:1])])
    np.save(tmp_path / "cutouts.npy", np.concatenate([stamps[0], extra]))
    rows = [f"{i},{int(value)}" for i, value in enumerate(stamps[1])] + [f"{COUNT + 1},1"]
    (tmp_path / "truth.csv").write_text("\n".join(["id,is_lens", *reversed(rows)]))
    (row,) = lensfinder.train(
        tmp_path / "model", data=tmp_path / "cutouts.npy", labels=tmp_path / "truth.csv",
        bands="g,r", pixel_scale=0.2, **OWN,
    )  # fmt: skip
    assert row["fingerprint"] == load_bundle(model).fingerprint()
    assert "2 of 102 cutouts have no label or no valid pixels" in caplog.text


@pytest.mark.parametrize("name", ["cutouts.npy", "cutouts.zarr"])
def test_cutouts_with_other_pixels_are_other_data(stamps, tmp_path, name):
    (tmp_path / "truth.csv").write_text("id,is_lens\n0,1\n1,0\n")
    marks = []
    for pixels in (stamps[0][:2], stamps[0][2:4], None):
        if pixels is not None and name.endswith("npy"):
            np.save(tmp_path / name, pixels)
        elif pixels is not None:
            zarr.create_array(tmp_path / name, data=pixels, overwrite=True)
        given = pending_sets.from_files(
            tmp_path / name, tmp_path / "truth.csv", bands="g,r", pixel_scale=0.2
        )
        marks.append(given.about)
    assert marks[0] != marks[1] == marks[2]


def test_a_band_that_a_set_lacks_is_refused(data):
    with pytest.raises(InputError, match="has the bands g, r, and not z"):
        LabelledSet(data, ["z"])
