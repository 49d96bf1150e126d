"""The shipped radius networks, on simulations and on stamps that they should not trust."""

from dataclasses import astuple

import numpy as np
import pytest
import torch

from lensfinder.bundles.bundle import SHIPPED, load_bundle
from lensfinder.training.regressors import load_estimator, simulated_instrument
from lensfinder_core.nets.symmetry import orient
from lensfinder_core.preprocessing.galaxy import find_centre
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator


@pytest.fixture(scope="module", params=SHIPPED)
def shipped(request):
    bundle = load_bundle(request.param)
    simulator = Simulator(simulated_instrument(bundle), Population(lens_fraction=1), seed=5)
    stamps = simulator.draw(np.arange(200))
    return load_estimator(bundle), stamps.pixels.numpy(), stamps.truth["theta_e_arcsec"]


@pytest.fixture(scope="module")
def space():
    return load_estimator(load_bundle("space"))


def ring(radius_px, *, x=0.0, y=0.0, arcs=25.0):
    """A galaxy inside a lumpy ring, in noise of 1."""
    rows, columns = np.mgrid[-50:51, -50:51]
    distance, angle = np.hypot(columns - x, rows - y), np.arctan2(rows - y, columns - x)
    galaxy = 3000 * np.exp(-7.67 * ((distance**2 + 0.8) / 100) ** 0.125) * 8
    lumps = (
        arcs * (1 + 0.6 * np.cos(2 * angle)) * np.exp(-0.5 * ((distance - radius_px) / 1.3) ** 2)
    )
    noise = np.random.default_rng(0).normal(size=distance.shape)
    return (galaxy + lumps + noise).astype(np.float32)[None, None]


def same(first, second):
    for a, b in zip(astuple(first), astuple(second), strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3)


def test_radii_are_near_the_truth_and_their_errors_cover_it(shipped):
    estimator, pixels, truth = shipped
    radii = estimator.estimate(pixels)
    miss = np.abs(radii.theta_e_arcsec - truth)
    assert np.median(miss / truth) < 0.08
    assert 0.6 < np.mean(miss < radii.theta_e_err_arcsec) < 0.83
    assert np.mean(miss < 2 * radii.theta_e_err_arcsec) > 0.86
    assert radii.unlike_training.mean() < 0.02


def test_turns_and_mirrors_change_nothing(shipped):
    estimator, pixels, _ = shipped
    expected = estimator.estimate(pixels[:6])
    for orientation in range(1, 8):
        same(estimator.estimate(orient(torch.tensor(pixels[:6]), orientation).numpy()), expected)


def test_the_flux_unit_changes_nothing_and_the_stamps_are_left_alone(shipped):
    estimator, pixels, _ = shipped
    scaled = pixels[:8] * np.float32(1e-12)
    kept = scaled.copy()
    same(estimator.estimate(scaled), estimator.estimate(pixels[:8]))
    np.testing.assert_array_equal(scaled, kept)


def test_a_radius_does_not_depend_on_the_rest_of_its_batch(shipped):
    estimator, pixels, _ = shipped
    together = astuple(estimator.estimate(pixels[:70]))
    for row in (0, 33, 69):
        alone = astuple(estimator.estimate(pixels[row : row + 1]))
        np.testing.assert_allclose(np.ravel(alone), np.array(together)[:, row], rtol=1e-3)
    assert estimator.estimate(pixels[:0]).theta_e_arcsec.shape == (0,)


def test_a_stamp_without_pixels_has_no_radius(shipped):
    estimator, pixels, _ = shipped
    stamps = pixels[:3].copy()
    stamps[0], stamps[1] = np.nan, 7.0
    radii = estimator.estimate(stamps)
    assert np.isnan(radii.theta_e_arcsec).tolist() == [True, True, False]
    assert radii.unlike_training.tolist() == [True, True, False]


def test_the_centre_is_found_to_a_tenth_of_a_pixel():
    light = torch.tensor(ring(12, x=4.3, y=-2.6)).asinh()
    assert find_centre(light, torch.ones_like(light), 9)[0].tolist() == pytest.approx(
        [4.3, -2.6], abs=0.1
    )


@pytest.mark.parametrize("radius_px", [7, 12, 22])
def test_a_ring_off_centre_in_a_small_field_gives_its_radius(space, radius_px):
    stamp = ring(radius_px, x=4.3, y=-2.6)
    stamp[..., :18, :] = stamp[..., -18:, :] = stamp[..., :18] = stamp[..., -18:] = np.nan
    radii = space.estimate(stamp)
    assert radii.theta_e_arcsec == pytest.approx(radius_px / 10, rel=0.05)
    assert not radii.out_of_range | radii.unlike_training


@pytest.mark.parametrize("radius_px", [33, 45])
def test_a_ring_beyond_the_trained_range_is_flagged_with_a_wide_error(space, radius_px):
    radii = space.estimate(ring(radius_px))
    assert radii.out_of_range
    assert radii.theta_e_err_arcsec > 0.5
    assert abs(radii.theta_e_arcsec - radius_px / 10) < radii.theta_e_err_arcsec


def test_a_galaxy_without_a_ring_has_a_wide_error(space):
    radii = space.estimate(ring(12, arcs=0))
    assert radii.theta_e_err_arcsec > 0.2 * radii.theta_e_arcsec


@pytest.mark.parametrize("kind", ["negative", "stripes"])
def test_a_stamp_unlike_the_training_is_flagged_with_a_wide_error(space, kind):
    stripes = 300 * np.sin(np.arange(101, dtype=np.float32) / 2)
    radii = space.estimate(-ring(12) if kind == "negative" else ring(12) + stripes)
    assert radii.unlike_training
    assert radii.theta_e_err_arcsec > 0.5


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu(space):
    on_gpu = load_estimator(load_bundle("space"), "cuda")
    same(on_gpu.estimate(ring(12)), space.estimate(ring(12)))
