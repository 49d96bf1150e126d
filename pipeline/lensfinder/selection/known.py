"""Match a list of known lenses to a run, and say what became of each."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lensfinder.errors import redact
from lensfinder.flags import Flag
from lensfinder.io.files import resolve
from lensfinder.selection.user_tables import read_named_positions
from lensfinder.storage.crossmatch import PlaceIndex, closest_pairs, on_sky
from lensfinder.storage.rankings import KnownFate, current_ranking
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.merging import sky_points
from lensfinder_core.sky import ARCSEC, depth_arcsec


class KnownLenses:
    """Named positions. Every object within `match_arcsec` of one counts as that lens."""

    def __init__(
        self, lenses: Sequence[KnownFate], match_arcsec: float, note: str | None = None
    ) -> None:
        self.lenses, self.match_arcsec, self.note = lenses, match_arcsec, note
        self._points = sky_points(ra=[k.ra for k in lenses], dec=[k.dec for k in lenses])
        self._places = PlaceIndex(self._points, match_arcsec)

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

    def pairs(self, objects: pa.Table) -> pa.Table | None:
        return self._places.pairs(objects, on_sky(objects))

    def mark(self, objects: pa.Table) -> pa.Table:
        """`objects` with the KNOWN flag set, and the nearest lens's name in `known`."""
        lens = np.full(len(objects), -1)
        if self and (pairs := self.pairs(objects.select(["ra", "dec"]))):
            closest = closest_pairs(pairs, "object", len(objects), ties="place")
            lens = closest["place"].fill_null(-1).to_numpy()
        flags = objects["flags"].to_numpy() | (lens >= 0) * np.int32(Flag.KNOWN)
        names = pa.array([k.name for k in self.lenses], pa.string())
        marked = objects.drop_columns("flags").append_column("flags", pa.array(flags))
        return marked.append_column("known", names.take(pa.array(lens, mask=lens < 0)))

    def fates(self, run: RunFolder, near: Sequence[pa.Table]) -> dict[int, KnownFate]:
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


def _merit(match: dict[str, Any]) -> tuple[float, float, str]:
    score = -np.inf if match["dropped"] else match["score"]
    return score, -match["separation_arcsec"], str(match["id"])


def _facts(match: dict[str, Any]) -> dict[str, Any]:
    facts = {"id": str(match["id"]), "separation_arcsec": match["separation_arcsec"]}
    if match["dropped"]:
        return facts | {"fate": f"dropped: {match['dropped']}"}
    return facts | {"fate": "below the threshold", "score": match["score"]}
