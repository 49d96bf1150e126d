"""The unit of work: find the objects of one block, cut them, score them and store the result."""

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
from lensfinder.searching.scanning import Scan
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
    outcomes = []
    for unit in units:
        work = _Work(job, unit, UnitFolder(job.run / f"units/{unit.name}"))
        try:
            outcomes.append(Outcome(unit, work.bring_up_to_date()))
        except TileError as error:
            bad_input = isinstance(error.__cause__, InputError)
            outcomes.append(record_failure(unit, job, str(error), bad_input=bad_input))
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

    def bring_up_to_date(self) -> int:
        """Do only what is missing or stale, and return how many objects that took."""
        stop_if_cancelled()
        self.store.folder.remove(FAILURE)
        if receipt := reusable_receipt(self.job.run, self.unit, self.store, self.job.keep):
            if not self.job.score or self.store.is_sound(receipt, "scores", self.scoring):
                return 0
            if receipt.keep != "candidates":
                with suppress(DamagedRunError):
                    return self._score_stored(receipt)
        return self._cut_and_score()

    def _score_stored(self, receipt: Receipt) -> int:
        objects, reader = self.store.read_table(receipt, "objects"), self.store.stamps(receipt)
        parts = while_wanted(shards(rows_to_cut(objects)))
        batches = (reader.read(rows).pixels for rows in parts) if reader else ()
        scored = self.job.model.score(batches, tuple(self.unit.layout.choice.used))
        scores = score_table(objects, scored, self.job.model)
        entry = self.store.write_table("scores", scores, self.scoring)
        self.store.commit(receipt, {"scores": entry})
        return receipt.counts.cut

    def _cut_and_score(self) -> int:
        images, listed = self.unit.read(self.job.run)
        with as_tile_error(images.tile.name):
            found = find_objects(images, self.unit.layout.options, listed)
        found = with_area_cuts(found, self.unit.layout.areas, self.job.run)
        stop_if_cancelled()
        self.store.clear()
        layout, model = self.unit.layout, self.job.model if self.job.score else None
        keeping = self.store.folder / STAMPS, self.job.keep, self.job.keep_fraction
        scan = Scan(layout, found, model, *keeping)
        objects, scores = scan.of(images)
        tables: dict[TableName, TableEntry] = {}
        if scores is not None:
            tables["scores"] = self.store.write_table("scores", scores, self.scoring)
        self._commit(images, objects, tables)
        return len(rows_to_cut(found))

    def _commit(
        self, images: BlockImages, objects: pa.Table, tables: dict[TableName, TableEntry]
    ) -> None:
        stop_if_cancelled()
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
