"""A fitted lens: its numbers, and its images on any pixels."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lensfinder_core.modelling import trust
from lensfinder_core.modelling.fitter import find_model
from lensfinder_core.modelling.frames import Exposure, Frame
from lensfinder_core.modelling.profiles import Array, Gaussians, Rays
from lensfinder_core.modelling.scenes import LENS_SETS, Expectation, Scene
from lensfinder_core.modelling.solver import Solution

# Without the network's radius, that of a usual galaxy.
USUAL_THETA_E = 1.3, 0.5
_FEWEST_PIXELS, _UNBINNED_PX, _WITH_SKY = 60, 10_000, 1.5


@dataclass(frozen=True)
class LensModel:
    """For each band, `amplitudes` has the sky and then each Gaussian's peak, per square arcsec."""

    scene: Scene
    amplitudes: dict[str, Array]

    def images(self, band: str, exposure: Exposure) -> tuple[Array, Array]:
        """The unlensed light with the sky, and the arcs, blurred by the exposure's PSF."""
        # Every command imports this module, and few need the half second that this takes.
        from scipy import signal

        psf = np.ones((1, 1)) if exposure.psf is None else exposure.psf / exposure.psf.sum()
        sides = zip(exposure.pixels.shape, psf.shape, strict=True)
        rows, columns = (np.arange(-(reach // 2), side + reach // 2) for side, reach in sides)
        x, y = (each.astype(float) for each in exposure.positions(columns, rows))
        light = self._sum(band, self.scene.light(x, y), 0) + self.amplitudes[band][0]
        unlensed, arcs = (
            signal.fftconvolve(image.reshape(len(rows), -1), psf, "valid")
            for image in (light, self.source(band, *self.rays(x, y).beta))
        )
        return unlensed * exposure.pixel_arcsec**2, arcs * exposure.pixel_arcsec**2

    def rays(self, x: Array, y: Array) -> Rays:
        return Rays(self.scene.mass.tolist(), x, y)

    def source(self, band: str, x: Array, y: Array) -> Array:
        return np.broadcast_to(
            self._sum(band, self.scene.source(x, y), self.scene.unlensed), x.shape
        )

    def fluxes(self, band: str) -> list[Array]:
        """Of each Gaussian, set by set."""
        peaks = self.scene.by_set(self.amplitudes[band])
        return [2 * math.pi * self.scene.widths(i) ** 2 * each for i, each in enumerate(peaks)]

    def totals(self, band: str) -> tuple[float, float, float]:
        """The fluxes of the lens galaxy, of the arcs and of the source."""
        fluxes, reach = [each.sum() for each in self.fluxes(band)], 3.5 * self.scene.mass[0]
        steps, step = np.linspace(-reach, reach, 200, retstep=True, dtype=np.float32)
        x, y = np.reshape(np.meshgrid(steps, steps), (2, -1)) + self.scene.mass[-2:, None]
        arcs = self.source(band, *self.rays(x, y).beta).sum() * step**2
        return sum(fluxes[:LENS_SETS]), float(arcs), sum(fluxes[self.scene.unlensed :])

    def _sum(self, band: str, sets: list[Gaussians], first: int) -> Any:
        peaks = self.scene.by_set(self.amplitudes[band])[first:]
        return sum(own @ each.images for own, each in zip(peaks, sets, strict=False))


@dataclass(frozen=True)
class Fit:
    """Where no lensed light is seen, `model` has no source and its mass means nothing."""

    model: LensModel
    exposures: dict[str, Exposure]
    """Those that were fitted, each with the PSF that was used."""
    field_arcsec: float
    relative_error: float
    arc_snr: float
    chi2: float
    """For each pixel, with the floors in its variance."""
    depths: dict[str, float]
    """The S/N of the whole model in each band."""

    @property
    def is_reliable(self) -> bool:
        return self.model.scene.has_source and self.relative_error <= trust.RELIABLE

    @classmethod
    def of(cls, exposures: dict[str, Exposure], theta_e: float, error: float) -> Self | None:
        """From a first guess of the Einstein radius, which may be NaN. None without data."""
        if not (theta_e > 0 and error > 0):
            theta_e, error = USUAL_THETA_E
        usable = {band: each for band, each in exposures.items() if _is_usable(each, theta_e)}
        if not usable:
            return None
        found = find_model([*usable.values()], theta_e, error)
        seen, relative_error = trust.judge(np.array([*trust.signs(found).values()]))
        field = found.expected.field_arcsec
        scene = (found.best if seen else found.without_source).scene
        # A wider circle tells the sky from the galaxy's outskirts.
        frames = [Frame.of(each, _WITH_SKY * field, _UNBINNED_PX) for each in found.exposures]
        last = Solution.of(scene, frames)
        amplitudes = [b.amplitudes * b.frame.unit / b.frame.pixel_arcsec**2 for b in last.bands]
        model = LensModel(scene.shifted(*found.centre), dict(zip(usable, amplitudes, strict=True)))
        used = (each.about(*np.negative(found.centre)) for each in found.exposures)
        arcs = sum(np.sum(band.arcs**2 / band.variance) for band in last.bands)
        misfits = [(b.residual**2 / b.variance, np.hypot(b.frame.x, b.frame.y)) for b in last.bands]
        chi2 = np.hstack([squares[radii < field] for squares, radii in misfits]).mean()
        by_band = dict(zip(usable, used, strict=True))
        lights = (b.image(slice(1, None)) ** 2 / b.variance for b in last.bands)
        depths = {band: math.sqrt(each.sum()) for band, each in zip(usable, lights, strict=True)}
        return cls(
            model, by_band, field, float(relative_error), math.sqrt(arcs), float(chi2), depths
        )


def field_arcsec(theta_e: float, error: float, pixel_arcsec: float) -> float:
    """How far from the origin a fit may look."""
    guess = (theta_e, error) if theta_e > 0 and error > 0 else USUAL_THETA_E
    return _WITH_SKY * Expectation(*guess, pixel_arcsec).field_arcsec


def _is_usable(exposure: Exposure, theta_e: float) -> bool:
    if not exposure.noise[0] > 0:
        return False
    frame = Frame.of(exposure, max(2 * theta_e, 2.0), 32)
    return bool(len(frame.used) >= _FEWEST_PIXELS)
