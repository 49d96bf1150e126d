"""An area of the sky as a table: of circles and polygons, or of ranges of HEALPix cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from astropy import units as u
from numpy.typing import NDArray

from lensfinder_core.cutting import Floats
from lensfinder_core.sky import enclosing_circle, positions, vectors

SHAPES = pa.schema(
    {
        # The shape itself, or a circle around it if it has corners.
        **dict.fromkeys(["ra", "dec", "radius_deg"], pa.float64()),
        "corners": pa.list_(pa.list_(pa.float64())),
        "excluded": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Shapes:
    """What lies in any of the shapes, but in none of those that are `excluded`."""

    table: pa.Table

    def contains(self, *, ra: Floats, dec: Floats) -> NDArray[np.bool_]:
        from scipy.spatial import KDTree

        points, inside = vectors(ra, dec), np.zeros((2, len(ra)), np.bool_)
        if not len(points):
            return np.zeros(0, np.bool_)
        centres, chords = self._circles
        middle = points.mean(axis=0)
        reach = np.linalg.norm(points - middle, axis=1).max()
        near = np.flatnonzero(np.linalg.norm(centres - middle, axis=1) <= chords + reach)
        if len(near):
            tree = KDTree(points, balanced_tree=False, compact_nodes=False)
            for index, shape in zip(near, self.table.take(near).to_pylist(), strict=True):
                rows = np.array(tree.query_ball_point(centres[index], chords[index]), np.int64)
                if shape["corners"] and len(rows):
                    rows = rows[_in_polygon(points[rows], shape["corners"], centres[index])]
                inside[int(shape["excluded"]), rows] = True
        return np.asarray(inside[0] & ~inside[1])

    def moc(self, depth: int) -> Any:
        excluded = self.table["excluded"].to_numpy()
        included, holes = (_moc(self.table.filter(rows), depth) for rows in (~excluded, excluded))
        return included - holes if excluded.any() else included

    @cached_property
    def _circles(self) -> tuple[Floats, Floats]:
        radii = np.radians(self.table["radius_deg"].to_numpy().clip(max=180))
        return positions(self.table), 2 * np.sin(radii / 2)


@dataclass(frozen=True)
class Cells:
    """The HEALPix cells of order 29 from each `start` up to its `stop`, as a MOC holds them."""

    table: pa.Table

    def contains(self, *, ra: Floats, dec: Floats) -> NDArray[np.bool_]:
        if not len(ra):
            return np.zeros(0, np.bool_)
        return np.asarray(self._moc.contains_lonlat(ra * u.deg, dec * u.deg))

    def moc(self, depth: int) -> Any:
        return self._moc

    @cached_property
    def _moc(self) -> Any:
        from mocpy import MOC

        return MOC.from_depth29_ranges(29, np.column_stack(self.table.columns).astype(np.uint64))


def as_area(table: pa.Table) -> Shapes | Cells:
    return Cells(table) if "start" in table.column_names else Shapes(table)


def polygon(corners: Floats, *, excluded: bool) -> dict[str, Any]:
    """A row of `SHAPES`, from (corner, [ra, dec]) in degrees."""
    ra, dec, radius_deg = enclosing_circle(vectors(*corners.T)) or (0, 0, np.inf)
    if not radius_deg < 60:
        raise ValueError("a polygon spans over 120 degrees; give so large an area as a MOC")
    # `enclosing_circle` measures a chord, which is shorter than its arc.
    shape = {"ra": ra, "dec": dec, "radius_deg": 1.1 * radius_deg}
    return shape | {"corners": corners.tolist(), "excluded": excluded}


def polygons_moc(polygons: list[Any], depth: int) -> Any:
    """Every cell that a polygon touches. Each is (corner, [ra, dec]) in degrees."""
    from mocpy import MOC

    angles = (np.transpose(corners) * u.deg for corners in polygons)
    return union([MOC.from_polygon(ra, dec, max_depth=depth) for ra, dec in angles], depth)


def union(mocs: list[Any], depth: int) -> Any:
    from mocpy import MOC

    empty = MOC.new_empty(depth)
    return empty.union(*mocs) if mocs else empty


def _moc(shapes: pa.Table, depth: int) -> Any:
    from mocpy import MOC

    mocs = [polygons_moc(shapes["corners"].drop_null().to_pylist(), depth)]
    if circles := shapes.filter(shapes["corners"].is_null()):
        ra, dec, radius = (circles[name].to_numpy() * u.deg for name in SHAPES.names[:3])
        mocs += MOC.from_cones(ra, dec, radius=radius, max_depth=depth)
    return union(mocs, depth)


def _in_polygon(points: Floats, corners: Any, centre: Floats) -> Any:
    """On the plane that touches the sphere at `centre`, great circles are straight lines."""
    from matplotlib.path import Path

    axes = np.linalg.svd(centre[None])[2][1:]
    flat = [p @ axes.T / (p @ centre)[:, None] for p in (vectors(*np.transpose(corners)), points)]
    return Path(flat[0]).contains_points(flat[1])
