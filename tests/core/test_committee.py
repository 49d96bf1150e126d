import math

import numpy as np
import pytest
import torch

from lensfinder.bundles.bundle import load_bundle
from lensfinder_core import committee as module
from lensfinder_core import nets
from lensfinder_core.committee import Committee, Scores
from lensfinder_core.inference import int8
from lensfinder_core.preprocessing.square import foveated, input_channels
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.curriculum import TRAINING_INSTRUMENTS

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def pixels():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-50:51, -50:51]
    blobs = rng.uniform(0, 50, (37, 1, 1, 1)) * np.exp(
        -(x**2 + y**2) / rng.uniform(9, 200, (37, 1, 1, 1))
    )
    stamps = (rng.normal(size=(37, 1, 101, 101)) + blobs).astype(np.float32)
    stamps[0, :, :30] = np.nan
    return stamps


@pytest.fixture(scope="module")
def members(pixels):
    """Random networks whose batch norms have seen data, so that folding them matters."""
    torch.manual_seed(0)
    networks = [nets.build(name, channels=input_channels(1)) for name in ("compact", "dihedral")]
    with torch.no_grad():
        for network in networks:
            for _ in range(80):
                network(foveated(torch.from_numpy(pixels[::5])))
    return [network.eval() for network in networks]


@pytest.fixture(scope="module")
def eager(members, pixels):
    with torch.no_grad():
        return torch.stack([m(foveated(torch.from_numpy(pixels))) for m in members], 1).numpy()


@pytest.fixture
def bfloat16(monkeypatch):
    if module.fastest_dtype(torch.device("cpu")) != torch.bfloat16:
        pytest.skip("this CPU has no bfloat16")


@pytest.mark.parametrize("device", DEVICES)
def test_float32_path_equals_the_eager_networks(members, pixels, eager, device):
    scores = Committee(members, foveated, device=device, exact_above=-math.inf).score(pixels)
    np.testing.assert_allclose(scores.members, eager, atol=1e-4)
    np.testing.assert_allclose(scores.score, eager.mean(1), atol=1e-4)
    np.testing.assert_allclose(scores.probability, (1 / (1 + np.exp(-eager))).mean(1), atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_quick_pass_follows_float32_and_does_not_tie(device):
    bundle = load_bundle("space")
    networks, scheme = bundle.networks(), bundle.scheme()
    stamps = Simulator(TRAINING_INSTRUMENTS["space"], seed=7).draw(range(128)).pixels.numpy()
    quick = Committee(networks, scheme, device=device).score(stamps).score
    exact = Committee(networks, scheme, exact_above=-math.inf).score(stamps).score
    assert (quick - exact).std() < 0.05 * exact.std()
    assert len(set(quick)) == len(stamps)


@pytest.mark.usefixtures("bfloat16")
def test_the_best_stamps_get_float32_scores(members, pixels, eager):
    cut = float(np.median(eager.mean(1)))
    error = np.abs(Committee(members, foveated, exact_above=cut).score(pixels).members - eager).max(
        axis=1
    )
    order = np.argsort(eager.mean(1))
    assert error[order[-10:]].max() < 1e-5 < error[order[:10]].max()


@pytest.mark.parametrize("exact_above", [-math.inf, math.inf])
def test_a_score_does_not_depend_on_the_rest_of_its_batch(members, pixels, exact_above):
    committee = Committee(members, foveated, exact_above=exact_above)
    alone = np.concatenate([committee.score(pixels[[i]]).members for i in range(len(pixels))])
    np.testing.assert_array_equal(alone, committee.score(pixels).members)


@pytest.mark.parametrize("name", ["space", "ground"])
def test_a_shipped_score_does_not_depend_on_its_batch_or_on_absent_bands(pixels, name):
    bundle = load_bundle(name)
    present = [band in ("vis", "r") for band in bundle.manifest.bands]
    padded = np.where(np.array(present)[:, None, None], pixels, np.nan)
    committee = Committee(bundle.networks(), bundle.scheme(), batches=(4, 4))
    parts = [committee.score(part, present).members for part in np.split(pixels, [1, 3])]
    whole = Committee(bundle.networks(), bundle.scheme()).score(padded).members
    np.testing.assert_array_equal(np.concatenate(parts), whole)


@pytest.mark.parametrize("name", ["space", "ground"])
def test_leaving_absent_bands_out_changes_neither_scores_nor_kinds(pixels, name):
    bundle = load_bundle(name)
    present = np.array([band in ("vis", "h", "r") for band in bundle.manifest.bands])
    padded = np.where(present[:, None, None], pixels[:6], np.nan)
    members, inputs = bundle.networks(), bundle.scheme()(torch.from_numpy(padded))
    committee = Committee(members, bundle.scheme(), exact_above=-math.inf)
    with torch.no_grad():
        logits = torch.stack([member(inputs) for member in members], 1)
    kinds = torch.stack([member.kind_probabilities(inputs) for member in members]).mean(0)
    np.testing.assert_allclose(committee.score(padded).members, logits, atol=1e-3)
    np.testing.assert_allclose(committee.score(padded).kinds, kinds, atol=0.05)


def test_running_out_of_memory_shrinks_the_batch(members, pixels, eager):
    def small_memory(batch):
        if len(batch) > 5:
            raise torch.OutOfMemoryError
        return foveated(batch)

    committee = Committee(members, small_memory, exact_above=-math.inf)
    np.testing.assert_allclose(committee.score(pixels).members, eager, atol=1e-4)
    assert committee.batch_size == 4


def test_a_pytorch_without_the_private_operator_scores_in_floating_point(monkeypatch):
    monkeypatch.setattr(int8.torch.ops, "onednn", object())
    assert not int8.supports_int8.__wrapped__()


def test_members_count_by_their_weights():
    scores = Scores(np.array([[0.0, 4.0]], np.float32), (3.0, 1.0))
    assert scores.score == 1
    assert scores.spread == pytest.approx(math.sqrt(3))
    assert scores.probability == pytest.approx(0.75 * 0.5 + 0.25 / (1 + math.exp(-4)))
