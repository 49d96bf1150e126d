"""Divide the user's catalog among the tiles, so that no task reads more than its own rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.io.files import checksum, safe_name, to_parquet
from lensfinder.searching.costs import has_room, require_room
from lensfinder.searching.planning import GroupPlan, TileRows
from lensfinder.searching.setup import SearchSetup
from lensfinder.storage.kept_columns import KeptWriter
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import Counts, Receipt
from lensfinder.surveys.catalogs.kept import joined
from lensfinder.surveys.catalogs.matching import OUTSIDE, CatalogBatch, read_catalog, tile_grids
from lensfinder.surveys.catalogs.where import FAILS

# Rows wait in memory, so that a tile has few files. A table costs some bytes however short it is.
_HELD_BYTES, _TABLE_BYTES = 128 << 20, 5000


class CatalogPartition:
    """The division of a catalog, as far as it has come."""

    def __init__(self, run: RunFolder, prepared: SearchSetup) -> None:
        self.run, self._prepared = run, prepared
        self.tiles: dict[str, TileRows] = {}
        self._unmatched: list[str] = []
        self._listed = self._placed = self._failing = 0
        self._kept = KeptWriter(run.folder)
        self._held: defaultdict[str, list[pa.Table]] = defaultdict(list)
        self._held_bytes = 0

    def divide(self, plans: Iterable[GroupPlan]) -> Iterator[GroupPlan]:
        """Pass on each plan once the rows of its tiles are stored.

        A catalog that stays in memory serves each tile as its headers arrive. A longer one is read
        past all the tiles at once, and so is one whose stamps might not fit on the disk.
        """
        survey, tiles = self._prepared.survey, [self._prepared.size.tile]
        if survey.hats:
            plans = list(plans)
            tiles += [layout.tile for plan in plans for layout in plan.layouts]
        batches = read_catalog(survey, tiles)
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
            self._flush()
            waiting.append(plan)
            if self._placed:
                yield from waiting
                waiting = []
        self._store_unmatched(batch)
        self._finish(batch)

    def _batch_by_batch(
        self, batches: Iterator[CatalogBatch], plans: list[GroupPlan]
    ) -> Iterator[GroupPlan]:
        for batch in batches:
            self._listed += len(batch.rows)
            for plan in plans:
                self._share(batch, plan)
            self._store_unmatched(batch)
            if batch.is_last or self._held_bytes > _HELD_BYTES:
                self._flush()
        self._finish(batch)
        require_room(self.run.folder, self._prepared.disk_bytes(self._placed))
        yield from sorted(plans, key=lambda plan: plan.group.name)

    def _share(self, batch: CatalogBatch, plan: GroupPlan) -> None:
        for layout in plan.layouts:
            if rows := batch.rows_on(tile_grids(layout.tile)):
                self._held[layout.tile.name].append(rows.drop_columns("row"))
                self._held_bytes += rows.nbytes + _TABLE_BYTES

    def _flush(self) -> None:
        for tile, parts in self._held.items():
            self._store(tile, joined(parts))
        self._held.clear()
        self._held_bytes = 0

    def _store(self, tile: str, rows: pa.Table) -> None:
        own = self.tiles.setdefault(tile, TileRows())
        data = to_parquet(self._kept.take(tile, len(own.files), rows))
        name = f"catalog/{safe_name(tile)}-{len(own.files)}.parquet"
        self.run.folder.write(name, data)
        own.files[name] = checksum(data)
        own.count += len(rows)
        self._placed += len(rows)

    def _store_unmatched(self, batch: CatalogBatch) -> None:
        if objects := batch.rest().drop_columns("row"):
            self._commit(objects, counts := Counts.of(objects))
            self._failing += sum(n for why, n in counts.dropped.items() if why.startswith(FAILS))

    def _commit(self, objects: pa.Table, counts: Counts) -> None:
        name = f"unmatched-{len(self._unmatched)}"
        unit = self.run.unit(name)
        entry = unit.write_table("objects", objects, name)
        unit.commit(Receipt(tables={}, counts=counts), {"objects": entry})
        self._unmatched.append(name)

    def _finish(self, last: CatalogBatch) -> None:
        survey = self._prepared.survey
        # The partitions of a HATS catalog that lie elsewhere are counted without being read.
        unread = sum(catalog.rows for catalog in survey.hats.values()) - self._listed
        if unread > 0 and len(survey.hats) == len(survey.catalogs):
            no_rows = last.rest().drop_columns("row").schema.empty_table()
            self._commit(no_rows, Counts(dropped={OUTSIDE: unread}))
            self._listed += unread
        self._kept.close()
        self.run = self.run.save(listed=self._listed, unmatched=tuple(self._unmatched))
        catalog = self.run.record.settings["catalog"]
        if self._failing and not self._placed:
            raise InputError(
                f"{catalog}: none of the {self._failing:,} objects on the images passes --where "
                f"{survey.options.where!r}."
            )
        if not self._placed:
            raise InputError(
                f"{catalog}: none of the {self._listed:,} objects lies on the images. Check that "
                "the positions are RA and Dec of this field."
            )
