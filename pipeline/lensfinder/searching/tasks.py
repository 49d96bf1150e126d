"""The unit of work: find the objects of one block, cut them, score them and store the result."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import DamagedRunError, InputError
from lensfinder.execution.runners import stop_if_cancelled
from lensfinder.faults import TileError, as_tile_error
from lensfinder.io.files import Folder, fingerprint
from lensfinder.options import Keep
from lensfinder.searching.planning import Unit
from lensfinder.searching.resuming import reusable_receipt
from lensfinder.searching.unit_tables import rows_to_cut, score_table, with_area_cuts, with_quality
from lensfinder.storage.stamp_store import StampWriter, shards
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
from lensfinder.surveys.measuring import cut_and_measure
from lensfinder.surveys.objects import find_objects
from lensfinder_core.sky import enclosing_circle, positions

FEWEST_KEPT = 8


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
            if receipt.keep == "all":
                with suppress(DamagedRunError):
                    return self._score_stored(receipt)
        return self._cut_and_score()

    def _score_stored(self, receipt: Receipt) -> int:
        objects, reader = self.store.read_table(receipt, "objects"), self.store.stamps(receipt)
        rows = rows_to_cut(objects)
        batches = (reader.read(shard).pixels for shard in shards(rows)) if reader else ()
        scores = score_table(objects, self._score(batches), self.job.model)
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
        rows, keep_all = rows_to_cut(found), self.job.keep == "all"
        qualities: list[pa.Table] = []
        with closing(self._cut(images, found, rows, qualities, write=keep_all)) as batches:
            scored = self._score(batches) if self.job.score else deque(batches, maxlen=0)
        objects = with_quality(found, qualities)
        tables: dict[TableName, TableEntry] = {}
        if self.job.score:
            scores = score_table(objects, scored, self.job.model)
            tables["scores"] = self.store.write_table("scores", scores, self.scoring)
            if not keep_all:
                deque(self._cut(images, found, self._best(scores, rows), [], write=True), maxlen=0)
        self._commit(images, objects, tables)
        return len(rows)

    def _cut(
        self,
        images: BlockImages,
        objects: pa.Table,
        rows: NDArray[np.int64],
        qualities: list[pa.Table],
        *,
        write: bool,
    ) -> Generator[NDArray[np.float32]]:
        """A shard at a time, so that stamps are scored while they are still in memory.

        What cutting shows about them is added to `qualities`.
        """
        layout, writer = self.unit.layout, None
        if write and len(rows):
            writer = StampWriter(
                self.store.folder / STAMPS,
                rows,
                list(layout.choice.used),
                pixel_scale_arcsec=layout.pixel_scale_arcsec,
            )
        try:
            for shard in shards(rows):
                with as_tile_error(layout.tile.name):
                    stamps, quality = cut_and_measure(images, objects.take(shard))
                stop_if_cancelled()
                if writer:
                    writer.append(stamps)
                qualities.append(quality)
                yield stamps.pixels
            if writer:
                writer.close()
        finally:
            if writer:
                writer.stop()

    def _score(self, batches: Iterable[NDArray[np.float32]]) -> pa.Table:
        def while_wanted() -> Iterator[NDArray[np.float32]]:
            for pixels in batches:
                stop_if_cancelled()
                yield pixels

        return self.job.model.score(while_wanted(), tuple(self.unit.layout.choice.used))

    def _best(self, scores: pa.Table, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        count = FEWEST_KEPT + math.ceil(self.job.keep_fraction * len(rows))
        return np.sort(rows[np.argsort(-scores["score"].take(rows).to_numpy())[:count]])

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
