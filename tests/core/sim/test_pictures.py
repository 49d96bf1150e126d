from dataclasses import replace

import numpy as np
import pytest
import torch

from lensfinder_core.sim.canvas import Shape, flux_of
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.galaxies import Galaxy
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.picture_layers import RADIUS_PX, layers_of
from lensfinder_core.sim.pictures import GalaxyPictures
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator
from tests.galaxies import galaxy


def ellipse(image):
    """Half-light radius, axis ratio and angle."""
    image = np.asarray(image, float)
    places = np.indices(image.shape).reshape(2, -1)
    places = places - np.average(places, 1, image.ravel())[:, None]
    order = np.hypot(*places).argsort()
    half = np.hypot(*places)[order][np.searchsorted(image.ravel()[order].cumsum(), image.sum() / 2)]
    (minor, major), axes = np.linalg.eigh(np.cov(places, aweights=image.ravel() ** 2))
    return half, np.sqrt(minor / major), np.arctan(axes[0, 1] / axes[1, 1])


@pytest.fixture(scope="module")
def pictures():
    disks = [galaxy(axis_ratio=0.7, lump=0.3, seed=seed) for seed in range(3)]
    return GalaxyPictures.of([layers_of(p) for p in [*disks, galaxy(axis_ratio=0.7, index=2.5)]])


@pytest.mark.parametrize(("size", "radius", "angle"), [(64, 5, 0.5), (200, 16, -1.0)])
def test_any_picture_is_brought_to_one_size_and_direction(size, radius, angle):
    light, colour = layers_of(galaxy(size=size, radius=radius, angle=angle)).images
    half, axis_ratio, found = ellipse(light)
    assert half == pytest.approx(RADIUS_PX, rel=0.2)
    assert axis_ratio == pytest.approx(0.5, abs=0.1)
    assert abs(found) < 0.05
    assert colour[40, 52] > colour[40, 40] + 0.05


@pytest.mark.parametrize("empty", [np.zeros((3, 64, 64)), np.full((1, 64, 64), np.nan)])
def test_a_picture_of_nothing_is_left_out(empty):
    assert layers_of(empty.astype(np.float32)) is None


def test_a_host_is_smooth_and_has_the_shape_and_flux_that_its_lens_needs(pictures):
    one = torch.ones(8, 1, 1, 1)
    host = Galaxy(Shape(0 * one, 0 * one, 1.2 * one, 4 * one, 0.5 * one, 0.6 * one), 19 * one, one)
    light = pictures.early_type(Draws(0, range(8)), INSTRUMENTS["ground"].canvas(111), host)[:, 2]
    torch.testing.assert_close(light.sum((1, 2)), flux_of(19 * one).flatten(), rtol=0.01, atol=0)
    assert (light - light.flip(1, 2)).abs().sum() < 0.1 * light.sum()
    for half, axis_ratio, angle in map(ellipse, light):
        assert half == pytest.approx(1.2 / 0.2, rel=0.3)
        assert axis_ratio == pytest.approx(0.5, abs=0.12)
        assert angle == pytest.approx(0.6, abs=0.1)


def test_pictures_serve_as_hosts_and_as_impostors(pictures):
    simulator = Simulator(INSTRUMENTS["space"], Population(picture_share=1), pictures=pictures)
    real = simulator.draw(range(48))
    assert "picture" in real.truth["kind"]
    assert "spiral" not in real.truth["kind"]
    other = replace(pictures, images=pictures.images.flip(0))
    changed = replace(simulator, pictures=other).draw(range(48)).pixels - real.pixels
    lenses = real.truth["kind"] == "lens"
    assert changed[lenses].nan_to_num().abs().flatten(1).amax(1).min() > 0
