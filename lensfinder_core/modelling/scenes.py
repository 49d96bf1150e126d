"""What a model consists of, and what is expected of it before the pixels are looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lensfinder_core.modelling.profiles import Array, Gaussians

MASS, SHAPE = 7, 5
# The lens galaxy has two sets of Gaussians, so that its shape can change with radius.
LENS_SETS, _LENS_GAUSSIANS = 2, 7
SOURCE_SIGMAS, NEIGHBOUR_SIGMAS = np.array([1.0, 2.0, 4.0]), np.array([1.0, 2.2, 5.0])
# The widths of the priors. Lengths are in Einstein radii.
SHEAR, MASS_SHAPE, LIGHT_SHAPE = 0.05, 0.15, 0.6
CENTRE_OFFSET, SOURCE_OFFSET = 0.02, 0.4
# A broader source can pass for the light of the lens.
BROADEST_SOURCE = 0.15
LEAST_RANGE = 1.7
NETWORK_WEIGHT = 5.0


@dataclass(frozen=True)
class Scene:
    """`numbers` holds the mass of `Rays`, and then the shape of each set of `Gaussians`.

    The first `unlensed` sets are the lens galaxy's and its neighbours'. The others are the source.
    """

    numbers: Array
    sigmas: tuple[Array, ...]
    unlensed: int

    @classmethod
    def galaxy(cls, least_sigma: float, most_sigma: float) -> Self:
        """One at the origin, with no source yet."""
        ladder = np.geomspace(least_sigma, most_sigma, LENS_SETS * _LENS_GAUSSIANS)
        numbers = np.zeros(MASS + LENS_SETS * SHAPE)
        numbers[[0, MASS + 3, MASS + SHAPE + 3]] = 1, 0.05, -0.05
        return cls(numbers, (ladder[::2], ladder[1::2]), LENS_SETS)

    @property
    def mass(self) -> Array:
        return self.numbers[:MASS]

    @property
    def shapes(self) -> Array:
        return self.numbers[MASS:].reshape(-1, SHAPE)

    @property
    def has_source(self) -> bool:
        return len(self.sigmas) > self.unlensed

    def with_source(self, mass: Array, x: float, y: float, sigma: float) -> Self:
        numbers = np.concatenate([mass, self.shapes.ravel(), [x, y, math.log(sigma), 0, 0]])
        return replace(self, numbers=numbers, sigmas=(*self.sigmas, SOURCE_SIGMAS))

    def with_neighbours(self, shapes: Array | Sequence[Sequence[float]]) -> Self:
        """The lens galaxy and these alone."""
        numbers = np.append(self.numbers[: MASS + LENS_SETS * SHAPE], shapes)
        sigmas = (*self.sigmas[:LENS_SETS], *[NEIGHBOUR_SIGMAS] * len(shapes))
        return type(self)(numbers, sigmas, len(sigmas))

    def shifted(self, x: float, y: float) -> Self:
        scene = replace(self, numbers=self.numbers.copy())
        scene.mass[-2:] += x, y
        scene.shapes[:, :2] += x, y
        return scene

    def free(self, *, lens: bool, neighbours: bool = False) -> Array:
        """Which numbers to fit: the source's and the mass's, and those that are asked for."""
        mass, shapes = np.full(MASS, self.has_source), np.ones(self.shapes.shape, bool)
        mass[-2:] &= lens
        shapes[:LENS_SETS], shapes[LENS_SETS : self.unlensed] = lens, neighbours
        shapes[:LENS_SETS, 2] = False
        return np.append(mass, shapes)

    def light(self, x: Array, y: Array) -> list[Gaussians]:
        return [self._gaussians(index, x, y) for index in range(self.unlensed)]

    def source(self, x: Array, y: Array) -> list[Gaussians]:
        return [self._gaussians(index, x, y) for index in range(self.unlensed, len(self.sigmas))]

    def by_set(self, amplitudes: Array) -> list[Array]:
        """From the sky's, followed by those of every Gaussian."""
        return np.split(amplitudes[1:], np.cumsum([len(each) for each in self.sigmas[:-1]]))

    def widths(self, index: int) -> Array:
        return self.sigmas[index] * math.exp(self.shapes[index, 2])

    def _gaussians(self, index: int, x: Array, y: Array) -> Gaussians:
        return Gaussians(self.shapes[index].tolist(), self.sigmas[index], x, y)


@dataclass(frozen=True)
class Prior:
    """Its cost is the sum of the squares of its pulls. `limits` are the least and most numbers."""

    rows: Array
    targets: Array
    limits: Array

    def pulls(self, scene: Scene) -> Array:
        return np.asarray(self.rows @ scene.numbers - self.targets)


@dataclass(frozen=True)
class Expectation:
    """`theta_e` and its error are the network's, and `shape` is the (a, b) expected of the mass."""

    theta_e: float
    error: float
    pixel_arcsec: float
    shape: tuple[float, float] = (0.0, 0.0)

    @property
    def field_arcsec(self) -> float:
        """The radius that is fitted. No image of an isothermal lens lies beyond twice its ring."""
        return max(2 * self.theta_e + self.error, 2.0) + 7 * self.pixel_arcsec

    @property
    def radii(self) -> tuple[float, float]:
        factor = max(LEAST_RANGE, 1 + 3 * self.error / self.theta_e)
        return self.theta_e / factor, self.theta_e * factor

    def surprise(self, theta_e: float) -> float:
        """A cost with long tails, since the network can be far off."""
        width = math.hypot(0.08, self.error / self.theta_e)
        return 4 * NETWORK_WEIGHT * math.log1p((math.log(theta_e / self.theta_e) / width) ** 2 / 3)

    def prior(self, scene: Scene, weight: float) -> Prior:
        unit, size = np.eye(len(scene.numbers)), self.theta_e
        mass, shapes = unit[:MASS], unit[MASS:].reshape(-1, SHAPE, len(unit))
        terms: list[tuple[Array, object, float]] = [
            (mass[:1], size, math.hypot(self.error / 1.5, (scene.mass[0] - size) / 4)),
            (mass[1:3], self.shape, MASS_SHAPE),
            (mass[3:5], 0, SHEAR),
            (mass[5:] - shapes[0, :2], 0, CENTRE_OFFSET * size),
            (shapes[1, :2] - shapes[0, :2], 0, CENTRE_OFFSET * size),
            (shapes[0, :2], 0, size),
            *((each[3:], 0, LIGHT_SHAPE) for each in shapes),
            *((each[:2] - mass[5:], 0, SOURCE_OFFSET * size) for each in shapes[scene.unlensed :]),
        ]
        # Without a source the mass is not fitted, and must not hold the light back.
        terms = terms if scene.has_source else terms[4:]
        rows = np.vstack([row / width for row, _, width in terms])
        targets = np.hstack([np.full(len(row), target) / width for row, target, width in terms])
        return Prior(rows * weight**0.5, targets * weight**0.5, self._limits(scene))

    def _limits(self, scene: Scene) -> Array:
        far, (least, most) = 1.3 * self.field_arcsec, self.radii
        finest = math.log(0.45 * self.pixel_arcsec)

        def shape(widest: float, flattest: float) -> list[list[float]]:
            widest = max(math.log(widest), finest)
            return [[-far, -far, finest, -flattest, -flattest], [far, far, widest, *[flattest] * 2]]

        mass = [[least, -1.5, -1.5, -0.3, -0.3, -far, -far], [most, 1.5, 1.5, 0.3, 0.3, far, far]]
        lens = [[[-far, -far, 0, -3, -3], [far, far, 0, 3, 3]]] * LENS_SETS
        neighbours = [shape(0.09 * far, 4)] * (scene.unlensed - LENS_SETS)
        source = [shape(BROADEST_SOURCE * scene.mass[0], 2)] * (len(scene.sigmas) - scene.unlensed)
        return np.hstack([mass, *lens, *neighbours, *source])
