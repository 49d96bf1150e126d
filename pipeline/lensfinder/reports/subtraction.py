"""Take the central galaxy out of a stamp, so that the eye can see arcs under its light.

The galaxy is a sum of concentric elliptical Gaussians with no negative amplitude. Such a profile
falls outwards everywhere, so unlike an azimuthal median it cannot absorb an Einstein ring.
"""

import numpy as np
from scipy.optimize import least_squares, nnls

from lensfinder_core.cutting import Floats

WIDTHS_PX = np.geomspace(0.9, 24, 9)
OFF_CENTRE_PX = 5
SHAPE_RADIUS_PX = 12
LIGHT_RADIUS_PX = 36
PROFILE_ERROR = 0.04


def subtract_central_galaxy(sigmas: Floats) -> Floats:
    """The residual of a sky-subtracted (band, y, x) stamp in units of its noise, 0 if invalid."""
    y, x = np.indices(sigmas.shape[1:]) - (np.array(sigmas.shape[1:])[:, None, None] - 1) / 2
    valid, radius = sigmas != 0, np.hypot(x, y)
    core = valid.any(axis=0) & (radius <= SHAPE_RADIUS_PX)
    if core.sum() < 2 * len(WIDTHS_PX):
        return sigmas
    stack = sigmas.sum(axis=0) / np.sqrt(len(sigmas))
    basis = _gaussians(_fit_shape(stack[core], x[core], y[core]), x, y)
    residual = np.zeros_like(sigmas)
    for band, image in enumerate(sigmas):
        used = valid[band] & (radius <= LIGHT_RADIUS_PX)
        if used.any():
            model = basis @ _fit_light(image[used], basis[used])
            # The fit's own small errors would otherwise outshine the arcs.
            residual[band] = valid[band] * (image - model) / np.hypot(1, PROFILE_ERROR * model / 2)
    return residual


def _gaussians(shape: Floats, x: Floats, y: Floats) -> Floats:
    x0, y0, e1, e2 = shape
    dx, dy = x - x0, y - y0
    square = ((1 - e1) * dx - e2 * dy) ** 2 + ((1 + e1) * dy - e2 * dx) ** 2
    return np.asarray(np.exp(-0.5 * square[..., None] / WIDTHS_PX**2))


def _amplitudes(values: Floats, basis: Floats, weight: Floats) -> Floats:
    return np.asarray(nnls(basis * weight[:, None], values * weight, maxiter=500)[0])


def _fit_shape(values: Floats, x: Floats, y: Floats) -> Floats:
    weight = 1 / np.hypot(1, PROFILE_ERROR * values)

    def misfit(shape: Floats) -> Floats:
        basis = _gaussians(shape, x, y)
        return (basis @ _amplitudes(values, basis, weight) - values) * weight

    # Starting from the middle of the stamp, the fit can settle between the galaxy and its arc.
    peak = np.argmax(np.where(np.hypot(x, y) < OFF_CENTRE_PX, values, -np.inf))
    start, reach = np.array([x[peak], y[peak], 0, 0]), np.array([2, 2, 0.5, 0.5])
    fit = least_squares(
        lambda step: misfit(start + step),
        0 * start,
        bounds=(-reach, reach),
        loss="cauchy",
        max_nfev=12,
    )
    return np.asarray(start + fit.x)


def _fit_light(values: Floats, basis: Floats) -> Floats:
    error = np.hypot(1, PROFILE_ERROR * values)
    weight = 1 / error
    for _ in range(5):
        amplitudes = _amplitudes(values, basis, weight)
        # Arcs and neighbours only add light, so only an excess loses its weight.
        excess = np.maximum((values - basis @ amplitudes) / error - 1, 0)
        weight = 1 / (error * (1 + excess**2))
    return amplitudes
