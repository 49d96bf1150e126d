"""Fold arcs and lensed images into the galaxy that they surround."""

import numpy as np
from numpy.typing import NDArray

from lensfinder_core.cutting import Floats, Indices, Pixels, nearest
from lensfinder_core.detection.peaks import Peaks

HALO_ARCSEC = 2.0
# A peak belongs to a stronger one within NEAR_ARCSEC. The distance grows with the square root of
# their contrast, since brighter galaxies have wider rings, and by half again for a peak that is
# stretched around the other as an arc is.
NEAR_ARCSEC, FAR_ARCSEC = 1.8, 6.0
_ARC_FACTOR, _ARC_STRETCH, _ARC_PROBE_PX = 1.5, 0.05, 4
_RINGS, _SPOKES = 5, 12


def group(
    smoothed: Pixels, peaks: Peaks, pixel_scale_arcsec: float
) -> tuple[NDArray[np.bool_], Indices]:
    """Which peaks belong to a stronger one, and how many belong to each."""
    from scipy.spatial import KDTree

    strength = _halo(smoothed, peaks, HALO_ARCSEC / pixel_scale_arcsec)
    points = np.column_stack([peaks.x, peaks.y])
    pairs = KDTree(points).query_pairs(FAR_ARCSEC / pixel_scale_arcsec, output_type="ndarray")
    swap = strength[pairs[:, 0]] < strength[pairs[:, 1]]
    strong, weak = np.where(swap[:, None], pairs[:, ::-1], pairs).T
    offsets = points[weak] - points[strong]
    distance_px = np.hypot(*offsets.T)
    dx, dy = nearest(_ARC_PROBE_PX * offsets.T / distance_px)
    # Light on either side of the weaker peak: around the stronger one, then towards it.
    light = _light(
        smoothed,
        peaks,
        weak,
        np.column_stack([-dy, dy, dx, -dx]),
        np.column_stack([dx, -dx, dy, -dy]),
    )
    is_arc = light @ [0.5, 0.5, -0.5, -0.5] > _ARC_STRETCH * peaks.height[weak]
    floor = 0.25 * (peaks.noise[strong] + peaks.noise[weak])
    reach_arcsec = NEAR_ARCSEC * np.sqrt((strength[strong] + floor) / (strength[weak] + floor))
    belongs = distance_px * pixel_scale_arcsec <= reach_arcsec * np.where(is_arc, _ARC_FACTOR, 1)
    absorbed = np.bincount(weak[belongs], minlength=len(points)) > 0
    return absorbed, np.bincount(strong[belongs], minlength=len(points))


def _halo(smoothed: Pixels, peaks: Peaks, radius_px: float) -> Floats:
    """The light that lies on all sides of each peak: the lower quartile of each ring.

    A lensed image can outshine its lens, and a knot between two galaxies has more light near
    it than either, but only the middle of a galaxy has light in every direction. Where that light
    is lost in the noise, the height of the peak decides.
    """
    radii = np.arange(1, _RINGS + 1) / _RINGS * radius_px
    spokes = np.outer(radii, np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES)).ravel()
    every = np.arange(len(peaks.x))
    light = _light(smoothed, peaks, every, nearest(spokes.real), nearest(spokes.imag))
    quartiles = np.sort(light.reshape(-1, _RINGS, _SPOKES), axis=2)[:, :, _SPOKES // 4]
    halo = np.average(quartiles, axis=1, weights=radii**2) if len(every) else np.empty(0)
    return np.asarray(np.maximum(halo - 0.5 * peaks.noise, 0) + 1e-3 * peaks.height)


def _light(smoothed: Pixels, peaks: Peaks, which: Indices, dx: Indices, dy: Indices) -> Floats:
    """The light above the sky at offsets from some peaks; zero where there are no data."""
    rows = (peaks.y[which, None] + dy).clip(0, smoothed.shape[0] - 1)
    columns = (peaks.x[which, None] + dx).clip(0, smoothed.shape[1] - 1)
    return np.asarray(np.nan_to_num(smoothed[rows, columns] - peaks.sky[which, None]), np.float64)
