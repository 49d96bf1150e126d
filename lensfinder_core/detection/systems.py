"""Which peaks are one source. All that could be a lens of its own is kept, until it is scored."""

import numpy as np
from numpy.typing import NDArray

from lensfinder_core.cutting import Indices, Pixels
from lensfinder_core.detection.centring import Places
from lensfinder_core.merging import TOUCHING_ARCSEC

# Closer than this, two rows would share a stamp's centre, and perhaps an id.
SAME_ARCSEC = 0.8
# A peak that touches one so much higher is a knot or an arc of it.
_KNOT_CONTRAST = 5.0
# In the glare of one so much higher again, a peak is mostly a bump in a saturated star's wings.
_GLARE_CONTRAST, _GLARE_PX = 100.0, 18
FAR_ARCSEC = 6.0
"""Peaks further apart have no bearing on each other."""


def group(
    places: Places, moved: NDArray[np.bool_], height: Pixels, pixel_scale_arcsec: float
) -> tuple[Places, NDArray[np.bool_], Indices]:
    """Each peak's place, whether it belongs to another, and how many belong to it.

    Images that were `moved` to one deflector give way to its own peak, or else meet at their mean.
    """
    pairs = _pairs(places, FAR_ARCSEC / pixel_scale_arcsec)
    rank = np.argsort(np.lexsort((-height, moved)))
    host, piece = np.take_along_axis(pairs, np.argsort(rank[pairs], axis=1), axis=1).T
    glare = np.abs(np.log(height[host] / height[piece])) > np.log(_GLARE_CONTRAST)
    host, piece = np.where(glare & (height[piece] > height[host]), [piece, host], [host, piece])
    offsets = places[piece] - places[host]
    apart_px = np.abs(offsets)
    same = apart_px * pixel_scale_arcsec <= SAME_ARCSEC
    dwarfed = ~moved[host] & (height[host] > _KNOT_CONTRAST * height[piece])
    knot = (apart_px * pixel_scale_arcsec <= TOUCHING_ARCSEC) & dwarfed
    belongs = same | knot | (glare & (apart_px <= _GLARE_PX))
    meets, shift = same & moved[host] & moved[piece], np.zeros_like(places)
    np.add.at(shift, host[meets], offsets[meets])
    places = places + shift / (1 + np.bincount(host[meets], minlength=len(places)))
    absorbed = np.bincount(piece[belongs], minlength=len(places)) > 0
    return places, absorbed, np.bincount(host[belongs], minlength=len(places))


def neighbours(places: Places, radius_px: float) -> Indices:
    return np.bincount(_pairs(places, radius_px).ravel(), minlength=len(places))


def _pairs(places: Places, radius_px: float) -> Indices:
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack([places.real, places.imag]))
    return np.asarray(tree.query_pairs(radius_px, output_type="ndarray"))
