"""The best objects of a run as systems, with their extra rows taken out of the null."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.flags import Flag
from lensfinder.selection.known import KnownLenses
from lensfinder.selection.ordering import best_objects, no_objects
from lensfinder.selection.score_spool import RunScores, is_lens
from lensfinder.selection.systems import Systems
from lensfinder.storage.radii import Radii
from lensfinder.storage.run_folder import RunFolder

# Thresholds fall a little as pieces leave the null, and spare objects save a pass over the run.
_SPARE = 1.25


class Pool:
    """It only grows, and an object's system never depends on worse objects."""

    def __init__(
        self, run: RunFolder, scores: RunScores, known: KnownLenses, graded: list[str], radii: Radii
    ) -> None:
        self._run, self._scores, self._radii = run, scores, radii
        self._known, self._graded = known, graded
        self._best, self._aside = no_objects(), np.empty(0, np.intp)
        self.systems = Systems.among(run, self._best, known)

    def take_in(self, objects: int, *, systems: int = 0) -> None:
        """Hold at least the best so many objects, and so many systems if the run has them."""
        count = max(objects, 2 * systems)
        while (count := min(count, self._scores.size)) > len(self.systems.objects):
            if count > len(self._best):
                self._best = best_objects(self._run, limit=int(_SPARE * count))
            self.systems = Systems.among(self._run, self._best[:count], self._known, self._radii)
            if self.systems.leads.sum() < systems:
                count *= 4
        self._set_aside()

    def reach_of(self, objects: pa.Table) -> NDArray[np.float64]:
        """In arcsec, and 0 for those that it does not hold."""
        ids = self.systems.objects["id"].cast(objects["id"].type)
        where = pc.index_in(objects["id"], ids).fill_null(-1).to_numpy()
        return np.asarray(np.append(self.systems.reach_arcsec, 0)[where])

    def _set_aside(self) -> None:
        """Pieces are no false candidates, and nor is a system that a known or graded lens is in."""
        found = self.systems
        objects = self._best[: len(found.objects)]
        named = found.leader[found.objects["flags"].to_numpy() & Flag.KNOWN > 0]
        out = ~found.leads | np.isin(found.leader, named) | found.holds(self._graded)
        out &= ~is_lens(objects, self._known.pairs(objects), self._graded)
        fresh = np.setdiff1d(np.flatnonzero(out), self._aside)
        self._scores.set_aside(objects.take(fresh))
        self._aside = np.union1d(self._aside, fresh)
