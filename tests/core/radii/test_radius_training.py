"""The experiment of Agarwal et al., as `benchmarks.radii_table4` runs it."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from lensfinder_core.nets.losses import mmd
from lensfinder_core.nets.regressor import MeanVarianceNet
from lensfinder_core.radii.prediction import predict
from lensfinder_core.radii.training import LabelledFeatures, RadiusSchedule, train_network
from lensfinder_core.sim.agarwal import PIXEL_SCALE_ARCSEC, blur_and_bin, simulate_domains
from tests.experiments import radius_domains


@pytest.fixture(scope="module")
def domains():
    (source, target), radii = simulate_domains(500)
    return source, target, radii


def test_a_lens_does_not_depend_on_how_many_are_simulated(domains):
    (source, target), radii = simulate_domains(7)
    for few, many in zip((source, target, radii), domains, strict=True):
        assert torch.equal(few, many[:7])


def test_the_ring_lies_at_the_einstein_radius(domains):
    source, _, radii = domains
    distance = np.hypot(*np.mgrid[-19.5:20, -19.5:20]) * PIXEL_SCALE_ARCSEC
    weight = source[:, 0].numpy() ** 2
    ring = (weight * distance).sum((1, 2)) / weight.sum((1, 2))
    assert np.median(ring / radii.numpy()) == pytest.approx(1, abs=0.1)
    assert 1 <= radii.min() < 1.05 < 2.95 < radii.max() <= 3


def test_the_target_has_the_noise_of_the_sky_and_the_source_has_not(domains):
    source, target = (
        radius_domains.pixel_noise(part[..., :8, :8]).median(0)[0] for part in domains[:2]
    )
    sky = 10 ** (0.4 * (26.48 - 18.73)) * PIXEL_SCALE_ARCSEC**2
    assert target[2] == pytest.approx(np.sqrt((sky * 90 + 7**2) / 4) / 90, rel=0.12)
    assert (source < target / 10).all()


def test_the_blur_is_a_gaussian_convolution():
    image = np.random.default_rng(0).random((20, 20), np.float32)
    expected = ndimage.gaussian_filter(image, 4 / 2.3548, mode="constant", truncate=8)
    found = blur_and_bin(torch.tensor(image)[None, None], torch.tensor([[2.0]]), factor=2)
    assert found[0, 0].numpy() == pytest.approx(
        expected.reshape(10, 2, 10, 2).sum((1, 3)), abs=1e-4
    )


def test_adaptation_brings_the_embeddings_together_and_still_learns_the_radius(domains):
    source, target, radii = domains
    labelled, apart = LabelledFeatures(source, radii), []
    for unlabelled in (None, target[:400]):
        torch.manual_seed(0)
        network = MeanVarianceNet()
        train_network(
            network, labelled[:400], labelled[400:], RadiusSchedule(80, 32), target=unlabelled
        )
        on_source, on_target = (predict([network], part[400:]) for part in (source, target))
        assert np.abs(on_source.theta_e_arcsec - radii[400:].numpy()).mean() < 0.25
        apart.append(mmd(*(torch.tensor(on.embeddings[:, 0]) for on in (on_source, on_target))))
    assert apart[1] < apart[0] / 2


@pytest.mark.parametrize("model", radius_domains.MODELS)
def test_no_target_label_reaches_training_calibration_or_the_choice_of_checkpoint(model, domains):
    """With other target labels, everything but the final metrics stays the same, bit for bit."""
    source, target, radii = (part[:100] for part in domains)

    def run(source_radii, target_radii):
        pair = LabelledFeatures(source, source_radii), LabelledFeatures(target, target_radii)
        return radius_domains.experiment(model, *pair, RadiusSchedule(8, 8))["target"]

    honest, blind = run(radii, radii), run(radii, torch.full_like(radii, torch.nan))
    assert np.isnan(blind.truth).all()
    assert np.array_equal(honest.estimate, blind.estimate)
    assert np.array_equal(honest.sigma, blind.sigma)
    assert not np.array_equal(honest.estimate, run(radii.flip(0), radii).estimate)
