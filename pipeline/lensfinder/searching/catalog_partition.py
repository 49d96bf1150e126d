"""Divide the user's catalog among the tiles, so that no task reads more than its own rows."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.io.files import checksum, safe_name, to_parquet
from lensfinder.searching.costs import has_room, require_room
from lensfinder.searching.planning import GroupPlan, TileRows
from lensfinder.searching.setup import SearchSetup
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import Counts, Receipt
from lensfinder.surveys.catalogs.matching import CatalogBatch, read_catalog, tile_grids


class CatalogPartition:
    """The division of a catalog, as far as it has come."""

    def __init__(self, run: RunFolder, prepared: SearchSetup) -> None:
        self.run, self._prepared = run, prepared
        self.tiles: dict[str, TileRows] = {}
        self._unmatched: list[str] = []
        self._listed = self._placed = 0

    def divide(self, plans: Iterable[GroupPlan]) -> Iterator[GroupPlan]:
        """Pass on each plan once the rows of its tiles are stored.

        A catalog that stays in memory serves each tile as its headers arrive. A longer one is read
        past all the tiles at once, and so is one whose stamps might not fit on the disk.
        """
        batches = read_catalog(self._prepared.survey, self._prepared.first.tile.survey)
        first = next(batches)
        no_rows = first.rows.drop_columns("row").schema.empty_table()
        if first.is_last and has_room(self.run.folder, self._prepared.disk_bytes(len(first.rows))):
            divided = self._tile_by_tile(first, plans)
        else:
            divided = self._batch_by_batch(itertools.chain([first], batches), list(plans))
        del first
        for plan in divided:
            for layout in plan.layouts:
                if layout.tile.name not in self.tiles:
                    self._store(layout.tile.name, no_rows)
            yield plan

    def _tile_by_tile(self, batch: CatalogBatch, plans: Iterable[GroupPlan]) -> Iterator[GroupPlan]:
        self._listed = len(batch.rows)
        self.run = self.run.save(listed=self._listed)
        # No pixel is read for a catalog that turns out to be of another field.
        waiting = []
        for plan in plans:
            self._share(batch, plan)
            waiting.append(plan)
            if self._placed:
                yield from waiting
                waiting = []
        self._store_unmatched(batch)
        self._finish()

    def _batch_by_batch(
        self, batches: Iterator[CatalogBatch], plans: list[GroupPlan]
    ) -> Iterator[GroupPlan]:
        for batch in batches:
            self._listed += len(batch.rows)
            for plan in plans:
                self._share(batch, plan)
            self._store_unmatched(batch)
        self._finish()
        require_room(self.run.folder, self._prepared.disk_bytes(self._placed))
        yield from sorted(plans, key=lambda plan: plan.group.name)

    def _share(self, batch: CatalogBatch, plan: GroupPlan) -> None:
        for layout in plan.layouts:
            if rows := batch.rows_on(tile_grids(layout.tile)):
                self._store(layout.tile.name, rows.drop_columns("row"))

    def _store(self, tile: str, rows: pa.Table) -> None:
        own, data = self.tiles.setdefault(tile, TileRows()), to_parquet(rows)
        name = f"catalog/{safe_name(tile)}-{len(own.files)}.parquet"
        self.run.folder.write(name, data)
        own.files[name] = checksum(data)
        own.count += len(rows)
        self._placed += len(rows)

    def _store_unmatched(self, batch: CatalogBatch) -> None:
        if objects := batch.rest().select(["id", "ra", "dec", "dropped"]):
            name = f"unmatched-{len(self._unmatched)}"
            unit = self.run.unit(name)
            entry = unit.write_table("objects", objects, name)
            unit.commit(Receipt(tables={}, counts=Counts.of(objects)), {"objects": entry})
            self._unmatched.append(name)

    def _finish(self) -> None:
        self.run = self.run.save(listed=self._listed, unmatched=tuple(self._unmatched))
        if not self._placed:
            raise InputError(
                f"{self.run.record.settings['catalog']}: none of the {self._listed:,} objects "
                "lies on the images. Check that the positions are RA and Dec of this field."
            )
