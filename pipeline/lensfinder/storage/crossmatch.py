"""The one rule by which places are matched to objects: within a reach, and the nearest first.

A place is a row with `ra` and `dec` or, where an image has no WCS, with `tile`, `x` and `y`.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import cKDTree

from lensfinder.records import Record
from lensfinder.storage.radii import STAMP_COLUMNS, Radii, reaches, stored_radii
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import Receipt
from lensfinder.surveys.layout import TileLayout
from lensfinder_core.merging import ARCSEC_PER_RADIAN, TOUCHING_ARCSEC, WIDEST_ARCSEC, sky_points

MATCH_ARCSEC = TOUCHING_ARCSEC
PLACE = pa.schema(dict.fromkeys(["ra", "dec", "x", "y"], pa.float64()) | {"tile": pa.string()})
MATCH = pa.schema([("id", pa.string()), ("score", pa.float32()), *PLACE])
_PAIR = {"object": pa.int64(), "place": pa.int64(), "separation_arcsec": pa.float64()}
_NO_PAIRS = pa.schema([*MATCH, *_PAIR.items()]).empty_table()
Points = NDArray[np.float64]


class Place(Record):
    """A position on the sky or, without a WCS, a pixel of a tile. With neither, it is nowhere."""

    ra: float | None = None
    dec: float | None = None
    tile: str | None = None
    x: float | None = None
    y: float | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        on_sky = row["ra"] is not None and np.isfinite(row["ra"])
        return cls(**{key: row[key] for key in (("ra", "dec") if on_sky else ("tile", "x", "y"))})


def id_positions(ids: pa.ChunkedArray, wanted: Sequence[str] | pa.Array) -> pa.Array:
    """Where each of a run's `ids`, integers or text, is in `wanted`; null if it is not there."""
    if not len(wanted):
        return pa.chunked_array([pa.nulls(len(ids), pa.int32())])
    return pc.index_in(ids.cast(pa.string()), pa.array(wanted, pa.string()))


def on_sky(table: pa.Table) -> Points:
    """(N, 3) points whose distances are separations in arcsec; NaN where there is no position."""
    return sky_points(ra=table["ra"].to_numpy(), dec=table["dec"].to_numpy())


class Frames:
    """Gives each tile's pixels a plane of its own, well clear of the sky."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def points(self, table: pa.Table) -> Points:
        points = on_sky(table)
        if (unplaced := np.isnan(points[:, 0])).any() and "tile" in table.column_names:
            points[unplaced] = self.in_pixels(table.filter(unplaced))
        return points

    def in_pixels(self, table: pa.Table) -> Points:
        tile = pc.index_in(table["tile"], self._tiles["name"]).fill_null(-1).to_numpy()
        scale = np.append(self._tiles["scale"].to_numpy(), np.nan)[tile]
        x, y = table["x"].to_numpy() * scale, table["y"].to_numpy() * scale
        return np.stack([x, y, 2 * ARCSEC_PER_RADIAN + 1000.0 * tile], axis=1)

    @cached_property
    def _tiles(self) -> pa.Table:
        """Each tile's name, and the scale of the grid that `x` and `y` count in."""

        scales = {}
        for tile in self._run.tile_records():
            scales[tile.name] = self._run.record.model.manifest.pixel_scale_arcsec
            if tile.layout:
                layout = TileLayout.model_validate(tile.layout)
                grid = layout.tile.image(layout.choice.reference).grid
                scales[tile.name] = grid.pixel_scale_arcsec
        return pa.table({"name": list(scales), "scale": list(scales.values())})


class PlaceIndex:
    """Points to match objects to, with one reach for all or one for each."""

    def __init__(self, points: Points, reach_arcsec: ArrayLike = MATCH_ARCSEC) -> None:
        self._placed = np.flatnonzero(np.isfinite(points[:, 0]))
        self._reach = np.broadcast_to(np.asarray(reach_arcsec, float), len(points))
        self._tree, self._widest = cKDTree(points[self._placed]), self._reach.max(initial=0)

    def around(self, points: Points, margin_arcsec: float = 0.0) -> NDArray[np.intp]:
        """The places that may be in reach of anything among `points`, or within a margin."""
        centre = points.mean(axis=0)
        radius = np.linalg.norm(points - centre, axis=1).max() + margin_arcsec + self._widest
        return self._placed[np.array(self._tree.query_ball_point(centre, radius), np.intp)]

    def distances(self, points: Points) -> Points:
        """From each point to its nearest place, however far; NaN if either is missing."""
        apart, placed = np.full(len(points), np.nan), np.isfinite(points[:, 0])
        if len(self._placed):
            chord = self._tree.query(points[placed])[0] / ARCSEC_PER_RADIAN
            apart[placed] = 2 * np.arcsin(chord.clip(max=2) / 2) * ARCSEC_PER_RADIAN
        return apart

    def pairs(self, objects: pa.Table, points: Points) -> pa.Table | None:
        """A row of `objects` for each place it is in reach of, with both indices and their gap."""
        placed = np.flatnonzero(np.isfinite(points[:, 0]))
        if not len(placed) or not len(self.around(points[placed])):
            return None
        tree = cKDTree(points[placed], balanced_tree=False, compact_nodes=False)
        found = tree.sparse_distance_matrix(self._tree, self._widest, output_type="ndarray")
        found = found[found["v"] <= self._reach[self._placed[found["j"]]]]
        columns = placed[found["i"]], self._placed[found["j"]], found["v"]
        rows = objects.take(columns[0])
        return pa.table([*rows.columns, *columns], [*rows.column_names, *_PAIR])


def closest_pairs(pairs: pa.Table, to: str, count: int, *, ties: str) -> pa.Table:
    """The closest pair for each index in the column `to`; nulls where there is none."""
    pairs = pairs.sort_by([("separation_arcsec", "ascending"), (ties, "ascending")])
    matched, first = np.unique(pairs[to].to_numpy(), return_index=True)
    rows = np.full(count, -1)
    rows[matched] = first
    return pairs.take(pa.array(rows, mask=rows < 0))


def nearest_objects(
    run: RunFolder, places: pa.Table, reach_arcsec: ArrayLike = MATCH_ARCSEC
) -> pa.Table:
    """For each of `places`, its object's `MATCH` columns and `separation_arcsec`, or nulls.

    A dropped object keeps its place from its neighbours, and has no score. A column `id` only
    decides between objects at the very same distance.
    """
    pairs = pa.concat_tables([_NO_PAIRS, *_pairs(run, places, reach_arcsec, MATCH.names)])
    other = pa.nulls(len(pairs), pa.bool_())
    if "id" in places.column_names:
        other = pc.not_equal(pairs["id"], places["id"].cast(pa.string()).take(pairs["place"]))
    return closest_pairs(pairs.append_column("other", other), "place", len(places), ties="other")


def reaching_objects(run: RunFolder, places: pa.Table, radii: Radii = stored_radii) -> pa.Table:
    """As `nearest_objects`, of the scored objects that have each place within their own reach."""
    found = [_NO_PAIRS]
    if parts := [*_pairs(run, places, WIDEST_ARCSEC, [*MATCH.names, *STAMP_COLUMNS])]:
        pairs = pa.concat_tables(parts).filter(pc.field("score").is_valid())
        within = pairs["separation_arcsec"].to_numpy() <= reaches(run, pairs, radii)
        found.append(pairs.filter(within).select(_NO_PAIRS.column_names))
    return closest_pairs(pa.concat_tables(found), "place", len(places), ties="id")


def _pairs(
    run: RunFolder, places: pa.Table, reach_arcsec: ArrayLike, columns: Sequence[str]
) -> Iterator[pa.Table]:
    frames = Frames(run)
    points = frames.points(places)
    wanted = PlaceIndex(points, reach_arcsec)
    by_pixel = (points[:, 2] > ARCSEC_PER_RADIAN + 1).any()

    def is_near(receipt: Receipt) -> bool:
        if by_pixel or not receipt.circle_deg:
            return True
        ra, dec, radius_deg = receipt.circle_deg
        return len(wanted.around(sky_points(ra=[ra], dec=[dec]), 3600 * radius_deg)) > 0

    for objects in run.objects(columns, only=is_near) if len(places) else ():
        # A tile may have gained a WCS since a place was given by its pixel.
        for frame in (on_sky, frames.in_pixels) if by_pixel else (on_sky,):
            if pairs := wanted.pairs(objects, frame(objects)):
                yield pairs.set_column(0, "id", pairs["id"].cast(pa.string()))
