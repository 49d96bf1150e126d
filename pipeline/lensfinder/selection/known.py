"""Match a list of known lenses to a run, and say what became of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from lensfinder.flags import Flag
from lensfinder.storage.rankings import KnownFate
from lensfinder.storage.run import Run
from lensfinder_core.merging import sky_points
from lensfinder_core.sky import ARCSEC, depth_arcsec


class KnownLenses:
    """Named positions. Every object within `match_arcsec` of one counts as that lens."""

    def __init__(self, lenses: Sequence[KnownFate], match_arcsec: float) -> None:
        self.lenses, self.match_arcsec = lenses, match_arcsec
        self._points = sky_points(ra=[k.ra for k in lenses], dec=[k.dec for k in lenses])
        self._tree = cKDTree(self._points)

    def __len__(self) -> int:
        return len(self.lenses)

    @classmethod
    def read(cls, url: str | None, match_arcsec: float) -> KnownLenses:
        if url is None:
            return cls([], match_arcsec)
        from lensfinder.selection.user_tables import read_named_positions

        lenses = [
            KnownFate(name=name, ra=ra, dec=dec, fate="outside the footprint")
            for name, ra, dec in read_named_positions(url)
        ]
        return cls(lenses, match_arcsec)

    def pairs(self, objects: pa.Table) -> pa.Table | None:
        """A row of `objects` for each lens it matches, with the indices `object` and `lens`."""
        points = sky_points(ra=objects["ra"].to_numpy(), dec=objects["dec"].to_numpy())
        placed = np.flatnonzero(np.isfinite(points[:, 0]))
        if not len(placed) or not self._near(points[placed], self.match_arcsec):
            return None
        tree = cKDTree(points[placed], balanced_tree=False, compact_nodes=False)
        found = tree.sparse_distance_matrix(self._tree, self.match_arcsec, output_type="ndarray")
        if not len(found):
            return None
        index = placed[found["i"]]
        table = objects.take(index).append_column("object", pa.array(index))
        table = table.append_column("lens", pa.array(found["j"]))
        return table.append_column("separation_arcsec", pa.array(found["v"]))

    def mark(self, objects: pa.Table) -> pa.Table:
        """`objects` with the KNOWN flag set, and the nearest lens's name in `known`."""
        lens = np.full(len(objects), -1)
        if self and (pairs := self.pairs(objects.select(["ra", "dec"]))):
            pairs = pairs.sort_by([("separation_arcsec", "ascending"), ("lens", "ascending")])
            matched, nearest = np.unique(pairs["object"].to_numpy(), return_index=True)
            lens[matched] = pairs["lens"].to_numpy()[nearest]
        flags = objects["flags"].to_numpy() | (lens >= 0) * np.int32(Flag.KNOWN)
        names = pa.array([k.name for k in self.lenses], pa.string())
        marked = objects.drop_columns("flags").append_column("flags", pa.array(flags))
        return marked.append_column("known", names.take(pa.array(lens, mask=lens < 0)))

    def fates(self, run: Run, near: Sequence[pa.Table]) -> dict[int, KnownFate]:
        """By index, each lens in the footprint with its best match, or the step that lost it."""
        if not self:
            return {}
        unseen = "not detected" if run.record.listed is None else "not in the catalog"
        facts: dict[int, dict[str, Any]] = {}
        for tile in run.tiles():
            for index in self._inside(tile.record.corners):
                if tile.state == "done" or index not in facts:
                    facts[index] = {"fate": unseen if tile.state == "done" else "tile failed"}
        matches = [match for pairs in near for match in pairs.to_pylist()]
        for match in sorted(matches, key=_merit):
            facts[match["lens"]] = _facts(match)
        return {
            index: KnownFate(
                **self.lenses[index].model_dump(include={"name", "ra", "dec"}), **known
            )
            for index, known in sorted(facts.items())
        }

    def _near(self, points: NDArray[np.float64], margin_arcsec: float) -> list[int]:
        centre = points.mean(axis=0)
        reach = np.linalg.norm(points - centre, axis=1).max() + margin_arcsec
        return list(self._tree.query_ball_point(centre, reach))

    def _inside(self, corners: Sequence[tuple[float, float]]) -> list[int]:
        if not corners:
            return []
        ra, dec = np.transpose(corners)
        near = np.array(self._near(sky_points(ra=ra, dec=dec), 1), dtype=int)
        return [int(i) for i in near[depth_arcsec(self._points[near] * ARCSEC, corners) >= 0]]


def _merit(match: dict[str, Any]) -> tuple[float, float, str]:
    score = -np.inf if match["dropped"] else match["score"]
    return score, -match["separation_arcsec"], str(match["id"])


def _facts(match: dict[str, Any]) -> dict[str, Any]:
    facts = {"id": str(match["id"]), "separation_arcsec": match["separation_arcsec"]}
    if match["dropped"]:
        return facts | {"fate": f"dropped: {match['dropped']}"}
    fate = "below the threshold"
    return facts | {"fate": fate, "score": match["score"]}
