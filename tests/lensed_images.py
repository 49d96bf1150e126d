"""A lens as lenstronomy draws it, with profiles and a PSF that our models do not share."""

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.Util.param_util import phi_q2_ellipticity
from scipy.ndimage import gaussian_filter

THETA_E, AXIS_RATIO, EAST_OF_NORTH_DEG = 1.4, 0.7, 60.0
PSF_SIGMA_ARCSEC = 0.2


def lens_light(east, north, *, colour=1.0):
    """The unblurred brightness of the galaxy and of the arcs, per square arcsec."""
    e1, e2 = phi_q2_ellipticity(np.radians(90 - EAST_OF_NORTH_DEG), AXIS_RATIO)
    shape, sersic = (
        {"e1": e1, "e2": e2, "center_x": 0, "center_y": 0},
        LightModel(["SERSIC_ELLIPSE"]),
    )
    beta = LensModel(["SIE"]).ray_shooting(east, north, [{"theta_E": THETA_E} | shape])
    galaxy = {"amp": 1500 / colour, "R_sersic": 0.7, "n_sersic": 2} | shape
    source = {"amp": 700 * colour, "R_sersic": 0.15, "n_sersic": 1, "e1": 0, "e2": 0.1}
    source |= {"center_x": 0.1, "center_y": -0.08}
    return sersic.surface_brightness(east, north, [galaxy]), sersic.surface_brightness(
        *beta, [source]
    )


def observed(matrix, side, centre_px, *, colour=1.0):
    """The galaxy and the arcs, without noise. `matrix` is arcsec east and north for x and y."""
    steps, scale = (np.arange(3 * side) - 1) / 3, abs(np.linalg.det(matrix)) ** 0.5
    offsets = np.reshape(np.meshgrid(steps - centre_px[0], steps - centre_px[1]), (2, -1))
    fine = np.reshape(lens_light(*matrix @ offsets, colour=colour), (2, 3 * side, 3 * side))
    blurred = gaussian_filter(fine, 3 * PSF_SIGMA_ARCSEC / scale, axes=(1, 2))
    return blurred.reshape(2, side, 3, side, 3).mean((2, 4)) * scale**2
