"""Whether a fit saw lensed light, and how far off its Einstein radius may be.

Formal errors are several times too small, and a wrong model often leaves a clean residual. So both
answers are linear models of a few signs, fitted to simulations by
`benchmarks/mass_models_simulated.py`.
"""

import math

import numpy as np

from lensfinder_core.modelling.fitter import Found
from lensfinder_core.modelling.profiles import Array

# For each sign, its weight in the log odds of lensed light and in the log of the relative error.
WEIGHTS = {
    "constant": (-0.053, 1.505),
    "gain": (0.318, 0.008),
    "faint": (-1.915, -0.211),
    "arcs": (-0.022, -0.048),
    "opposite": (0.032, -0.020),
    "misfit": (0.002, 0.314),
    "contrast": (-0.143, -0.030),
    "formal": (-0.768, 0.404),
    "network": (-1.546, 0.423),
    "disagreement": (0.007, 0.561),
    "rivals": (-0.323, 0.075),
    "shear": (8.725, 0.561),
    "offset": (-1.522, 0.070),
    "source": (0.727, -0.044),
    "resolution": (-1.347, 0.037),
    "neighbours": (0.210, 0.347),
}
# A fit is reliable if its error is no more than this share of its radius.
RELIABLE = 0.05
# A source that is fitted to noise can lower the loss by this much.
LEAST_GAIN = 20.0


def signs(found: Found) -> dict[str, float]:
    best, scene, expected = found.best, found.best.scene, found.expected
    theta_e, *_, gamma1, gamma2, x, y = scene.mass
    bands, arcs = best.bands, [band.arcs for band in best.bands]
    power = [arc**2 / band.variance for band, arc in zip(bands, arcs, strict=True)]
    total = sum(each.sum() for each in power) + 1e-3
    east, north = np.sum(
        [[p @ (b.frame.x - x), p @ (b.frame.y - y)] for b, p in zip(bands, power, strict=True)], 0
    )
    opposite = sum(
        p[(b.frame.x - x) * east + (b.frame.y - y) * north < 0].sum()
        for b, p in zip(bands, power, strict=True)
    )
    misfit = sum(p @ band.losses for band, p in zip(bands, power, strict=True)) / total
    light = [band.image(slice(1, band.split)).clip(0) for band in bands]
    contrast = sum(
        p @ (a / (abs(a) + c + 1e-3)) for p, a, c in zip(power, arcs, light, strict=True)
    )
    gain = max(found.without_source.loss - best.loss, 0)
    radii, costs = np.transpose(found.rivals)
    spread = np.average(np.log(radii / theta_e) ** 2, weights=np.exp(-costs / 20)) ** 0.5
    source = scene.shapes[scene.unlensed]
    fwhm = min(each.fwhm_arcsec for each in found.exposures)
    return {
        "constant": 1.0,
        "gain": math.log(gain + 10),
        "faint": 1 / (1 + gain / 50),
        "arcs": math.log(total + 10),
        "opposite": math.log(opposite + 3),
        "misfit": math.log(misfit + 0.5),
        "contrast": math.log(max(contrast / total, 0) + 0.02),
        "formal": math.log(min(found.formal_error / theta_e, 1) + 0.003),
        "network": math.log(expected.error / expected.theta_e + 0.01),
        "disagreement": math.log(abs(math.log(theta_e / expected.theta_e)) + 0.03),
        "rivals": math.log(spread + 0.01),
        "shear": math.hypot(gamma1, gamma2),
        "offset": min(math.hypot(source[0] - x, source[1] - y) / theta_e, 1.5),
        "source": source[2] - math.log(theta_e),
        "resolution": math.log(theta_e / fwhm),
        "neighbours": math.log(scene.unlensed - 1),
    }


def judge(values: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Whether lensed light is seen, and the relative error. The signs are on the last axis."""
    odds, log_error = (values @ (np.array([*WEIGHTS.values()]) if weights is None else weights)).T
    return (odds > 0) & (values[..., 1] > math.log(LEAST_GAIN + 10)), np.exp(log_error.clip(max=0))
