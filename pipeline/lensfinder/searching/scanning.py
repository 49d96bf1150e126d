"""Take blocks' pixels to the device, and bring back their scores and the stamps to be kept."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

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
from lensfinder.surveys.measuring import BlockStamps
from lensfinder_core.cutting import Indices

if TYPE_CHECKING:
    from lensfinder_core.blocks import Measured

FEWEST_KEPT = 8
type Scanned = tuple[pa.Table, pa.Table | None]


class FoundBlock(NamedTuple):
    images: BlockImages
    objects: pa.Table
    stamps_folder: Folder


@dataclass(frozen=True)
class Scan:
    model: Scorer | None
    """None to score nothing."""
    keep: Keep
    keep_fraction: float

    def of(self, blocks: Sequence[FoundBlock]) -> list[Scanned]:
        """Each block's objects with what cutting showed about them, and any scores.

        The blocks have the same bands. They are scored together, as each call of a network costs
        as much as several stamps.
        """
        from lensfinder_core.devices import taking_turns, while_memory_lasts

        device = resolve_device(self.model.device) if self.model else "cpu"
        with taking_turns(device):
            sent = [_Sent(block, device, self.keep) for block in blocks]
            most = max(block.batch_size for block in sent)
            return while_memory_lasts(lambda size: self._scan(sent, size), most, SHARD_STAMPS)

    def _scan(self, blocks: list[_Sent], size: int) -> list[Scanned]:
        qualities: list[list[pa.Table]] = [[] for _ in blocks]
        write, scored = self.keep != "candidates", SCORE_SCHEMA.empty_table()
        skim = bool(self.model and self.model.screen_fingerprint) and not write

        def batches() -> Generator[Measured]:
            for block, own in zip(blocks, qualities, strict=True):
                numbers = np.arange(len(block.rows))
                with closing(block.batches(numbers, size, write=write, skim=skim)) as each:
                    for measured, quality in each:
                        own.append(quality)
                        yield measured

        with closing(batches()) as every:
            scored = self.model.score(every, blocks[0].bands) if self.model else scored
            deque(every, maxlen=0)
        results: list[Scanned] = []
        for block, own in zip(blocks, qualities, strict=True):
            objects, scores = with_quality(block.found.objects, own), None
            if self.model:
                scores = score_table(objects, scored[: len(block.rows)], self.model)
                scored = scored[len(block.rows) :]
            if scores is not None and not write:
                count = FEWEST_KEPT + math.ceil(self.keep_fraction * len(block.rows))
                best = np.argsort(-scores["score"].take(block.rows).to_numpy())[:count]
                deque(block.batches(np.sort(best), size, write=True), maxlen=0)
            results.append((objects, scores))
        return results


class _Sent:
    """A block on the device. Its stamps are numbered as its `rows` are."""

    def __init__(self, found: FoundBlock, device: str, keep: Keep) -> None:
        self.found, self.rows, self._compact = found, rows_to_cut(found.objects), keep == "compact"
        self.bands, self.batch_size = tuple(found.images.bands), SHARD_STAMPS
        if len(self.rows):
            with as_tile_error(found.images.tile.name):
                self._stamps = BlockStamps(found.images, found.objects.take(self.rows), device)
            self.batch_size = self._stamps.block.batch_size

    def batches(
        self, numbers: Indices, size: int, *, write: bool, skim: bool = False
    ) -> Generator[tuple[Measured, pa.Table]]:
        with self._writer(self.rows[numbers] if write and len(numbers) else None) as writer:
            for some in while_wanted(shards(numbers, size)):
                block = self._stamps.block
                measured = block.skimmed(some) if skim else block.measured(some)
                if writer:
                    writer.append(self._stamps.on_host(some, measured))
                yield measured, self._stamps.quality(some, measured)

    @contextmanager
    def _writer(self, rows: Indices | None) -> Iterator[StampWriter | None]:
        if rows is None:
            yield None
            return
        folder, scale = self.found.stamps_folder, self.found.images.stamp_scale_arcsec
        writer = StampWriter(
            folder, rows, self.bands, compact=self._compact, pixel_scale_arcsec=scale
        )
        try:
            yield writer
            writer.close()
        finally:
            writer.stop()
