import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from lensfinder_core import nets
from lensfinder_core.metrics import auc, bootstrap, recall_at_rate
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.sim.populations import KINDS
from tests.rings import prepared, rings_and_blanks, trained, trainer_of


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("architecture", ["polar", "compact", "dihedral"])
def test_training_learns_to_find_rings(architecture, device):
    network = trained(architecture, rings_and_blanks(128, 0), device)
    scores = network(prepared(architecture, rings_and_blanks(60, 1)[0])).detach()
    assert auc(scores[1::2], scores[::2]) > 0.97


@pytest.mark.parametrize("architecture", ["polar", "dihedral"])
def test_no_flip_or_turn_moves_a_score_even_once_expanded(architecture):
    network = trained(architecture, rings_and_blanks(32, 0))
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
    network = trained("polar", (pixels, truth))
    kinds = network.kind_probabilities(prepared("polar", rings_and_blanks(60, 1)[0]))
    rings = kinds[:, KINDS.index("ring")]
    assert auc(rings[1::2], rings[::2]) > 0.97


@pytest.mark.parametrize("stop", [3, 4, 6])
def test_training_resumes_at_any_step_to_the_same_weights(stop):
    def source(round_, count):
        return [rings_and_blanks(32, round_)]

    whole, resumed = (trainer_of("polar", source, round_steps=4) for _ in range(2))
    for _ in range(9):
        whole.step()
        if whole.done == stop:
            resumed.restore(whole.state())
    while resumed.done < whole.done:
        resumed.step()
    torch.testing.assert_close(resumed.state(), whole.state(), atol=0, rtol=0, equal_nan=True)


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
