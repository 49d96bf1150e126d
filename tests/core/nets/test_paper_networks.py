import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from lensfinder_core import nets
from lensfinder_core.committee import Committee
from lensfinder_core.nets.paper import Product
from lensfinder_core.nets.paper_layers import Conv, Drop, Norm, normalised_relu
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.preprocessing.square import full_field
from lensfinder_core.training.recipes import RECIPES
from lensfinder_core.training.samplers import sampler_for
from lensfinder_core.training.trainer import Trainer

PARAMETERS = {
    "baseline": (5_674_145, 5_674_913),
    "residual": (4_863_021, 4_863_213),
    "views": (7_035_308, 7_037_276),
    "invariant": (1_753_705, 1_753_897),
}


@pytest.fixture(scope="module")
def pixels():
    noise = torch.randn(4, 1, 101, 101, generator=torch.Generator().manual_seed(0))
    noise[:2, :, 40:46, 35:60] += 8
    return noise


def trainer(network, recipe, steps, inputs):
    """Its batch is always `inputs`, of which the first half are lenses."""
    batch = inputs, {"is_lens": np.arange(len(inputs)) < len(inputs) // 2}
    recipe = replace(RECIPES[recipe], batch_size=len(inputs), stamps=len(inputs))
    sampler = sampler_for(recipe, lambda *_: [batch], lambda x: x, steps)
    return Trainer(network, recipe, sampler, steps=steps)


def seeded(name, **options):
    torch.manual_seed(0)
    return nets.build(name, channels=1, **options)


@pytest.fixture(scope="module")
def trained(pixels):
    networks = {}
    for name in PARAMETERS:
        options = {} if name == "invariant" else {"passes": 8 if name == "baseline" else 1}
        learner = trainer(seeded(name, **options), "fast", 3, full_field(pixels))
        networks[name] = learner.finish().requires_grad_(False)
    return networks


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_counts_are_the_authors(name):
    networks = [nets.build(name, channels=bands) for bands in (1, 4)]
    assert tuple(sum(w.numel() for w in n.parameters()) for n in networks) == PARAMETERS[name]


def test_the_activation_keeps_zero_mean_and_unit_variance():
    values = normalised_relu(torch.special.ndtri(torch.linspace(0, 1, 100_001)[1:-1]))
    assert (values.mean().item(), values.std().item()) == pytest.approx((0, 1), abs=1e-3)


def test_the_fused_activation_has_the_plain_ones_values_and_gradients():
    torch.manual_seed(0)
    layer, maps = Conv(2, 3, 3), torch.randn(2, 2, 6, 6)
    plain = normalised_relu(torch.conv2d(maps, layer.kernel(), layer.bias))
    torch.testing.assert_close(layer(maps), plain)
    slopes = (torch.autograd.grad(y.square().sum(), layer.weight) for y in (layer(maps), plain))
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_scoring_path_equals_the_trained_network(trained, pixels, name):
    expected = trained[name](full_field(pixels[1:3]))
    found = Committee([trained[name]], full_field, exact_above=-math.inf).score(pixels[1:3].numpy())
    assert abs(expected[0] - expected[1]) > 1e-3
    np.testing.assert_allclose(found.score, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["residual", "views"])
def test_the_quick_pass_follows_branching_networks(trained, pixels, name):
    expected = trained[name](full_field(pixels))
    found = Committee([trained[name]], full_field).score(pixels.numpy()).score
    # Three steps leave small logits, beside which bfloat16 rounds coarsely.
    assert np.abs(found - expected.numpy()).max() < 0.25 * np.ptp(expected.numpy())


def test_the_trained_invariant_network_is_blind_to_flips_and_turns(trained, pixels):
    every = torch.cat([orient(pixels[:1], g) for g in range(8)])
    committee = Committee([trained["invariant"]], full_field, exact_above=-math.inf)
    assert np.ptp(committee.score(every.numpy()).score) < 5e-5
    assert np.ptp(trained["residual"](full_field(every[:2])).numpy()) > 1e-2


def test_eight_passes_multiply_the_probabilities_without_saturating():
    logits = torch.randn(8, 3, generator=torch.Generator().manual_seed(0)) + 2
    torch.testing.assert_close(Product()(logits.flatten()).sigmoid(), logits.sigmoid().prod(0))
    sure = Product()(torch.tensor([[200.0, 201.0]] * 8).flatten())
    assert sure.tolist() == pytest.approx([200 - math.log(8), 201 - math.log(8)])


def test_both_branches_of_a_trained_views_affect_its_output(trained, pixels):
    network = trained["views"]
    values = network.branches(full_field(pixels))
    for branch in (slice(0, 2), slice(2, 4)):
        silenced = values.clone()
        silenced[:, branch] = values[:, branch].mean(0)
        assert (network.layers[1:](silenced) - network.layers[1:](values)).abs().max() > 1e-4


def test_the_papers_views_trains_each_branch_alone_and_then_both(pixels):
    learner = trainer(seeded("views"), "paper", 3, pixels[1:3])
    layers = learner.network.branches.wide[0], learner.network.branches.central[0]
    moved = []
    for _ in range(3):
        before = [layer.weight.clone() for layer in layers]
        learner.step()
        moved.append([not layer.weight.equal(w) for layer, w in zip(layers, before, strict=True)])
    assert moved == [[True, False], [False, True], [True, True]]


def test_the_papers_dropout_rises_and_its_batch_norm_freezes():
    drop, norm = Drop(), Norm(1)
    network = torch.nn.Sequential(norm, drop, Conv(1, 1, 3, linear=True), torch.nn.Flatten(0))
    learner = trainer(network, "paper", 5000, torch.full((4, 1, 3, 3), 100.0))
    learner.done = 2000
    learner.step()
    assert (drop.p, norm.blend) == pytest.approx((0.25, 0.36))
    assert 0.36 * 80 < norm.mean < 0.36 * 120
