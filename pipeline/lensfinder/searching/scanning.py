"""Take a block's pixels to the device, and bring back its scores and the stamps to be kept."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lensfinder.bundles.scorer import SCORE_SCHEMA, Scorer
from lensfinder.execution.clusters import resolve_device
from lensfinder.execution.runners import while_wanted
from lensfinder.faults import as_tile_error
from lensfinder.io.files import Folder
from lensfinder.options import Keep
from lensfinder.searching.unit_tables import rows_to_cut, score_table, with_quality
from lensfinder.storage.stamp_store import SHARD_STAMPS, StampWriter, shards
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.layout import TileLayout
from lensfinder.surveys.measuring import BlockStamps
from lensfinder_core.cutting import Indices

if TYPE_CHECKING:
    from lensfinder_core.blocks import Measured

FEWEST_KEPT = 8
type Scanned = tuple[pa.Table, pa.Table | None]


@dataclass(frozen=True)
class Scan:
    layout: TileLayout
    found: pa.Table
    model: Scorer | None
    """None to score nothing."""
    folder: Folder
    keep: Keep
    keep_fraction: float

    def of(self, images: BlockImages) -> Scanned:
        """The objects with what cutting showed about them, and any scores."""
        from lensfinder_core.devices import taking_turns, while_memory_lasts

        device = resolve_device(self.model.device) if self.model else "cpu"
        if not len(rows := rows_to_cut(self.found)):
            return self._tables([], SCORE_SCHEMA.empty_table())
        with taking_turns(device):
            with as_tile_error(self.layout.tile.name):
                stamps = BlockStamps(images, self.found.take(rows), device)
            most = stamps.block.batch_size
            return while_memory_lasts(lambda n: self._scan(stamps, rows, n), most, SHARD_STAMPS)

    def _scan(self, stamps: BlockStamps, rows: Indices, size: int) -> Scanned:
        qualities: list[pa.Table] = []

        def batches(numbers: Indices, *, write: bool) -> Generator[Measured]:
            with self._writer(rows[numbers] if write else None) as writer:
                for some in while_wanted(shards(numbers, size)):
                    measured = stamps.block.measured(some)
                    if writer:
                        writer.append(stamps.on_host(some, measured))
                    qualities.append(stamps.quality(some, measured))
                    yield measured

        bands, scored = tuple(self.layout.choice.used), SCORE_SCHEMA.empty_table()
        with closing(batches(np.arange(len(rows)), write=self.keep != "candidates")) as every:
            scored = self.model.score(every, bands) if self.model else scored
            deque(every, maxlen=0)
        objects, scores = self._tables(qualities, scored)
        if scores is not None and self.keep == "candidates":
            count = FEWEST_KEPT + math.ceil(self.keep_fraction * len(rows))
            best = np.argsort(-scores["score"].take(rows).to_numpy())[:count]
            deque(batches(np.sort(best), write=True), maxlen=0)
        return objects, scores

    def _tables(self, qualities: list[pa.Table], scored: pa.Table) -> Scanned:
        objects = with_quality(self.found, qualities)
        return objects, score_table(objects, scored, self.model) if self.model else None

    @contextmanager
    def _writer(self, rows: Indices | None) -> Iterator[StampWriter | None]:
        if rows is None:
            yield None
            return
        bands, scale = list(self.layout.choice.used), self.layout.pixel_scale_arcsec
        compact = self.keep == "compact"
        writer = StampWriter(self.folder, rows, bands, compact=compact, pixel_scale_arcsec=scale)
        try:
            yield writer
            writer.close()
        finally:
            writer.stop()
