"""Where tiles overlap, count each object and each patch of sky once.

Tiles are searched without regard to each other, so that one can be added or redone alone.
Afterwards each unit notes which of its objects a neighbouring tile shows better.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.execution.runners import Runner, batched
from lensfinder.flags import Flag
from lensfinder.storage.files import fingerprint
from lensfinder.storage.run import Run
from lensfinder.storage.units import Counts, UnitFolder
from lensfinder_core.sky import ARCSEC, Circle, lies_deeper, positions, vectors

SAME_OBJECT_ARCSEC = 0.7
# An edge can part a galaxy from its arcs and outskirts, which detection gathers from this far.
TRUNCATED_ARCSEC = 6.0
UNITS_PER_TASK = 16
_COLUMNS = ["id", "ra", "dec", "flags", "dropped", "valid_fraction", "edge_px"]


@dataclass(frozen=True)
class Patch:
    """A unit, as much as the search for copies needs to know of it."""

    unit: UnitFolder
    tile: str
    corners: tuple[tuple[float, float], ...]
    circle: Circle
    checksum: str

    def objects(self) -> pa.Table:
        return self.unit.read_table(self.unit.required_receipt(), "objects", _COLUMNS)


def merge_overlaps(run: Run, runner: Runner) -> None:
    patches = [
        Patch(
            run.unit(unit.name),
            tile.record.name,
            tile.record.corners,
            unit.receipt.circle_deg,
            unit.receipt.tables["objects"].checksum,
        )
        for tile in run.tiles()
        for unit in tile.units
        if unit.receipt and unit.receipt.circle_deg and not unit.error
    ]
    task = functools.partial(_mark_copies, by_id=run.record.listed is not None)
    for _ in runner.map(task, batched(_with_neighbours(patches), UNITS_PER_TASK)):
        pass


def _with_neighbours(patches: list[Patch]) -> Iterator[tuple[Patch, list[Patch]]]:
    if not patches:
        return
    ra, dec, radius_deg = np.transpose([patch.circle for patch in patches])
    centres, radii = vectors(ra, dec), np.radians(radius_deg) + TRUNCATED_ARCSEC * ARCSEC
    tree, widest = KDTree(centres), radii.max()
    for patch, centre, radius in zip(patches, centres, radii, strict=True):
        near = np.sort(tree.query_ball_point(centre, radius + widest))
        near = near[np.linalg.norm(centres[near] - centre, axis=1) <= radius + radii[near]]
        yield patch, [patches[index] for index in near if patches[index].tile != patch.tile]


def _mark_copies(batch: list[tuple[Patch, list[Patch]]], *, by_id: bool) -> None:
    for patch, neighbours in batch:
        receipt = patch.unit.required_receipt()
        key = fingerprint(patch.checksum, [(other.tile, other.checksum) for other in neighbours])
        alone = not neighbours and "copies" not in receipt.tables
        if alone or patch.unit.is_sound(receipt, "copies", key):
            continue
        objects, samples = patch.objects(), positions(patch.unit.read_table(receipt, "coverage"))
        copies, shared = np.zeros(len(objects), bool), np.zeros(len(samples), bool)
        for _, group in itertools.groupby(neighbours, lambda other: other.tile):
            others = list(group)
            theirs = pa.concat_tables([other.objects() for other in others])
            copies |= _copies(objects, theirs, patch, others[0], by_id=by_id)
            shared |= _lies_deeper_in(samples, others[0], patch)
        entry = patch.unit.write_table("copies", pa.table({"row": np.flatnonzero(copies)}), key)
        patch.unit.commit(
            receipt,
            {"copies": entry},
            copies=Counts.of(objects.filter(copies)),
            shared_area=float(shared.mean()) if len(shared) else 0.0,
        )


def _copies(
    ours: pa.Table, theirs: pa.Table, patch: Patch, other: Patch, *, by_id: bool
) -> NDArray[np.bool_]:
    """Which of `ours` are better taken from the other tile."""
    if not len(ours) or not len(theirs):
        return np.zeros(len(ours), bool)
    if by_id:
        twin = pc.index_in(ours["id"], theirs["id"]).fill_null(-1).to_numpy()
        worse = _is_worse(ours, theirs.take(twin.clip(0)), patch.tile > other.tile)
        return np.asarray((twin >= 0) & worse)
    here, there = positions(ours), positions(theirs)
    apart, nearest = KDTree(there).query(here)
    mutual = KDTree(here).query(there[nearest])[1] == np.arange(len(here))
    same = mutual & (apart <= SAME_OBJECT_ARCSEC * ARCSEC)
    truncated = (
        (apart <= TRUNCATED_ARCSEC * ARCSEC)
        & (ours["flags"].to_numpy() & Flag.EDGE.value > 0)
        & _lies_deeper_in(here, other, patch)
    )
    return np.asarray(
        (same | truncated) & _is_worse(ours, theirs.take(nearest), patch.tile > other.tile)
    )


def _is_worse(ours: pa.Table, theirs: pa.Table, loses_ties: bool) -> NDArray[np.bool_]:
    """Prefer the copy that was cut, then the more complete stamp, then the one further inside."""
    worse = np.full(len(ours), loses_ties)
    for mine, other in zip(_merits(ours), _merits(theirs), strict=True):
        worse = np.where(mine == other, worse, mine < other)
    return worse


def _merits(objects: pa.Table) -> list[NDArray[np.float64]]:
    """From the least important to the most."""
    columns = [objects["edge_px"], objects["valid_fraction"], objects["dropped"].is_null()]
    return [np.nan_to_num(column.to_numpy().astype(float)) for column in columns]


def _lies_deeper_in(points: NDArray[np.float64], other: Patch, patch: Patch) -> NDArray[np.bool_]:
    return lies_deeper(points, other.corners, patch.corners, wins_ties=other.tile < patch.tile)
