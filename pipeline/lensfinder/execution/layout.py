"""How one tile is read and cut: all that a worker needs, and all that a stamp depends on."""

from __future__ import annotations

from itertools import compress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import AliasChoices, Field

from lensfinder.errors import InputError, redact
from lensfinder.execution.tables import QUALITY_SCHEMA
from lensfinder.io.globbing import files_fingerprint, files_origin, list_files
from lensfinder.records import Record
from lensfinder.storage.files import fingerprint
from lensfinder.storage.stamps import Stamps
from lensfinder.surveys import (
    BandChoice,
    Block,
    BlockImages,
    FileGroup,
    SurveyOptions,
    Tile,
    cut_stamps,
    read_block,
)
from lensfinder.surveys.objects import rows_in
from lensfinder_core.preprocessing.noise import stamp_noise
from lensfinder_core.signal_to_noise import signal_to_noise

NO_NOISE = "no measurable noise"
# Odd, so that the samples do not fall in step with the overlaps of a regular tiling.
COVERAGE_SIDE = 63


class TileLayout(Record):
    tile: Tile
    group: FileGroup
    choice: BandChoice
    options: SurveyOptions = Field(validation_alias=AliasChoices("options", "rules"))
    """Runs of release 0.1.0 store them as `rules`."""
    pixel_scale_arcsec: float
    blocks: dict[str, Block]
    """By the name of their unit."""

    def only(self, unit: str) -> TileLayout:
        return self.model_copy(update={"blocks": {unit: self.blocks[unit]}})

    def fingerprint(self) -> str:
        """Blind to where the files lie, so that a moved survey or a renewed link still resumes."""
        return fingerprint(
            self.group.fingerprint,
            self.tile.name,
            self.choice.used,
            self.options.model_dump(mode="json", exclude_defaults=True),
            self.pixel_scale_arcsec,
            list(self.blocks),
        )

    def read(self, unit: str) -> BlockImages:
        block, scale = self.blocks[unit], self.pixel_scale_arcsec
        return read_block(self.tile, self.choice, block, self.options, pixel_scale_arcsec=scale)

    def read_listed(self, unit: str, rows: pa.Table) -> tuple[BlockImages, pa.Table]:
        """The images and the block's own `rows`. With none, one band is enough for its area."""
        reference = self.choice.reference
        rows = rows_in(self.blocks[unit], self.tile.image(reference).grid, rows)
        used = {key: band for key, band in self.choice.used.items() if rows or band == reference}
        choice = self.choice.model_copy(update={"used": used})
        return self.model_copy(update={"choice": choice}).read(unit), rows

    def require_unchanged(self) -> bool:
        """Refuse files of another size or time. Returns whether they are the very same files."""
        files = list_files(self.group.urls)
        if files_fingerprint(files) != self.group.fingerprint:
            raise self.changed()
        return bool(self.group.origin) and files_origin(files) == self.group.origin

    def changed(self) -> InputError:
        return InputError(
            f"{redact(self.group.urls[0])} has changed since the search, so stamps that were "
            "not kept cannot be cut from it. Run the search again."
        )


def cut_and_measure(images: BlockImages, objects: pa.Table) -> tuple[Stamps, pa.Table]:
    """The stamps of `objects`, and what cutting showed about each."""
    made = cut_stamps(images, objects)
    noise, usable = measure_noise(made.pixels)
    dropped = pa.array(np.full(len(usable), NO_NOISE), mask=usable)
    names = [band.image.band for band in images.bands.values()]
    bands = [",".join(compress(names, measured)) for measured in (noise > 0).tolist()]
    columns = [made.valid_fraction, signal_to_noise(made.pixels), bands, made.flags, dropped]
    quality = pa.table(columns, schema=QUALITY_SCHEMA)
    return Stamps(made.pixels, noise, made.wcs), quality


def measure_noise(pixels: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The noise in each band, and which stamps have any: the others cannot be scored."""
    noise = stamp_noise(pixels)
    return noise, np.asarray((noise > 0).any(axis=1))


def coverage_samples(images: BlockImages) -> pa.Table:
    """Points spread evenly over the sky that the block has data for."""
    ra, dec = images.sample_core(COVERAGE_SIDE)
    return pa.table({"ra": ra, "dec": dec})
