"""How far a lens reaches, and so which detections are pieces of one."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lensfinder_core.sky import ARCSEC, vectors

ARCSEC_PER_RADIAN = 1 / ARCSEC
TOUCHING_ARCSEC = 2.0
"""Detections this close are one system, ring or no ring."""
WIDEST_ARCSEC = 10.0
"""Half a stamp from the ground: no score or radius says anything of what lies beyond."""
USUAL_THETA_E_ARCSEC = 1.5
"""Stands in where a model cannot measure radii."""


def reach_arcsec(theta_e_arcsec: ArrayLike) -> NDArray[np.float64]:
    """How far from a lens a position still means that lens. NaN stands for no ring.

    Bright images lie within 1.5 Einstein radii. The rest allows for their width, and for a listed
    position that is an image's.
    """
    radius = np.nan_to_num(np.asarray(theta_e_arcsec, float))
    return np.asarray(np.clip(1.5 * radius + 1.5, TOUCHING_ARCSEC, WIDEST_ARCSEC))


def sky_points(*, ra: ArrayLike, dec: ArrayLike) -> NDArray[np.float64]:
    """(N, 3) points whose straight distances are, at small angles, separations in arcseconds."""
    return vectors(ra, dec) * ARCSEC_PER_RADIAN


def find_systems(points_arcsec: NDArray[np.float64], reach: ArrayLike) -> NDArray[np.intp]:
    """For detections listed best first, the index of the best detection of each one's system.

    A detection joins the nearest better one that it reaches or is reached by, so no choice depends
    on worse detections. It joins a piece only if that has the wider ring, as a deflector has when
    its arc scores better. So an arc between two lenses never welds them together.
    """
    from scipy.spatial import KDTree

    reach, leader = np.asarray(reach, float), np.arange(len(points_arcsec))
    pairs = KDTree(points_arcsec).query_pairs(reach.max(initial=0), output_type="ndarray")
    apart = np.linalg.norm(points_arcsec[pairs[:, 0]] - points_arcsec[pairs[:, 1]], axis=1)
    order = np.lexsort((pairs[:, 0], apart, pairs[:, 1]))
    for index in order[apart[order] <= reach[pairs[order]].max(axis=1)]:
        better, worse = pairs[index]
        head = leader[better]
        hosts = head == better or reach[better] > max(reach[head], apart[index])
        if hosts and leader[worse] == worse:
            leader[worse] = head
    return leader
