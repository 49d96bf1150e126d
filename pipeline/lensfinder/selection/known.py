"""Match a list of known lenses to a run, and say what became of each."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from lensfinder.errors import redact
from lensfinder.flags import Flag
from lensfinder.io.files import from_parquet, resolve, to_parquet
from lensfinder.selection.user_tables import read_named_positions
from lensfinder.storage.crossmatch import (
    MATCH_ARCSEC,
    PLACE,
    PlaceIndex,
    closest_pairs,
    on_sky,
    reaching_objects,
)
from lensfinder.storage.radii import Radii
from lensfinder.storage.rankings import KNOWN_PLACES, KnownFate, current_ranking
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.merging import WIDEST_ARCSEC, sky_points
from lensfinder_core.sky import ARCSEC, depth_arcsec


class KnownLenses:
    """Named positions. An object is that lens within `match_arcsec`, or within its own reach."""

    def __init__(
        self,
        lenses: Sequence[KnownFate],
        match_arcsec: float = MATCH_ARCSEC,
        note: str | None = None,
    ) -> None:
        self.lenses, self.match_arcsec, self.note = lenses, match_arcsec, note
        self._points = sky_points(ra=[k.ra for k in lenses], dec=[k.dec for k in lenses])
        self._places = PlaceIndex(self._points, max(match_arcsec, WIDEST_ARCSEC))
        # Whoever asks for less than the default wants no ring to widen it.
        self._strict = match_arcsec < MATCH_ARCSEC

    def __len__(self) -> int:
        return len(self.lenses)

    @classmethod
    def read(cls, url: str | None, match_arcsec: float) -> Self:
        if url is None:
            return cls([], match_arcsec)

        lenses = [
            KnownFate(name=name, ra=ra, dec=dec, fate="outside the footprint")
            for name, ra, dec in read_named_positions(url)
        ]
        return cls(lenses, match_arcsec)

    @classmethod
    def for_run(cls, run: RunFolder, settings: RankSettings) -> Self:
        """A run may have been taken to where the table that it remembers is not."""
        if url := settings.known:
            fs, path = resolve(url)
            earlier = None if fs.exists(path) else current_ranking(run)
            if earlier and earlier.settings.known == settings.stored().known:
                note = f"{redact(url)} is gone, so the run's copy of its lenses is used."
                return cls(earlier.known, settings.match_arcsec, note)
        return cls.read(url, settings.match_arcsec)

    def store(self, run: RunFolder) -> None:
        """Keep every position, in the footprint or not, for `with_known_distances`."""
        if not self:
            run.folder.remove(KNOWN_PLACES)
        elif not (self.note and run.folder.exists(KNOWN_PLACES)):
            places = pa.Table.from_pylist([dict(lens) for lens in self.lenses], PLACE)
            run.folder.write(KNOWN_PLACES, to_parquet(places.select(["ra", "dec"])))

    def distances(self, objects: pa.Table) -> NDArray[np.float64]:
        return self._places.distances(on_sky(objects))

    def pairs(self, objects: pa.Table, reach_arcsec: ArrayLike = 0) -> pa.Table | None:
        if not self or not (pairs := self._places.pairs(objects, on_sky(objects))):
            return None
        reach = np.broadcast_to(0 if self._strict else reach_arcsec, len(objects))
        limit = np.maximum(self.match_arcsec, reach[pairs["object"].to_numpy()])
        return pairs.filter(pairs["separation_arcsec"].to_numpy() <= limit)

    def mark(self, objects: pa.Table, reach_arcsec: ArrayLike = 0) -> pa.Table:
        """`objects` with the KNOWN flag set, and the nearest lens's name in `known`."""
        lens = np.full(len(objects), -1)
        if pairs := self.pairs(objects.select(["ra", "dec"]), reach_arcsec):
            closest = closest_pairs(pairs, "object", len(objects), ties="place")
            lens = closest["place"].fill_null(-1).to_numpy()
        flags = objects["flags"].to_numpy() | (lens >= 0) * np.int32(Flag.KNOWN)
        names = pa.array([k.name for k in self.lenses], pa.string())
        marked = objects.drop_columns("flags").append_column("flags", pa.array(flags))
        return marked.append_column("known", names.take(pa.array(lens, mask=lens < 0)))

    def fates(self, run: RunFolder, near: Sequence[pa.Table], radii: Radii) -> dict[int, KnownFate]:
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
        if not self._strict:
            lost = sorted(facts.keys() - {match["place"] for match in matches})
            places = pa.Table.from_pylist([dict(self.lenses[i]) for i in lost], PLACE)
            rings = zip(lost, reaching_objects(run, places, radii).to_pylist(), strict=True)
            matches += [match | {"place": index} for index, match in rings if match["id"]]
        for match in sorted(matches, key=_merit):
            facts[match["place"]] = _facts(match)
        return {
            index: KnownFate(
                **self.lenses[index].model_dump(include={"name", "ra", "dec"}), **known
            )
            for index, known in sorted(facts.items())
        }

    def _inside(self, corners: Sequence[tuple[float, float]]) -> list[int]:
        if not corners:
            return []
        ra, dec = np.transpose(corners)
        near = self._places.around(sky_points(ra=ra, dec=dec))
        return [int(i) for i in near[depth_arcsec(self._points[near] * ARCSEC, corners) >= 0]]


def with_known_distances(run: RunFolder, rows: pa.Table) -> pa.Table:
    """`rows` with the distance to the nearest known lens, if the run was ranked with a list."""
    if (data := run.folder.read_if_present(KNOWN_PLACES)) is None:
        return rows
    apart = PlaceIndex(on_sky(from_parquet(data))).distances(on_sky(rows))
    return rows.append_column("known_distance_arcsec", pa.array(apart.round(3)))


def _merit(match: dict[str, Any]) -> tuple[float, float, str]:
    score = -np.inf if match.get("dropped") else match["score"]
    return score, -match["separation_arcsec"], str(match["id"])


def _facts(match: dict[str, Any]) -> dict[str, Any]:
    facts = {"id": str(match["id"]), "separation_arcsec": match["separation_arcsec"]}
    if match.get("dropped"):
        return facts | {"fate": f"dropped: {match['dropped']}"}
    return facts | {"fate": "below the threshold", "score": match["score"]}
