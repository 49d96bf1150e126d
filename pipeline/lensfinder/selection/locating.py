"""Find the scored objects that the rows of a user's table refer to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from lensfinder.storage.catalogs import NAME_PREFIX, iau_names
from lensfinder.storage.run import Run
from lensfinder_core.merging import sky_points

Match = tuple[str, float]
"""The id and the score of an object."""
_BY_ID = -1.0


def locate(run: Run, table: pa.Table, match_arcsec: float) -> list[Match | None]:
    """For each row, the object with its id or name, or else the nearest to its position.

    An id counts only where the row's position, if it has one, agrees: the table may use ids of its
    own, or a spreadsheet may have rounded them.
    """
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, key in enumerate(table["id"].to_pylist() if "id" in table.column_names else []):
        # The apostrophe is what keeps an exported id from being run as a formula.
        for spelling in {str(key), str(key).removeprefix("'")} if key is not None else ():
            rows_of[spelling].append(row)
    by_name = any(key.startswith(NAME_PREFIX) for key in rows_of)
    points = _points(table) if "ra" in table.column_names else np.full((len(table), 3), np.nan)
    placed = np.flatnonzero(np.isfinite(points[:, 0]))
    tree = cKDTree(points[placed])

    best: dict[int, tuple[float, str, float]] = {}
    for objects in run.scored(["id", "ra", "dec", "score"]):
        here, ids = _points(objects), objects["id"].cast(pa.string()).to_pylist()
        names = iau_names(objects["ra"].to_numpy(), objects["dec"].to_numpy()) if by_name else None
        pairs = [
            (index, row, _BY_ID)
            for keys in (ids, names.to_pylist() if names else [])
            for index, key in enumerate(keys)
            for row in rows_of.get(key, ())
            if not np.linalg.norm(here[index] - points[row]) > match_arcsec
        ]
        pairs += [(i, placed[j], gap) for i, j, gap in _within(here, tree, match_arcsec)]
        for index, row, gap in pairs:
            found = (gap, ids[index], objects["score"][index].as_py())
            best[row] = min(best.get(row, found), found)
    return [best[row][1:] if row in best else None for row in range(len(table))]


def _points(table: pa.Table) -> NDArray[np.float64]:
    return sky_points(ra=table["ra"].to_numpy(), dec=table["dec"].to_numpy())


def _within(
    points: NDArray[np.float64], tree: cKDTree, arcsec: float
) -> Iterator[tuple[int, int, float]]:
    placed = np.flatnonzero(np.isfinite(points[:, 0]))
    if len(placed) and tree.n:
        pairs = cKDTree(points[placed]).sparse_distance_matrix(tree, arcsec, output_type="ndarray")
        yield from zip(placed[pairs["i"]].tolist(), pairs["j"], pairs["v"], strict=True)
