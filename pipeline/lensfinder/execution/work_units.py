"""A unit of work: one block of a tile, and its rows of the user's catalog."""

from dataclasses import dataclass

import pyarrow as pa

from lensfinder.execution.layout import TileLayout
from lensfinder.faults import as_tile_error
from lensfinder.storage.files import Folder, from_parquet
from lensfinder.surveys import BlockImages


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

    def read(self, run: Folder) -> tuple[BlockImages, pa.Table | None]:
        """The block's pixels, and its rows of the catalog if there is one."""
        layout, name = self.layout, self.name
        parts = [from_parquet(run.read(file)) for file in self.catalog or ()]
        with as_tile_error(layout.tile.name):
            if self.catalog is None:
                return layout.read(name), None
            return layout.read_listed(name, pa.concat_tables(parts))
