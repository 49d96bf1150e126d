"""How large a search is, by its first tile, and so how it is best run."""

import math
from dataclasses import dataclass

from lensfinder.execution.local_cluster import are_prestarted, may_have_gpus
from lensfinder.io.files import resolve
from lensfinder.options import Device
from lensfinder.searching import BLOCK_PX
from lensfinder.searching.costs import SearchCost, search_cost, time_here
from lensfinder.surveys.images.band_choice import BandChoice
from lensfinder.surveys.images.tiles import FileGroup, Tile
from lensfinder.surveys.survey import Survey

# Below these, starting workers takes longer than the work.
TINY_PIXELS = 20e6
TINY_CATALOG_BYTES, TINY_CATALOG_ROWS = 200e3, 5000
TINY_GROUPS, TINY_OBJECTS = 50, 1500
# Smaller blocks would be mostly margin.
SMALLEST_BLOCK_PX = 1024
_SHORTEST_ROW_BYTES = 20


@dataclass(frozen=True)
class SearchSize:
    survey: Survey
    group: FileGroup
    tile: Tile
    choice: BandChoice

    @property
    def tiles(self) -> float:
        """How many such tiles the survey comes to. A nearly empty one may compress to nothing."""
        return min(self._image_bytes() / max(self.group.size_bytes, 1), len(self.survey.groups))

    def of_tile(self, objects: int | None = None) -> SearchCost:
        return search_cost(self.tile, self.choice, objects=objects)

    def objects(self) -> int:
        """Right to a factor of a few, or too many if a catalog has long rows or a wider field."""
        if self.survey.catalogs and not self.survey.hats:
            return self._catalog_bytes() // _SHORTEST_ROW_BYTES
        listed = sum(catalog.rows for catalog in self.survey.hats.values())
        return listed or round(self.of_tile().objects * self.tiles)

    def needs_no_workers(self) -> bool:
        """Workers that are already starting cost so little that a few seconds' work repays them."""
        many = are_prestarted() and self.objects() > TINY_OBJECTS
        return not many and len(self.survey.groups) <= TINY_GROUPS and self.is_tiny()

    def is_tiny(self) -> bool:
        if max(self.of_tile().pixels * self.tiles, self._image_bytes() / 8) > TINY_PIXELS:
            return False
        if self.survey.hats:
            return all(0 < each.rows <= TINY_CATALOG_ROWS for each in self.survey.hats.values())
        return self._catalog_bytes() <= TINY_CATALOG_BYTES

    def block_px(self, workers: int) -> int:
        """The usual size, unless the tiles must be cut finer for each worker to have a block."""
        tile_px = self.of_tile().pixels / len(self.choice.used)
        if self.tiles * math.ceil(tile_px / BLOCK_PX**2) >= workers:
            return BLOCK_PX
        # Two blocks each, because one more than there are workers would double the time.
        side = math.ceil(math.sqrt(self.tiles * tile_px / (2 * workers)) * 1.02)
        return min(max(side, SMALLEST_BLOCK_PX), BLOCK_PX)

    def device(self) -> Device:
        """Any GPUs, unless the cores would have finished scoring before those have started."""
        if not may_have_gpus("auto"):
            return "auto"
        cost = self.of_tile(self.objects())
        return "auto" if time_here(cost.core_seconds, cost.device_seconds)["gpu_seconds"] else "cpu"

    def _image_bytes(self) -> int:
        return sum(group.size_bytes for group in self.survey.groups)

    def _catalog_bytes(self) -> int:
        return sum(fs.size(path) or 0 for fs, path in map(resolve, self.survey.catalogs))
