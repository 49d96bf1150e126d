"""One row for each lens: which of the best objects are pieces of another, or a known lens."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.flags import Flag
from lensfinder.selection.known import KnownLenses
from lensfinder.storage.crossmatch import Frames, id_positions
from lensfinder.storage.radii import Radii, reaches, stored_radii
from lensfinder.storage.rankings import PIECE
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.merging import (
    TOUCHING_ARCSEC,
    USUAL_THETA_E_ARCSEC,
    WIDEST_ARCSEC,
    find_systems,
    reach_arcsec,
)


@dataclass(frozen=True)
class Systems:
    objects: pa.Table
    """Best first, with the known lenses marked."""
    leader: NDArray[np.intp]
    """For each object, the index of the row that stands for its system."""
    reach_arcsec: NDArray[np.float64]

    @classmethod
    def among(
        cls,
        run: RunFolder,
        objects: pa.Table,
        known: KnownLenses | None = None,
        radii: Radii = stored_radii,
    ) -> Self:
        """`objects` are best first. Only those near another, or near a lens, need a radius."""
        known, leader = known or KnownLenses([]), np.arange(len(objects))
        points = Frames(run).points(objects)
        near = known.distances(objects) <= WIDEST_ARCSEC
        # A user's catalog has already said which objects are distinct.
        if merging := run.record.listed is None and len(objects) > 1:
            near |= KDTree(points).query(points, [2])[0][:, 0] <= WIDEST_ARCSEC
        reach = np.full(len(objects), TOUCHING_ARCSEC)
        if run.record.model.manifest.regressors:
            reach[near] = reaches(run, objects.filter(near), radii)
        else:
            reach[near] = reach_arcsec(USUAL_THETA_E_ARCSEC)
        if merging:
            leader = find_systems(points, reach)
        return cls(known.mark(objects, reach), leader, reach)

    @property
    def leads(self) -> NDArray[np.bool_]:
        return np.asarray(self.leader == np.arange(len(self.leader)))

    def holds(self, ids: list[str]) -> NDArray[np.bool_]:
        """Which objects belong to a system with one of these ids among its pieces."""
        named = id_positions(self.objects["id"], ids).is_valid().to_numpy()
        return np.isin(self.leader, self.leader[named])

    def pieces(self) -> pa.Table:
        """The rows that another stands for."""
        systems = self.objects.take(self.leader[~self.leads])
        columns = [self.objects["id"].filter(~self.leads), systems["id"], systems["score"]]
        return pa.table(columns, PIECE.names).cast(PIECE)

    def rows(self) -> pa.Table:
        """The leading rows. A system is a known lens if any piece of it is."""
        objects, leader = self.objects, self.leader
        own = objects["flags"].to_numpy()
        flags = own.copy()
        np.bitwise_or.at(flags, leader, own & np.int32(Flag.KNOWN | Flag.TRAINED_ON))
        flags[leader[~self.leads]] |= np.int32(Flag.MERGED)
        named = np.flatnonzero(own & Flag.KNOWN)
        systems, first = np.unique(leader[named], return_index=True)
        name_from = np.arange(len(objects))
        name_from[systems] = named[first]
        merged = objects.drop_columns(["flags", "known"]).append_column("flags", pa.array(flags))
        return merged.append_column("known", objects["known"].take(name_from)).filter(self.leads)
