import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from lensfinder_core import nets
from lensfinder_core.metrics import auc, bootstrap, recall_at_rate
from lensfinder_core.nets.dihedral import orient
from lensfinder_core.training import kind_probabilities
from tests.rings import pool_of, prepared, rings_and_blanks, trained


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("architecture", ["polar", "compact", "dihedral"])
def test_training_learns_to_find_rings(architecture, device):
    network = trained(architecture, pool_of(architecture, rings_and_blanks(128, 0)), device)
    scores = network(prepared(architecture, rings_and_blanks(60, 1)[0])).detach()
    assert auc(scores[1::2], scores[::2]) > 0.97


@pytest.mark.parametrize("architecture", ["polar", "dihedral"])
def test_no_flip_or_turn_moves_a_score_even_once_expanded(architecture):
    network = trained(architecture, pool_of(architecture, rings_and_blanks(32, 0)))
    pixels, _ = rings_and_blanks(6, 1)
    expected = network(prepared(architecture, pixels))
    assert expected.std() > 0.1
    for orientation in range(8):
        images = prepared(architecture, orient(pixels, orientation))
        for form in (network, network.expanded()):
            torch.testing.assert_close(form(images), expected, atol=1e-3, rtol=0)


def test_a_polar_network_learns_the_kinds_that_it_is_told():
    pixels, truth = rings_and_blanks(128, 0)
    truth = {"is_lens": np.zeros(128, bool), "kind": np.where(truth["is_lens"], "ring", "star")}
    network = trained("polar", pool_of("polar", (pixels, truth)))
    with torch.no_grad():
        rings = kind_probabilities(network, prepared("polar", rings_and_blanks(60, 1)[0]))["ring"]
    assert auc(rings[1::2], rings[::2]) > 0.97


def test_mining_finds_the_non_lenses_that_look_like_lenses():
    pool = pool_of("dihedral", rings_and_blanks(128, 0))
    # Copies of lenses, which no network can learn by heart to be none.
    pool.inputs[1::4], pool.inputs[3::4] = pool.inputs[1].clone(), pool.inputs[3].clone()
    pool.labels[[1, 3]] = 0
    trained("dihedral", pool)
    hardest = pool.hardest_non_lenses(4).inputs
    assert all((hardest == pool.inputs[row]).flatten(1).all(1).any() for row in (1, 3))


def test_an_unknown_architecture_is_named_with_the_known_ones():
    with pytest.raises(ValueError, match=r"vgg.*dihedral"):
        nets.build("vgg")


def test_auc_agrees_with_scikit_learn_despite_ties():
    scores = np.random.default_rng(0).integers(0, 6, 200) + np.repeat([1, 0], 100)
    expected = roc_auc_score(np.repeat([1, 0], 100), scores)
    assert auc(scores[:100], scores[100:]) == pytest.approx(expected)


def test_recall_never_lets_through_more_non_lenses_than_the_rate():
    null = np.arange(327)
    assert recall_at_rate([322.5, 323, 323.5, 400], null, 0.01) == 0.5
    assert recall_at_rate([326, 327], null, 0.0) == 0.5


def test_a_bootstrap_interval_narrows_as_the_sample_grows():
    rng = np.random.default_rng(0)
    small, large = (bootstrap(auc, rng.normal(1, 1, n), rng.normal(0, 1, n)) for n in (30, 3000))
    assert large.low < 0.76 < large.high
    assert small.high - small.low > 5 * (large.high - large.low)


@pytest.mark.parametrize("scores", [[], [1.0, np.nan]])
def test_missing_scores_are_refused(scores):
    with pytest.raises(ValueError, match="score"):
        auc(scores, [0.0])


def test_the_gradients_of_polar_are_those_of_its_plain_layers():
    torch.manual_seed(0)
    network = nets.build("polar", channels=4, widths=[4, 4, 4, 4]).eval()
    inputs = torch.randn(3, 4, 64, 33, requires_grad=True)
    ours, plain = (
        torch.autograd.grad(each(inputs).sum(), inputs)[0] for each in (network, network.expanded())
    )
    assert plain.abs().max() > 0
    torch.testing.assert_close(ours / plain.abs().max(), plain / plain.abs().max())
