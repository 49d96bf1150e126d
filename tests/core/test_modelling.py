import numpy as np
import pytest
import torch

from lensfinder_core.modelling.frames import Exposure
from lensfinder_core.modelling.model import Fit
from lensfinder_core.modelling.profiles import Gaussians, Rays, ellipse
from lensfinder_core.psf_kernels import moffat
from lensfinder_core.sim import mass
from tests.fits_files import blob, noise
from tests.lensed_images import PSF_SIGMA_ARCSEC, THETA_E, observed

MATRIX, SIDE, CENTRE = np.diag([-0.15, 0.15]), 61, (30, 30)
X, Y = np.random.default_rng(0).uniform(-2, 2, (2, 200))


def fitted(pixels, guess=1.3, psf=None):
    psf = moffat(2.355 * PSF_SIGMA_ARCSEC / 0.15) if psf is None else psf
    return Fit.of({"r": Exposure(pixels, MATRIX, CENTRE, psf)}, guess, 0.05 * guess)


@pytest.fixture(scope="module")
def parts():
    return observed(MATRIX, SIDE, CENTRE)


def test_rays_bend_as_the_simulators_do():
    ratio, angle = ellipse(0.3, -0.4)
    x, y, ratio, angle, radius = (torch.tensor(each) for each in (X, Y, ratio, angle, 1.2))
    bend = mass.sie_deflection(x=x, y=y, theta_e=radius, axis_ratio=ratio, angle=angle)
    shear = mass.shear_deflection(x=x, y=y, gamma1=0.05, gamma2=-0.02)
    expected = np.subtract([X, Y], torch.stack(bend).numpy() + torch.stack(shear).numpy())
    assert np.allclose(Rays([1.2, 0.3, -0.4, 0.05, -0.02, 0, 0], X, Y).beta, expected, atol=1e-5)


def test_derivatives_are_those_of_the_image():
    sigmas, peaks = np.array([0.4, 0.9]), np.array([2.0, 1.0])

    def drawn(numbers):
        rays = Rays(numbers[:7], X, Y)
        return rays, Gaussians(numbers[7:], sigmas, *rays.beta)

    numbers = np.array([1.2, 0.3, -0.4, 0.05, -0.02, 0.1, -0.1, 0.2, 0.1, -0.2, 0.5, 0.3])
    rays, source = drawn(numbers)
    by_shape = source.derivatives(peaks)
    for step, slope in zip(
        1e-6 * np.eye(12), rays.derivatives(*by_shape[:2]) + by_shape, strict=True
    ):
        change = peaks @ (drawn(numbers + step)[1].images - drawn(numbers - step)[1].images)
        assert np.allclose(change / 2e-6, slope, atol=1e-4)


def test_a_neighbour_a_hole_a_sky_and_a_poor_guess_leave_the_radius_right(parts):
    pixels = parts.sum(0) + noise((SIDE, SIDE)) + blob((SIDE, SIDE), 12, 40, flux=9000, sigma=3)
    pixels[20:23, 25:28] = np.nan
    fit = fitted(1e-12 * (pixels + 3000), guess=1.15)
    assert fit.model.scene.mass[0] == pytest.approx(THETA_E, rel=0.02)
    assert fit.model.scene.unlensed == 3
    assert fit.model.totals("r")[1] == pytest.approx(1e-12 * parts[1].sum(), rel=0.2, abs=0)


def test_a_plain_galaxy_has_no_source(parts):
    fit = fitted(parts[0] + noise((SIDE, SIDE)))
    assert not fit.model.scene.has_source
    assert not fit.is_reliable
    assert fit.model.totals("r") == pytest.approx((parts[0].sum(), 0, 0), rel=0.1)


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_an_image_without_data_has_no_fit(value):
    assert fitted(np.full((SIDE, SIDE), value)) is None


def test_pure_noise_has_no_source():
    assert not fitted(noise((SIDE, SIDE))).model.scene.has_source
