"""Of an object that two tiles show, which copy to keep: that from the better data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.flags import Flag
from lensfinder_core.cutting import Floats
from lensfinder_core.sky import ARCSEC, lies_deeper, positions

MERIT_COLUMNS = [
    "id", "ra", "dec", "flags", "dropped", "valid_fraction", "edge_px", "on_edge",
    "signal_to_noise", "bands",
]  # fmt: skip
SAME_OBJECT_ARCSEC = 0.7
# The halves of a galaxy on a seam peak at different places along it.
HALVES_ARCSEC = 3.0
# An edge can part a galaxy from its arcs and outskirts, which detection gathers from this far.
TRUNCATED_ARCSEC = 6.0
# No depth makes up for a stamp with less than this: it may have lost the arcs.
_MOSTLY_WHOLE = 0.7
# Between data that differ by less than this, the stamp that is not padded wins.
_PADDED_WEIGHT = 0.75


@dataclass(frozen=True)
class TileOutline:
    name: str
    corners: tuple[tuple[float, float], ...]
    band_count: int

    def owns(self, points: Floats, other: TileOutline) -> NDArray[np.bool_]:
        return lies_deeper(points, self.corners, other.corners, wins_ties=self.name < other.name)


def worse_copies(
    ours: pa.Table, theirs: pa.Table, tile: TileOutline, other: TileOutline, *, by_id: bool
) -> NDArray[np.bool_]:
    """Which of `ours` are better taken from the other tile."""
    if not len(ours) or not len(theirs):
        return np.zeros(len(ours), bool)
    loses_ties = tile.name > other.name
    if by_id:
        twin = pc.index_in(ours["id"], theirs["id"]).fill_null(-1).to_numpy()
        worse = _is_less(_merits(ours, tile), _merits(theirs.take(twin.clip(0)), other), loses_ties)
        return np.asarray((twin >= 0) & worse)
    here, there = positions(ours), positions(theirs)
    apart, nearest = KDTree(there).query(here)
    mutual = KDTree(here).query(there[nearest])[1] == np.arange(len(here))
    theirs, apart_arcsec = theirs.take(nearest), apart / ARCSEC
    on_edge, their_edge = (table["on_edge"].to_numpy() for table in (ours, theirs))
    same = mutual & (
        apart_arcsec <= np.where(on_edge | their_edge, HALVES_ARCSEC, SAME_OBJECT_ARCSEC)
    )
    near, inside_other = apart_arcsec <= TRUNCATED_ARCSEC, other.owns(here, tile)
    less_whole = _is_less(_wholeness(ours), _wholeness(theirs), loses_ties)
    truncated = near & inside_other & _is_padded(ours) & less_whole
    # A peak on the edge may be no more than the outskirts of what the other tile holds.
    fainter = _numbers(ours["signal_to_noise"]) < _numbers(theirs["signal_to_noise"])
    outskirts = on_edge & (inside_other | (near & ~their_edge & fainter))
    worse = _is_less(_merits(ours, tile), _merits(theirs, other), loses_ties)
    return np.where(same, worse, truncated | outskirts)


def _merits(objects: pa.Table, tile: TileOutline) -> list[Floats]:
    """Each is the object's own, so that of three copies or more exactly one is the best."""
    edge_px, valid_fraction, *decisive = _wholeness(objects)
    band_count = _numbers(pc.count_substring(objects["bands"], ",")) + 1
    # The valid fraction is that of all the tile's bands, of which the object may lack some.
    whole_bands = valid_fraction * tile.band_count
    data = np.fmax(_numbers(objects["signal_to_noise"]), 1) * whole_bands
    data *= np.where(_is_padded(objects), _PADDED_WEIGHT, 1)
    return [edge_px, data, _numbers(whole_bands >= _MOSTLY_WHOLE * band_count), *decisive]


def _wholeness(objects: pa.Table) -> list[Floats]:
    was_cut, centred = objects["dropped"].is_null(), pc.invert(objects["on_edge"])
    return [_numbers(c) for c in (objects["edge_px"], objects["valid_fraction"], was_cut, centred)]


def _is_less(ours: list[Floats], theirs: list[Floats], loses_ties: bool) -> NDArray[np.bool_]:
    """The merits go from the least important to the most."""
    less = np.full(len(ours[0]), loses_ties)
    for mine, other in zip(ours, theirs, strict=True):
        less = np.where(mine == other, less, mine < other)
    return less


def _is_padded(objects: pa.Table) -> NDArray[np.bool_]:
    return np.asarray(objects["flags"].to_numpy() & Flag.EDGE.value > 0)


def _numbers(column: Any) -> Floats:
    return np.asarray(np.nan_to_num(np.asarray(column).astype(float)))
