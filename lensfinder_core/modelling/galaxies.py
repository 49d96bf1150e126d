"""The unlensed light: where the lens galaxy is, how sharp its core, and which are neighbours."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lensfinder_core.modelling.frames import Exposure, Frame, transfer_of
from lensfinder_core.modelling.profiles import Array
from lensfinder_core.modelling.scenes import LENS_SETS, NEIGHBOUR_SIGMAS, Expectation, Scene
from lensfinder_core.modelling.solver import Solution
from lensfinder_core.modelling.starts import Residual
from lensfinder_core.psf_kernels import moffat

MOST_BLOBS, BLOB_SIGMA = 6, 7.0
# Arcs are stretched along the ring. This much of (a, b) is an axis ratio of 0.74.
TANGENTIAL = 0.3
_PSF_WIDTHS_PX = np.geomspace(1.5, 9, 12)
# Telescopes in space barely sample their PSF, and too wide a guess does the most harm.
_SPACE_PIXEL_ARCSEC, _WIDEST_SPACE_PX, _WIDEST_SEEING_ARCSEC = 0.14, 2.5, 0.9


def find_centre(frame: Frame, theta_e: float) -> tuple[float, float]:
    """The brightest place near the origin."""
    light, (x, y) = np.zeros(len(frame.square[0])), frame.square
    light[frame.used] = frame.data - np.median(frame.data)
    sigma_px = max(1, 0.12 * theta_e / frame.pixel_arcsec)
    smooth = ndimage.gaussian_filter(light.reshape(len(frame.transfer), -1), sigma_px).ravel()
    best = np.argmax(smooth * np.exp(-2 * (x**2 + y**2) / theta_e**2))
    return float(x[best]), float(y[best])


def guess_fwhm_px(exposure: Exposure, light: Scene) -> float:
    """A PSF is a little narrower than the widest that the galaxy's core allows."""
    scale = exposure.pixel_arcsec
    core = replace(light, sigmas=Scene.galaxy(0.4 * scale, 12 * scale).sigmas)
    frame = Frame.of(replace(exposure, psf=moffat(6)), 10 * scale, 100)
    widest = _WIDEST_SPACE_PX if scale < _SPACE_PIXEL_ARCSEC else _WIDEST_SEEING_ARCSEC / scale
    if len(frame.used) > 50:
        transfers = (transfer_of(moffat(width), len(frame.transfer)) for width in _PSF_WIDTHS_PX)
        losses = np.array([Solution.of(core, [replace(frame, transfer=t)]).loss for t in transfers])
        widest = min(widest, 0.75 * _PSF_WIDTHS_PX[losses < 1.01 * losses.min() + 4][-1])
    return float(max(widest, _PSF_WIDTHS_PX[0]))


def light_shape(light: Solution, theta_e: float) -> Array:
    """The (x, y, log of a scale, a, b) of the galaxy's light within the ring."""
    scene, fluxes = light.scene, np.full(LENS_SETS, 1e-9)
    for band in light.bands:
        for index, peaks in enumerate(scene.by_set(band.amplitudes)[:LENS_SETS]):
            areas = scene.sigmas[index] ** 2
            fluxes[index] += peaks @ (areas * -np.expm1(-0.5 * theta_e**2 / areas))
    return np.asarray(fluxes @ scene.shapes[:LENS_SETS] / fluxes.sum())


def with_neighbours(light: Solution, expected: Expectation, fwhm: float) -> Solution:
    """Every blob is fitted as a galaxy, and those that cannot be lensed images stay so."""
    pixel, centre = expected.pixel_arcsec, light.scene.shapes[0, :2]
    peaks = Residual(light).peaks(max(0.6 * fwhm, 1.2 * pixel), BLOB_SIGMA)
    peaks = peaks[np.hypot(*(peaks - centre).T) > max(1.2 * fwhm, expected.theta_e / 4)]
    if not len(peaks):
        return light
    size = math.log(max(0.6 * pixel, fwhm / 4))
    scene = light.scene.with_neighbours([[x, y, size, 0, 0] for x, y in peaks[:MOST_BLOBS]])
    free = scene.free(lens=True, neighbours=True)
    blobs = light.moved(scene).refined(free, expected.prior(scene, 1), 9, enough=2)
    kept = blobs.scene.shapes[LENS_SETS:][_are_unlensed(blobs, expected, fwhm)]
    return Solution.of(blobs.scene.with_neighbours(kept), light.frames)


def _are_unlensed(blobs: Solution, expected: Expectation, fwhm: float) -> Array:
    scene = blobs.scene
    x, y, size, a, b = scene.shapes[LENS_SETS:].T
    x, y = x - scene.shapes[0, 0], y - scene.shapes[0, 1]
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    stretch = -(a * np.cos(2 * angle) + b * np.sin(2 * angle))
    peaks = np.sum([scene.by_set(band.amplitudes)[LENS_SETS:] for band in blobs.bands], 0) + 1e-9
    flux = peaks @ NEIGHBOUR_SIGMAS**2 * np.exp(2 * size)
    # The images of a quasar are points, which show no stretch.
    resolved = np.sqrt(flux / peaks.sum(1)) > max(fwhm / 4, 0.62 * expected.pixel_arcsec)
    plain, inner = resolved & (stretch < TANGENTIAL), radius < 0.7 * expected.theta_e
    far = radius > 2.1 * (expected.theta_e + expected.error)
    unlensed = (far & (stretch < 1)) | (plain & ~inner)
    # An inner image is not stretched along the ring either, but a brighter one lies opposite.
    paired = ((np.cos(angle - angle[:, None]) < -0.5) & ~unlensed & (flux > flux[:, None])).any(1)
    return np.asarray(unlensed | (plain & ~paired))
