"""Geometry on the sphere, in unit vectors so that RA = 0 and the poles are nothing special."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

ARCSEC = np.pi / 180 / 3600
Corners = Sequence[tuple[float, float]]
Circle = tuple[float, float, float]


def vectors(ra: ArrayLike, dec: ArrayLike) -> NDArray[np.float64]:
    ra, dec = np.radians(np.asarray(ra, float)), np.radians(np.asarray(dec, float))
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)


def positions(table: Any) -> NDArray[np.float64]:
    """Unit vectors for any table with columns `ra` and `dec`."""
    return vectors(table["ra"], table["dec"])


def separation_deg(
    ra: ArrayLike, dec: ArrayLike, ra2: ArrayLike, dec2: ArrayLike
) -> NDArray[np.float64]:
    chord = np.linalg.norm(vectors(ra, dec) - vectors(ra2, dec2), axis=-1)
    return np.asarray(np.degrees(2 * np.arcsin(chord.clip(max=2) / 2)))


def enclosing_circle(points: NDArray[np.float64]) -> Circle | None:
    """RA, Dec and radius in degrees of a circle around the finite `points`."""
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    x, y, z = centre = points.sum(axis=0) / np.linalg.norm(points.sum(axis=0))
    radius = np.linalg.norm(points - centre, axis=1).max()
    ra, dec, radius = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), radius])
    return float(ra), float(dec), float(radius)


def depth_arcsec(points: NDArray[np.float64], corners: Corners) -> NDArray[np.float64]:
    """How far each point lies inside the convex outline `corners`; negative outside."""
    outline = vectors(*np.transpose(corners))
    normals = np.cross(outline, np.roll(outline, -1, axis=0) - outline)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    normals *= np.sign(normals @ outline.mean(axis=0))[:, None]
    return np.asarray((points @ normals.T).min(axis=1) / ARCSEC)


def lies_deeper(
    points: NDArray[np.float64], corners: Corners, other_corners: Corners, *, wins_ties: bool
) -> NDArray[np.bool_]:
    """Which points lie inside the first outline, and further inside it than inside the other."""
    depth, other = depth_arcsec(points, corners), depth_arcsec(points, other_corners)
    # Tiles on one grid have edges in common, where rounding must not decide.
    return np.asarray((depth > 0) & np.where(np.abs(depth - other) < 0.1, wins_ties, depth > other))
