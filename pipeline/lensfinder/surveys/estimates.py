"""What a search of a tile will cost, from its headers alone."""

from lensfinder.records import Record
from lensfinder.surveys.images.band_choice import BandChoice, choose_model
from lensfinder.surveys.images.tiles import Tile
from lensfinder_core import STAMP_PX

# Sources that detection finds with its defaults in KiDS r and in Euclid VIS.
_SOURCES_PER_DEG2 = {"ground": 85_000, "space": 180_000}
# Rough costs on one CPU core: reading and detection, then cutting, storing and scoring.
_SECONDS_PER_PIXEL, _SECONDS_PER_OBJECT = 2e-8, 3e-4


class SearchCost(Record):
    area_deg2: float
    objects: int
    disk_bytes: int
    pixels: int

    @property
    def core_seconds(self) -> float:
        return self.pixels * _SECONDS_PER_PIXEL + self.objects * _SECONDS_PER_OBJECT


def estimate(tile: Tile, choice: BandChoice, *, objects: int | None = None) -> SearchCost:
    """Unless `objects` is known, it is right to a factor of a few: depth is not in headers."""
    grids = [tile.image(band).grid for band in choice.used.values()]
    grid = tile.image(choice.reference).grid
    area_deg2 = grid.width * grid.height * (grid.pixel_scale_arcsec / 3600) ** 2
    if objects is None:
        objects = max(round(area_deg2 * _SOURCES_PER_DEG2[choose_model(tile)]), 1)
    return SearchCost(
        area_deg2=area_deg2,
        objects=objects,
        disk_bytes=objects * len(grids) * STAMP_PX**2 * 4,
        pixels=sum(grid.width * grid.height for grid in grids),
    )
