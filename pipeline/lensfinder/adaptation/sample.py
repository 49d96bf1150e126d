"""The sampled units of a run, read again from its tiles in the old model's bands and the new."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.faults import as_tile_error
from lensfinder.simulation.observing import (
    Observing,
    median_psfs,
    no_stars,
    observe,
    psfs_for,
    reference_index,
    stamps_at,
)
from lensfinder.storage.fetching import sources
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.stamp_store import shards
from lensfinder.surveys.images.bands import family
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.images.tiles import Tile
from lensfinder.surveys.layout import TileLayout
from lensfinder.surveys.measuring import arrange_bands
from lensfinder_core.cutting import Pixels
from lensfinder_core.sim.hosts import host_weights
from lensfinder_core.training.samplers import Rows


@dataclass(frozen=True)
class SampledUnit:
    """One unit. `old` and `new` give the tile's name for each band of either model that it has."""

    unit: str
    layout: TileLayout
    rows: Rows
    """Its objects, among those of the whole sample."""
    old: dict[str, str]
    new: dict[str, str]

    def read(self) -> BlockImages:
        with as_tile_error(self.layout.tile.name):
            return self.layout.read(self.unit)

    def arranged(self, pixels: Pixels, used: dict[str, str], bands: Sequence[str]) -> Pixels:
        """Stamps in the bands that were read, as a model takes them."""
        wanted = [used.get(band, "") for band in bands]
        return arrange_bands(pixels, tuple(self.layout.choice.used), wanted)


@dataclass(frozen=True)
class Sample:
    """`objects` is from `regions.divide`; `hosts` is how fit each is to take painted arcs."""

    objects: pa.Table
    fields: list[SampledUnit]
    hosts: NDArray[np.float64]
    seen: dict[str, Observing]
    """By unit, for the fields that are not there only for their grades."""

    @property
    def bands(self) -> tuple[str, ...]:
        """Those of the new model that the most complete fields have."""
        return max((tuple(part.new) for part in self.fields if part.unit in self.seen), key=len)

    def observed(self) -> list[Observing]:
        """The conditions of those fields, in those bands."""
        return [
            self.seen[part.unit].only(
                [[*part.layout.choice.used].index(b) for b in part.new.values()]
            )
            for part in self.fields
            if part.unit in self.seen and tuple(part.new) == self.bands
        ]

    def column(self, name: str) -> np.ndarray:
        return np.asarray(self.objects[name].to_numpy())

    def stamps(
        self, rows: Rows, *, aside_px: float = 0
    ) -> Iterator[tuple[SampledUnit, Rows, Pixels]]:
        """The stamps of `rows`, which may repeat, a few at a time, with their places in `rows`.

        `aside_px`, in a stamp's pixels, moves each stamp towards the middle of its tile.
        """
        x, y = self.column("x")[rows], self.column("y")[rows]
        for part in self.fields:
            if len(places := np.flatnonzero(np.isin(rows, part.rows))):
                images = part.read()
                step = aside_px * images.stamp_scale_arcsec / images.pixel_scale_arcsec
                for axis, length in ((x, images.grid.width), (y, images.grid.height)):
                    axis[places] += step * np.sign(length / 2 - axis[places]) / math.sqrt(2)
                for some in shards(places):
                    cut = stamps_at(images, x=x[some], y=y[some])
                    yield part, some, cut.pixels


def measure(
    run: RunFolder, objects: pa.Table, bands: Sequence[str], psf_fwhm_arcsec: float | None
) -> Sample:
    """Find each field's PSF and noise, and the galaxies that can pass for lenses' own."""
    fields = list(_fields(run, objects, bands))
    x, y, sampled = (objects[name].to_numpy() for name in ("x", "y", "sampled"))
    whole = [part for part in fields if sampled[part.rows].any()]
    psfs = [psfs_for(part.read(), psf_fwhm_arcsec) for part in whole]
    if not (usual := median_psfs(psfs)):
        raise no_stars(whole[0].layout.tile.name)
    hosts, seen = np.zeros(len(objects)), {}
    for part, own in zip(whole, psfs, strict=True):
        images = part.read()
        seen[part.unit] = observe(images, usual | own)
        band = seen[part.unit].only([reference_index(images)])
        reference = replace(images, bands={"": images.reference})
        for rows in shards(part.rows):
            pixels = torch.from_numpy(stamps_at(reference, x=x[rows], y=y[rows]).pixels)
            hosts[rows] = host_weights(
                pixels / band.flux_unit[0], band.psfs[0], band.pixel_scale_arcsec
            )
    return Sample(objects, fields, hosts, seen)


def _fields(run: RunFolder, objects: pa.Table, bands: Sequence[str]) -> Iterator[SampledUnit]:
    same_bands = tuple(bands) == run.record.model.manifest.bands
    for source, rows in sorted(sources(run, objects), key=lambda pair: pair[0].name):
        layout = TileLayout.model_validate(source.tile.layout).only(source.name)
        layout.require_unchanged()
        old = layout.choice.used
        new = old if same_bands else {band: _tile_band(layout.tile, band) for band in bands}
        read = {band: band for band in (*old.values(), *new.values())}
        block = layout.blocks[source.name]
        if not objects["sampled"].to_numpy()[rows].any():
            x, y = (objects[axis].to_numpy()[rows].round().astype(int) for axis in "xy")
            box = {"x0": x.min(), "x1": x.max() + 1, "y0": y.min(), "y1": y.max() + 1}
            block = block.model_copy(update={name: int(edge) for name, edge in box.items()})
        choice = layout.choice.model_copy(update={"used": read})
        layout = layout.model_copy(update={"choice": choice, "blocks": {source.name: block}})
        yield SampledUnit(source.name, layout, np.sort(rows).astype(np.int64), old, new)


def _tile_band(tile: Tile, band: str) -> str:
    for name in tile.bands:
        if family(name).lower() == band:
            return name
    raise InputError(
        f"--bands asks for {band}, and the tile {tile.name} has {', '.join(tile.bands)}."
    )
