"""What a search will cost, from headers alone, and whether the disk has room for it."""

import shutil
from typing import Any

from lensfinder.errors import InputError
from lensfinder.execution.local_cluster import local_cores, may_have_gpus
from lensfinder.io.files import Folder
from lensfinder.records import Record
from lensfinder.surveys.images.band_choice import BandChoice, choose_model
from lensfinder.surveys.images.tiles import Tile
from lensfinder_core import STAMP_PX

# Sources that detection finds with its defaults in KiDS r and in Euclid VIS.
_SOURCES_PER_DEG2 = {"ground": 85_000, "space": 180_000}
# Rough costs on one CPU core: reading and detection; scoring; cutting and storing one band.
_SECONDS_PER_PIXEL, _SECONDS_PER_OBJECT, _SECONDS_PER_IMAGE = 2e-8, 2e-4, 1e-4
# An allowance for workers to set up CUDA, before which a GPU gains nothing.
GPU_START_SECONDS = 10.0
_IMAGE_BYTES = STAMP_PX**2 * 4


class SearchCost(Record):
    area_deg2: float
    objects: int
    disk_bytes: int
    pixels: int

    @property
    def device_seconds(self) -> float:
        """The part of `core_seconds` that a GPU can take over."""
        images = self.disk_bytes / _IMAGE_BYTES
        return self.objects * _SECONDS_PER_OBJECT + images * _SECONDS_PER_IMAGE

    @property
    def core_seconds(self) -> float:
        return self.pixels * _SECONDS_PER_PIXEL + self.device_seconds


def time_here(core_seconds: float, device_seconds: float) -> dict[str, Any]:
    """How long this machine's `cores` would take, and the least that its GPUs could make of it."""
    cores = local_cores()
    gpu_seconds = GPU_START_SECONDS + (core_seconds - device_seconds) / cores
    gains = may_have_gpus("auto") and gpu_seconds < core_seconds / cores
    return {
        "cores": cores,
        "seconds": core_seconds / cores,
        "gpu_seconds": gpu_seconds if gains else None,
    }


def search_cost(tile: Tile, choice: BandChoice, *, objects: int | None = None) -> SearchCost:
    """Unless `objects` is known, it is right to a factor of a few: depth is not in headers."""
    grids = [tile.image(band).grid for band in choice.used.values()]
    grid = tile.image(choice.reference).grid
    area_deg2 = grid.width * grid.height * (grid.pixel_scale_arcsec / 3600) ** 2
    if objects is None:
        objects = max(round(area_deg2 * _SOURCES_PER_DEG2[choose_model(tile)]), 1)
    return SearchCost(
        area_deg2=area_deg2,
        objects=objects,
        disk_bytes=objects * len(grids) * _IMAGE_BYTES,
        pixels=sum(grid.width * grid.height for grid in grids),
    )


def has_room(folder: Folder, needed_bytes: float) -> bool:
    """Object stores have no size to check. What the run already holds counts as room."""
    if not folder.is_local:
        return True
    free_bytes = shutil.disk_usage(folder.path).free
    return needed_bytes <= free_bytes or needed_bytes <= free_bytes + sum(folder.sizes().values())


def require_room(folder: Folder, needed_bytes: float) -> None:
    if not has_room(folder, needed_bytes):
        raise InputError(
            f"The search needs about {needed_bytes / 1e9:,.1f} GB, and {folder} has "
            f"{shutil.disk_usage(folder.path).free / 1e9:,.1f} GB free. Use --keep candidates "
            "or compact, cut the objects with --max-mag, or give --out a larger disk."
        )
