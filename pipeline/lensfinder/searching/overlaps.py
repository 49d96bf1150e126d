"""Where tiles overlap, count each object and each unit of sky once.

Tiles are searched without regard to each other, so that one can be added or redone alone.
Afterwards each unit notes which of its objects a neighbouring tile shows better.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from lensfinder.execution.runners import Runner
from lensfinder.io.files import fingerprint
from lensfinder.searching.best_copy import (
    MERIT_COLUMNS,
    TRUNCATED_ARCSEC,
    TileOutline,
    worse_copies,
)
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import Counts, UnitFolder
from lensfinder_core.sky import ARCSEC, Circle, positions, vectors

UNITS_PER_TASK = 16


@dataclass(frozen=True)
class _PlacedUnit:
    """A unit, as much as the search for copies needs to know of it."""

    folder: UnitFolder
    tile: TileOutline
    circle: Circle
    checksum: str

    def objects(self) -> pa.Table:
        return self.folder.read_table(self.folder.required_receipt(), "objects", MERIT_COLUMNS)


def merge_overlaps(run: RunFolder, runner: Runner) -> None:
    units = [
        _PlacedUnit(
            run.unit(unit.name),
            TileOutline(tile.record.name, tile.record.corners, len(tile.record.bands)),
            unit.receipt.circle_deg,
            unit.receipt.tables["objects"].checksum,
        )
        for tile in run.tiles()
        for unit in tile.units
        if unit.receipt and unit.receipt.circle_deg and not unit.error
    ]
    task = functools.partial(_mark_copies, by_id=run.record.listed is not None)
    for _ in runner.map(task, batched(_with_neighbours(units), UNITS_PER_TASK, strict=False)):
        pass


def _with_neighbours(units: list[_PlacedUnit]) -> Iterator[tuple[_PlacedUnit, list[_PlacedUnit]]]:
    if not units:
        return
    ra, dec, radius_deg = np.transpose([unit.circle for unit in units])
    centres, radii = vectors(ra, dec), np.radians(radius_deg) + TRUNCATED_ARCSEC * ARCSEC
    tree, widest = KDTree(centres), radii.max()
    for unit, centre, radius in zip(units, centres, radii, strict=True):
        near = np.sort(tree.query_ball_point(centre, radius + widest))
        near = near[np.linalg.norm(centres[near] - centre, axis=1) <= radius + radii[near]]
        yield unit, [units[index] for index in near if units[index].tile != unit.tile]


def _mark_copies(batch: Iterable[tuple[_PlacedUnit, list[_PlacedUnit]]], *, by_id: bool) -> None:
    for unit, neighbours in batch:
        receipt = unit.folder.required_receipt()
        key = fingerprint(
            unit.checksum, [(other.tile.name, other.checksum) for other in neighbours]
        )
        alone = not neighbours and "copies" not in receipt.tables
        if alone or unit.folder.is_sound(receipt, "copies", key):
            continue
        objects, coverage = unit.objects(), unit.folder.read_table(receipt, "coverage")
        if "searched" in coverage.column_names:
            coverage = coverage.filter(coverage["searched"])
        samples = positions(coverage)
        copies, shared = np.zeros(len(objects), bool), np.zeros(len(samples), bool)
        for tile, group in itertools.groupby(neighbours, lambda other: other.tile):
            theirs = pa.concat_tables([other.objects() for other in group])
            copies |= worse_copies(objects, theirs, unit.tile, tile, by_id=by_id)
            shared |= tile.owns(samples, unit.tile)
        entry = unit.folder.write_table("copies", pa.table({"row": np.flatnonzero(copies)}), key)
        unit.folder.commit(
            receipt,
            {"copies": entry},
            copies=Counts.of(objects.filter(copies)),
            shared_area=float(shared.mean()) if len(shared) else 0.0,
        )
