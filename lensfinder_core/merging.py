"""Which detections are pieces of one lens."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import cKDTree

from lensfinder_core.sky import ARCSEC, vectors

ARCSEC_PER_RADIAN = 1 / ARCSEC
TOUCHING_ARCSEC = 2.0
"""Detections this close are one system, whatever their brightness."""
ARC_REACH_ARCSEC = 4.0
"""Out to here, a detection is a piece of a much brighter one."""
ARC_FLUX_RATIO = 0.5


def sky_points(*, ra: ArrayLike, dec: ArrayLike) -> NDArray[np.float64]:
    """(N, 3) points whose straight distances are, at small angles, separations in arcseconds."""
    return vectors(ra, dec) * ARCSEC_PER_RADIAN


def find_systems(points_arcsec: NDArray[np.float64], flux: ArrayLike) -> NDArray[np.intp]:
    """For detections listed best first, the index of the best detection of each one's system.

    Each detection joins one brighter neighbour at most, the nearest, so an arc that lies between
    two galaxies never welds them together. An unknown flux joins only what it touches.
    """
    flux = np.asarray(flux, dtype=np.float64)
    count = len(flux)
    brightness_rank = np.empty(count, dtype=np.intp)
    brightness_rank[np.argsort(-flux, kind="stable")] = np.arange(count)

    pairs = cKDTree(points_arcsec).query_pairs(ARC_REACH_ARCSEC, output_type="ndarray")
    host, piece = np.take_along_axis(pairs, np.argsort(brightness_rank[pairs], axis=1), axis=1).T
    separation = np.linalg.norm(points_arcsec[host] - points_arcsec[piece], axis=1)
    linked = (separation <= TOUCHING_ARCSEC) | (flux[piece] <= ARC_FLUX_RATIO * flux[host])
    nearest_first = np.lexsort((host[linked], separation[linked]))
    pieces, first = np.unique(piece[linked][nearest_first], return_index=True)

    root = np.arange(count)
    root[pieces] = host[linked][nearest_first][first]
    while not np.array_equal(root, root[root]):
        root = root[root]
    _, best, system = np.unique(root, return_index=True, return_inverse=True)
    return best[system]
