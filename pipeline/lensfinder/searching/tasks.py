"""The unit of work: find the objects of one block, cut them, score them and store the result."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import DamagedRunError, InputError
from lensfinder.execution.runners import stop_if_cancelled, while_wanted
from lensfinder.faults import TileError, as_tile_error
from lensfinder.io.files import Folder, fingerprint
from lensfinder.options import Keep
from lensfinder.searching.planning import Unit
from lensfinder.searching.resuming import reusable_receipt
from lensfinder.searching.scanning import FoundBlock, Scan
from lensfinder.searching.unit_tables import rows_to_cut, score_table, with_area_cuts
from lensfinder.storage.stamp_store import shards
from lensfinder.storage.units import (
    FAILURE,
    STAMPS,
    Counts,
    Receipt,
    TableEntry,
    TableName,
    UnitFolder,
)
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.layout import coverage_samples, searched_deg2
from lensfinder.surveys.objects import find_objects
from lensfinder_core.sky import enclosing_circle, positions


@dataclass(frozen=True)
class SearchJob:
    """What every unit of a search has in common."""

    run: Folder
    model: Scorer
    scoring: str
    score: bool
    keep: Keep
    keep_fraction: float


@dataclass(frozen=True)
class Outcome:
    unit: Unit
    objects: int = 0
    """How many were cut or scored now, rather than found finished."""
    error: str | None = None
    bad_input: bool = False


def process_units(units: Sequence[Unit], *, job: SearchJob) -> list[Outcome]:
    try:
        return _brought_up_to_date(units, job)
    except TileError as error:
        if len(units) == 1:
            bad_input = isinstance(error.__cause__, InputError)
            return [record_failure(units[0], job, str(error), bad_input=bad_input)]
    return [outcome for unit in units for outcome in process_units([unit], job=job)]


def _brought_up_to_date(units: Sequence[Unit], job: SearchJob) -> list[Outcome]:
    """Do only what is missing or stale."""
    outcomes = []
    alike: defaultdict[tuple[str, ...], list[tuple[_Work, FoundBlock]]] = defaultdict(list)
    for unit in units:
        work = _Work(job, unit, UnitFolder(job.run / f"units/{unit.name}"))
        if (count := work.reuse()) is not None:
            outcomes.append(Outcome(unit, count))
        else:
            block = work.find()
            alike[tuple(block.images.bands)].append((work, block))
    scan = Scan(job.model if job.score else None, job.keep, job.keep_fraction)
    for pairs in alike.values():
        works, blocks = zip(*pairs, strict=True)
        for work, block, scanned in zip(works, blocks, scan.of(blocks), strict=True):
            work.commit(block.images, *scanned)
            outcomes.append(Outcome(work.unit, len(rows_to_cut(block.objects))))
    return outcomes


def record_failure(unit: Unit, job: SearchJob, error: str, *, bad_input: bool = False) -> Outcome:
    job.run.write(f"units/{unit.name}/{FAILURE}", error)
    return Outcome(unit, error=error, bad_input=bad_input)


@dataclass(frozen=True)
class _Work:
    job: SearchJob
    unit: Unit
    store: UnitFolder

    @property
    def scoring(self) -> str:
        return fingerprint(self.unit.fingerprint, self.job.scoring)

    def reuse(self) -> int | None:
        """How many stored stamps it scored to finish the unit; None if they must be cut."""
        stop_if_cancelled()
        self.store.folder.remove(FAILURE)
        if receipt := reusable_receipt(self.job.run, self.unit, self.store, self.job.keep):
            if not self.job.score or self.store.is_sound(receipt, "scores", self.scoring):
                return 0
            if receipt.keep != "candidates":
                with suppress(DamagedRunError):
                    return self._score_stored(receipt)
        return None

    def _score_stored(self, receipt: Receipt) -> int:
        objects, reader = self.store.read_table(receipt, "objects"), self.store.stamps(receipt)
        parts = while_wanted(shards(rows_to_cut(objects)))
        batches = (reader.read(rows).pixels for rows in parts) if reader else ()
        scored = self.job.model.score(batches, tuple(self.unit.layout.choice.used))
        scores = score_table(objects, scored, self.job.model)
        entry = self.store.write_table("scores", scores, self.scoring)
        self.store.commit(receipt, {"scores": entry})
        return receipt.counts.cut

    def find(self) -> FoundBlock:
        images, listed = self.unit.read(self.job.run)
        with as_tile_error(images.tile.name):
            found = find_objects(images, self.unit.layout.options, listed)
        found = with_area_cuts(found, self.unit.layout.areas, self.job.run)
        stop_if_cancelled()
        self.store.clear()
        return FoundBlock(images, found, self.store.folder / STAMPS)

    def commit(self, images: BlockImages, objects: pa.Table, scores: pa.Table | None) -> None:
        stop_if_cancelled()
        tables: dict[TableName, TableEntry] = {}
        if scores is not None:
            tables["scores"] = self.store.write_table("scores", scores, self.scoring)
        areas, run = self.unit.layout.areas, self.job.run
        samples = coverage_samples(images, areas, run)
        tables["objects"] = self.store.write_table("objects", objects, self.unit.fingerprint)
        tables["coverage"] = self.store.write_table("coverage", samples, self.unit.fingerprint)
        receipt = Receipt(
            tables={},
            counts=Counts.of(objects),
            area_deg2=searched_deg2(images, areas, run),
            circle_deg=enclosing_circle(np.concatenate([positions(objects), positions(samples)])),
            keep=self.job.keep,
            stamp_sizes=(self.store.folder / STAMPS).sizes(),
            origin=self.unit.layout.group.origin,
            pixel_checksum=images.checksum(),
        )
        self.store.commit(receipt, tables)
