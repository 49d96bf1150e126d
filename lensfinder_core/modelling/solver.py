"""Levenberg-Marquardt on a scene's shapes, with each band's amplitudes solved at every step."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls

from lensfinder_core.modelling.frames import Frame
from lensfinder_core.modelling.profiles import Array, Gaussians, Rays
from lensfinder_core.modelling.scenes import LENS_SETS, MASS, SHAPE, Prior, Scene

# No smooth model follows a galaxy more closely than this share of its light.
FLOOR = 0.02
# The degrees of freedom of the Student-t loss. Light that the model lacks, such as a neighbour's,
# is more usual than light that the image lacks.
EXCESS_FREEDOM, DEFICIT_FREEDOM = np.float32(3), np.float32(8)
# Neighbours are drawn roughly, and stars have spikes.
NEIGHBOUR_FLOOR = 0.2
# Real galaxies are lopsided, twisted and boxy by about this share, in each of a few radial zones.
# A source would otherwise be bent to fill those errors.
WOBBLE, _ORDERS, _ZONES = 0.02, (1, 2, 4), 4
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Noise:
    """What a model need not explain: the `variance` of each pixel, and any sum of `patterns`.

    The first pattern is the sky, which is free. The others have amplitudes of about one.
    """

    variance: Array
    patterns: Array

    @classmethod
    def plain(cls, frame: Frame) -> Self:
        light = (frame.data - np.percentile(frame.data, 10)).clip(0)
        return cls(frame.variance + (FLOOR * light) ** 2, np.ones((1, len(light)), np.float32))

    def around(self, band: BandFit, scene: Scene) -> Self:
        """With the flaws that a model of this galaxy and its neighbours will have."""
        end = 1 + sum(map(len, scene.sigmas[:LENS_SETS]))
        galaxy, others = band.image(slice(1, end)), band.image(slice(end, band.split))
        x, y = band.frame.x - float(scene.shapes[0, 0]), band.frame.y - float(scene.shapes[0, 1])
        radius, angle = np.hypot(x, y) + 1e-6, np.arctan2(y, x)
        knots = np.log(np.geomspace(0.06, 0.7, _ZONES) * radius.max())
        zones = [np.interp(np.log(radius), knots, one) for one in np.eye(_ZONES)]
        size = WOBBLE * galaxy * radius / np.hypot(radius, band.frame.pixel_arcsec)
        waves = [size * wave(order * angle) for order in _ORDERS for wave in (np.cos, np.sin)]
        patterns = [self.patterns[0], *(zone * wave for zone in zones for wave in waves)]
        variance = self.variance + (NEIGHBOUR_FLOOR * others) ** 2
        return type(self)(variance, np.array(patterns, np.float32))


class BandFit:
    """A scene in one frame, with the non-negative amplitudes that suit it best.

    The amplitudes are the sky's, and then those of each Gaussian. The weights come from `before`,
    a fit to the same frame, whose unlensed light is used again if it has the same shape.
    """

    def __init__(self, frame: Frame, scene: Scene, noise: Noise, before: BandFit | None) -> None:
        self.frame, self.noise, self.variance = frame, noise, noise.variance
        self._shapes = scene.shapes[: scene.unlensed].tobytes()
        if before and before._shapes == self._shapes:
            self.light: list[Gaussians] = before.light
            basis = before.basis[: before.split]
        else:
            self.light = scene.light(*frame.square)
            basis = np.vstack([noise.patterns[0], self._blurred(self.light)])
        self.split: int = len(basis)
        self.source: list[Gaussians] = []
        if scene.has_source:
            self.rays = Rays(scene.mass.tolist(), *frame.square)
            self.source = scene.source(*self.rays.beta)
            basis = np.vstack([basis, self._blurred(self.source)])
        self.basis: Array = basis
        self._solve(before.weights if before else 1 / self.variance)

    def _blurred(self, sets: list[Gaussians]) -> Array:
        return self.frame.blurred(np.vstack([each.images for each in sets]))

    def _gram(self, parts: list[Array], weights: Array) -> Array:
        """Of the noise's patterns and `parts`, with the prior on the patterns."""
        rows = np.vstack([self.noise.patterns, *parts])
        rows *= np.sqrt(weights)
        gram, ridged = (rows @ rows.T).astype(float), np.arange(1, len(self.noise.patterns))
        gram[ridged, ridged] += 1
        return np.asarray(gram)

    def _solve(self, weights: Array) -> None:
        count = len(self.noise.patterns)
        # Sums in float32 would lose the model in a sky that was left in.
        level = self.frame.data.min()
        gram = self._gram([self.basis[1:], self.frame.data - level], weights)
        taken = np.linalg.solve(gram[:count, :count], gram[:count, count:])
        left = gram[count:-1, count:] - gram[count:-1, :count] @ taken
        peaks = _non_negative(left[:, :-1], left[:, -1], gram.diagonal()[count:-1])
        self._flaws = flaws = taken[:, -1] - taken[:, :-1] @ peaks
        self.amplitudes, flaws[0] = np.append(flaws[0] + level, peaks), 0
        self.residual = self.frame.data - self.image(slice(None))
        self.residual -= flaws.astype(np.float32) @ self.noise.patterns
        freedom = np.where(self.residual > 0, EXCESS_FREEDOM, DEFICIT_FREEDOM)
        growth = 1 + self.residual**2 / (self.variance * freedom)
        self.losses = freedom * np.log(growth)
        self.loss = float(self.losses.sum(dtype=float) + flaws @ flaws)
        self.weights: Array = 1 / (self.variance * growth)

    def image(self, part: slice) -> Array:
        return np.asarray(self.amplitudes[part].astype(np.float32) @ self.basis[part])

    @property
    def arcs(self) -> Array:
        return self.image(slice(self.split, None))

    def normal_equations(self, free: Array) -> Array:
        """For the `free` numbers, with the amplitudes eliminated. The last column is the pull."""
        unused, start = self.frame.square[0], 1
        columns = [unused] * MASS
        for index, each in enumerate([*self.light, *self.source]):
            own = self.amplitudes[start : (start := start + len(each.images))]
            moves = free[MASS + index * SHAPE :][:SHAPE].any()
            columns += each.derivatives(own) if moves else [unused] * SHAPE
        if self.source:
            first = MASS + SHAPE * len(self.light)
            to_x, to_y = (np.sum(columns[first + axis :: SHAPE], axis=0) for axis in (0, 1))
            columns[:MASS] = self.rays.derivatives(to_x, to_y)
        slopes = self.frame.blurred(np.array([columns[index] for index in np.flatnonzero(free)]))
        active = self.basis[1:][self.amplitudes[1:] > 0]
        gram = self._gram([active, slopes, self.residual], self.weights)
        gram[: len(self._flaws), -1] -= self._flaws
        count = len(self._flaws) + len(active)
        linear = gram[:count, :count] * (1 + _ROUNDING * np.eye(count))
        shared = gram[count:-1, :count] @ np.linalg.solve(linear, gram[:count, count:])
        return np.asarray(gram[count:-1, count:] - shared)


@dataclass(frozen=True)
class Solution:
    scene: Scene
    bands: list[BandFit]

    @property
    def loss(self) -> float:
        return sum(band.loss for band in self.bands)

    @classmethod
    def of(cls, scene: Scene, frames: list[Frame]) -> Self:
        return cls(scene, [BandFit(f, scene, Noise.plain(f), None) for f in frames]).moved(scene)

    def forgiving(self) -> Self:
        """With the flaws of the unlensed light counted as noise, which needs that to be near."""
        scene = self.scene
        bands = [BandFit(b.frame, scene, b.noise.around(b, scene), b) for b in self.bands]
        return type(self)(scene, bands).moved(scene)

    @property
    def frames(self) -> list[Frame]:
        return [band.frame for band in self.bands]

    def moved(self, scene: Scene) -> Self:
        return type(self)(scene, [BandFit(b.frame, scene, b.noise, b) for b in self.bands])

    def curvature(self, free: Array, prior: Prior) -> tuple[Array, Array]:
        """Half the Hessian of the cost, and half its downhill gradient."""
        total = np.sum([band.normal_equations(free) for band in self.bands], axis=0)
        rows = prior.rows[:, free]
        return total[:, :-1] + rows.T @ rows, total[:, -1] - rows.T @ prior.pulls(self.scene)

    def cost(self, prior: Prior) -> float:
        return self.loss + float(np.sum(prior.pulls(self.scene) ** 2))

    def refined(self, free: Array, prior: Prior, steps: int, enough: float) -> Self:
        """With the `free` numbers fitted. It stops at a gain of less than `enough`."""
        best, damping, fresh = self, 1e-2, True
        for _ in range(steps):
            if fresh:
                hessian, pull = best.curvature(free, prior)
            numbers = best.scene.numbers.copy()
            damped = hessian + np.diag(damping * hessian.diagonal() + 1e-6)
            # Reweighting shortens the steps of a robust fit.
            numbers[free] += 1.4 * np.linalg.solve(damped, pull)
            trial = best.moved(replace(best.scene, numbers=numbers.clip(*prior.limits)))
            gain = best.cost(prior) - trial.cost(prior)
            fresh = gain > 0
            best, damping = (trial, damping / 5) if fresh else (best, max(damping * 10, 0.05))
            if abs(gain) < enough:
                break
        return best


def _non_negative(gram: Array, moments: Array, norms: Array) -> Array:
    """Least squares from its normal equations. A Gaussian that no pixel sees gets nothing."""
    scale = 1 / np.sqrt(norms + 1e-12 * norms.max())
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    roots = np.sqrt(values.clip(0) + _ROUNDING)
    target = (moments * scale) @ vectors / roots
    return np.asarray(nnls((vectors * roots).T, target, maxiter=50 * len(gram))[0] * scale)
