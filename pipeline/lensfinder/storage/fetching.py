"""Get the stamps of chosen objects: from the run where they were kept, else from the tiles."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import DamagedRunError
from lensfinder.storage.records import TileRecord
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import UnitFolder
from lensfinder.surveys.layout import TileLayout
from lensfinder.surveys.measuring import WCS_COLUMNS, SurveyStamps, arrange_bands, cut_and_measure
from lensfinder_core import STAMP_PX


@dataclass(frozen=True)
class StampSource:
    """One unit's stamps, in the bands of the model."""

    name: str
    unit: UnitFolder
    tile: TileRecord
    bands: tuple[str, ...]

    def read(self, rows: NDArray[np.int64]) -> SurveyStamps:
        """The stamps at the sorted, distinct `rows` of the unit's object table."""
        stamps = self._stored(rows) or self._cut_again(rows)
        present = tuple(self.tile.bands)
        pixels, noise = (
            arrange_bands(a, present, self.bands) for a in (stamps.pixels, stamps.noise)
        )
        return SurveyStamps(pixels, noise, stamps.wcs)

    def _stored(self, rows: NDArray[np.int64]) -> SurveyStamps | None:
        with suppress(DamagedRunError):
            reader = self.unit.stamps(self.unit.required_receipt())
            if reader and np.isin(rows, reader.rows).all():
                return reader.read(rows)
        return None

    def _cut_again(self, rows: NDArray[np.int64]) -> SurveyStamps:
        layout = TileLayout.model_validate(self.tile.layout)
        same_files, receipt = layout.require_unchanged(), self.unit.required_receipt()
        images = layout.read(self.name)
        if not same_files and receipt.pixel_checksum not in (None, images.checksum()):
            raise layout.changed()
        return cut_and_measure(images, self.unit.read_table(receipt, "objects").take(rows))[0]


def sources(run: RunFolder, objects: pa.Table) -> Iterator[tuple[StampSource, NDArray[np.int64]]]:
    """For each unit that `objects` come from, its stamps and the indices of its objects."""
    index = pa.table({"unit": objects["unit"], "index": np.arange(len(objects))})
    grouped = index.group_by("unit", use_threads=False).aggregate([("index", "list")])
    wanted: dict[str, Any] = dict(
        zip(grouped["unit"].to_pylist(), grouped["index_list"], strict=True)
    )
    for tile in run.tile_records():
        for name in tile.units.keys() & wanted.keys():
            source = StampSource(name, run.unit(name), tile, run.record.model.manifest.bands)
            yield source, wanted.pop(name).values.to_numpy()
    if wanted:
        raise DamagedRunError(f"{run.folder} no longer has the unit {min(wanted)}. Search again.")


def fetch_stamps(run: RunFolder, objects: pa.Table) -> SurveyStamps:
    count, bands = len(objects), len(run.record.model.manifest.bands)
    stamps = SurveyStamps(
        np.empty((count, bands, STAMP_PX, STAMP_PX), np.float32),
        np.empty((count, bands), np.float32),
        np.empty((count, len(WCS_COLUMNS))),
    )
    rows = objects["row"].to_numpy()
    for source, where in sources(run, objects):
        distinct, inverse = np.unique(rows[where], return_inverse=True)
        part = source.read(distinct)[inverse]
        stamps.pixels[where], stamps.noise[where] = part.pixels, part.noise
        stamps.wcs[where] = part.wcs
    return stamps
