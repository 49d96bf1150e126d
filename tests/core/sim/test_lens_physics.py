from dataclasses import replace

import numpy as np
import pytest
import torch
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver

from lensfinder_core.sim import light, mass
from lensfinder_core.sim.arcs import RAYS_ACROSS, draw_arcs
from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.canvas import Canvas, Shape
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import INSTRUMENTS, draw_conditions
from lensfinder_core.sim.populations import Population
from tests import reference_lenses as reference


def one(value):
    return torch.full((1, 1, 1, 1), float(value))


@pytest.mark.parametrize("axis_ratio", [None, 0.2, 1.0])
def test_rays_land_where_lenstronomy_says(axis_ratio):
    deflector, _ = reference.draw_lenses(4)
    if axis_ratio:
        deflector = replace(deflector, axis_ratio=0 * deflector.x + axis_ratio)
    x, y = torch.tensor(np.random.default_rng(0).uniform(-4, 4, (2, 200)), dtype=torch.float32)
    beta_x, beta_y = deflector.trace(x=x, y=y)
    for i in range(4):
        arguments = reference.mass_arguments(deflector, i)
        expected = reference.LENS_MODEL.ray_shooting(
            x.double().numpy(), y.double().numpy(), arguments
        )
        np.testing.assert_allclose((beta_x + deflector.x)[i].flatten(), expected[0], atol=2e-4)
        np.testing.assert_allclose((beta_y + deflector.y)[i].flatten(), expected[1], atol=2e-4)


def test_a_round_ellipsoid_is_a_sphere():
    x, y = torch.linspace(-3, 3, 20), torch.linspace(-2, 2, 20)[:, None]
    round_one = mass.sie_deflection(x=x, y=y, theta_e=one(1.3), axis_ratio=one(1), angle=one(0.4))
    torch.testing.assert_close(
        round_one, mass.sis_deflection(x=x, y=y, theta_e=one(1.3)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(("rays", "tolerance"), [(RAYS_ACROSS, 0.15), (240, 0.03)])
def test_lensed_images_match_lenstronomy(rays, tolerance):
    drawn = reference.draw_lenses(6)
    expected = reference.their_images(reference.their_model(5), reference.all_arguments(*drawn))
    images = reference.our_images(*drawn, rays=rays).numpy()
    assert reference.errors(images, expected).max() < tolerance
    np.testing.assert_allclose(images.sum((1, 2)), expected.sum((1, 2)), rtol=0.05)


def test_quasar_images_match_lenstronomys_solver():
    deflector, source = reference.draw_lenses(6, seed=3)
    x, y, gain = deflector.point_images(x=0.5 * source.x, y=0.5 * source.y)
    solver, counts = LensEquationSolver(reference.LENS_MODEL), set()
    for i in range(6):
        arguments = reference.mass_arguments(deflector, i)
        position = (
            (0.5 * source.x + deflector.x)[i].item(),
            (0.5 * source.y + deflector.y)[i].item(),
        )
        at = np.array(solver.image_position_from_source(*position, arguments, solver="analytical"))
        at = at[:, np.abs(reference.LENS_MODEL.magnification(*at, arguments)) > 0.01]
        expected = np.array([*at, np.abs(reference.LENS_MODEL.magnification(*at, arguments))])
        found = torch.stack([x[i], y[i], gain[i]]).flatten(1)[:, gain[i].flatten() > 0].numpy()
        by_x = [images[:, images[0].argsort()] for images in (found, expected)]
        np.testing.assert_allclose(*by_x, rtol=0.01, atol=2e-3)
        counts.add(found.shape[1])
    assert counts == {2, 4}


def test_recorded_magnification_is_the_gain_in_flux():
    deflector, _ = reference.draw_lenses(16)
    arcs = draw_arcs(Draws(1, range(16)), reference.CANVAS, deflector, Population())
    unlensed = 10 ** (-0.4 * (arcs.source_mag - 25))
    gain = arcs.images.sum((2, 3), keepdim=True) / unlensed
    torch.testing.assert_close(gain, arcs.magnification, rtol=1e-3, atol=0)
    assert arcs.magnification.min() > 2


@pytest.mark.parametrize("index", [0.5, 1.0, 4.0])
def test_half_of_a_sersic_profile_lies_within_its_effective_radius(index):
    radius = torch.logspace(-4, 3, 20_000)
    rings = (
        2 * torch.pi * radius * light.sersic(radius**2, r_eff=one(2), index=one(index)).flatten()
    )
    assert torch.trapezoid(rings, radius) == pytest.approx(1, abs=0.01)
    assert torch.trapezoid(rings * (radius < 2), radius) == pytest.approx(0.5, abs=0.02)


def test_a_small_galaxy_keeps_its_flux_and_place_and_does_not_wrap():
    canvas = Canvas(41, 0.2, (500.0, 700.0))
    fluxes = torch.tensor([2.0, 3.0]).view(1, 2, 1, 1)

    def drawn(x):
        shape = Shape(one(x), one(-1.0), one(0.3), one(1), one(0.6), one(0.3))
        return canvas.sprinkle(shape, fluxes, torch.tensor([1]), torch.zeros(2, 2, 41, 41))

    torch.testing.assert_close(drawn(0.6).sum((2, 3)), torch.tensor([[0, 0], [2.0, 3.0]]))
    assert divmod(drawn(0.6)[1, 0].argmax().item(), 41) == (15, 23)
    assert drawn(4.0)[..., :20].sum() == 0


@pytest.mark.parametrize("slope", [1.3, 5 / 3, 2.0])
def test_the_psf_has_the_recorded_width_and_keeps_flux(slope):
    conditions = draw_conditions(Draws(0, [0]), INSTRUMENTS["space"])
    conditions = replace(
        conditions, psf_fwhm_arcsec=one(0.8), psf_slope=one(slope), psf_e1=one(0), psf_e2=one(0)
    )
    point = torch.zeros(1, 1, 112, 112)
    point[..., 50, 50] = 1
    psf = blur(point, conditions, 0.1)[0, 0]
    assert psf.sum() == pytest.approx(1, abs=1e-4)
    assert psf[50, 54] / psf[50, 50] == pytest.approx(0.5, abs=0.02)
