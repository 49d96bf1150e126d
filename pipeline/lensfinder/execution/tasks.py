"""The unit of work: find the objects of one block, cut them, score them and store the result."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import DamagedRunError, InputError
from lensfinder.execution.layout import TileLayout, coverage, cut
from lensfinder.execution.models import Model
from lensfinder.execution.runners import stop_if_abandoned
from lensfinder.execution.tables import rows_to_cut, score_table, with_quality
from lensfinder.execution.upgrading import upgraded
from lensfinder.faults import TileError, as_tile_error
from lensfinder.storage.files import Folder, fingerprint, from_parquet
from lensfinder.storage.stamps import StampWriter, shards
from lensfinder.storage.units import (
    DAMAGE,
    FAILURE,
    RECEIPT,
    STAMPS,
    Counts,
    Keep,
    Receipt,
    TableEntry,
    TableName,
    UnitFolder,
)
from lensfinder.surveys import BlockImages, find_objects
from lensfinder_core.sky import enclosing_circle, positions

FEWEST_KEPT = 8


@dataclass(frozen=True)
class Job:
    """What every unit of a search has in common."""

    run: Folder
    model: Model
    scoring: str
    score: bool
    keep: Keep
    keep_fraction: float


@dataclass(frozen=True)
class Unit:
    name: str
    fingerprint: str
    layout: TileLayout
    size_bytes: float
    """Its share of the input files, by which progress is measured."""
    pixels: float
    """About how many it reads and cuts, by which small units are batched."""
    catalog: tuple[str, ...] | None = None
    """The files in the run that list its tile's objects; None to detect them."""


@dataclass(frozen=True)
class Outcome:
    unit: Unit
    objects: int = 0
    """How many were cut or scored now, rather than found finished."""
    error: str | None = None
    bad_input: bool = False


def process_units(units: Sequence[Unit], *, job: Job) -> list[Outcome]:
    outcomes = []
    for unit in units:
        work = _Work(job, unit, UnitFolder(job.run / f"units/{unit.name}"))
        try:
            outcomes.append(Outcome(unit, work.bring_up_to_date()))
        except TileError as error:
            bad_input = isinstance(error.__cause__, InputError)
            outcomes.append(record_failure(unit, job, str(error), bad_input=bad_input))
    return outcomes


def record_failure(unit: Unit, job: Job, error: str, *, bad_input: bool = False) -> Outcome:
    job.run.write(f"units/{unit.name}/{FAILURE}", error)
    return Outcome(unit, error=error, bad_input=bad_input)


@dataclass(frozen=True)
class _Work:
    job: Job
    unit: Unit
    store: UnitFolder

    @property
    def scoring(self) -> str:
        return fingerprint(self.unit.fingerprint, self.job.scoring)

    def bring_up_to_date(self) -> int:
        """Do only what is missing or stale, and return how many objects that took."""
        stop_if_abandoned()
        self.store.folder.remove(FAILURE)
        receipt = self.store.receipt()
        if receipt and self._has_stamps(receipt) and (receipt := self._if_same_pixels(receipt)):
            if not self.job.score or self.store.is_sound(receipt, "scores", self.scoring):
                return 0
            if receipt.keep == "all":
                with suppress(DamagedRunError):
                    return self._score_stored(receipt)
        return self._cut_and_score()

    def _has_stamps(self, receipt: Receipt) -> bool:
        return (
            receipt.keep in ("all", self.job.keep)
            and self.store.is_sound(receipt, "objects", self.unit.fingerprint)
            and self.store.is_sound(receipt, "coverage", self.unit.fingerprint)
            and (self.store.folder / STAMPS).holds(receipt.stamp_sizes)
            and not self.store.folder.exists(DAMAGE)
        )

    def _if_same_pixels(self, receipt: Receipt) -> Receipt | None:
        """Files of the same name, size and time may still be others. Then their pixels decide."""
        origin = self.unit.layout.group.origin
        note, seen = f"tiles/verified/{self.unit.name}", f"{origin} {receipt.pixel_checksum}"
        if origin and (
            receipt.origin == origin or self.job.run.read_if_present(note) == seen.encode()
        ):
            return receipt
        try:
            images, _ = self._read()
        except TileError:
            self.store.folder.remove(RECEIPT)
            raise
        if receipt.pixel_checksum is None:
            return upgraded(self.store, receipt, images, origin)
        if receipt.pixel_checksum != images.checksum():
            return None
        if origin:
            self.job.run.write(note, seen)
        return receipt

    def _score_stored(self, receipt: Receipt) -> int:
        objects, reader = self.store.read_table(receipt, "objects"), self.store.stamps(receipt)
        rows = rows_to_cut(objects)
        batches = (reader.read(shard).pixels for shard in shards(rows)) if reader else ()
        scores = score_table(objects, self._score(batches), self.job.model)
        entry = self.store.write_table("scores", scores, self.scoring)
        self.store.commit(receipt, {"scores": entry})
        return receipt.counts.cut

    def _cut_and_score(self) -> int:
        images, listed = self._read()
        with as_tile_error(images.tile.name):
            found = find_objects(images, self.unit.layout.options, listed)
        stop_if_abandoned()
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

    def _read(self) -> tuple[BlockImages, pa.Table | None]:
        """The block's pixels, and its rows of the catalog if there is one."""
        layout, name = self.unit.layout, self.unit.name
        parts = [from_parquet(self.job.run.read(file)) for file in self.unit.catalog or ()]
        with as_tile_error(layout.tile.name):
            if self.unit.catalog is None:
                return layout.read(name), None
            return layout.read_listed(name, pa.concat_tables(parts))

    def _cut(
        self,
        images: BlockImages,
        objects: pa.Table,
        rows: NDArray[np.int64],
        qualities: list[pa.Table],
        *,
        write: bool,
    ) -> Generator[NDArray[np.float32], None, None]:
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
                    stamps, quality = cut(images, objects.take(shard))
                stop_if_abandoned()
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
                stop_if_abandoned()
                yield pixels

        return self.job.model.score(while_wanted(), tuple(self.unit.layout.choice.used))

    def _best(self, scores: pa.Table, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        count = FEWEST_KEPT + math.ceil(self.job.keep_fraction * len(rows))
        return np.sort(rows[np.argsort(-scores["score"].take(rows).to_numpy())[:count]])

    def _commit(
        self, images: BlockImages, objects: pa.Table, tables: dict[TableName, TableEntry]
    ) -> None:
        stop_if_abandoned()
        samples = coverage(images)
        tables["objects"] = self.store.write_table("objects", objects, self.unit.fingerprint)
        tables["coverage"] = self.store.write_table("coverage", samples, self.unit.fingerprint)
        receipt = Receipt(
            tables={},
            counts=Counts.of(objects),
            area_deg2=images.area_deg2,
            circle_deg=enclosing_circle(np.concatenate([positions(objects), positions(samples)])),
            keep=self.job.keep,
            stamp_sizes=(self.store.folder / STAMPS).sizes(),
            origin=self.unit.layout.group.origin,
            pixel_checksum=images.checksum(),
        )
        self.store.commit(receipt, tables)
