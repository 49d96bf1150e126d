"""How one tile is read and cut: all that a worker needs, and all that a stamp depends on."""

from typing import Self

import pyarrow as pa
from pydantic import AliasChoices, Field

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder, fingerprint
from lensfinder.io.globbing import files_fingerprint, files_origin, list_files
from lensfinder.records import Record
from lensfinder.surveys.areas.cuts import AreaCuts
from lensfinder.surveys.images.band_choice import BandChoice
from lensfinder.surveys.images.blocks import Block, BlockImages, read_block
from lensfinder.surveys.images.tiles import FileGroup, Tile
from lensfinder.surveys.objects import rows_in
from lensfinder.surveys.options import SurveyOptions

# Odd, so that the samples do not fall in step with the overlaps of a regular tiling.
COVERAGE_SIDE = 63
# The share of a block that a mask leaves is measured on this many points squared.
_AREA_SIDE = 401


class TileLayout(Record):
    tile: Tile
    group: FileGroup
    choice: BandChoice
    options: SurveyOptions = Field(validation_alias=AliasChoices("options", "rules"))
    """Runs of release 0.1.0 store them as `rules`."""
    pixel_scale_arcsec: float
    blocks: dict[str, Block]
    """By the name of their unit."""
    areas: AreaCuts = AreaCuts()

    def only(self, unit: str) -> Self:
        return self.model_copy(update={"blocks": {unit: self.blocks[unit]}})

    def fingerprint(self) -> str:
        """Blind to where the files lie, so that a moved survey or a renewed link still resumes."""
        return fingerprint(
            self.group.fingerprint,
            self.tile.name,
            self.choice.used,
            # What these select is in the fingerprint of a unit's own rows.
            self.options.model_dump(
                mode="json", exclude_defaults=True, exclude={"where", "keep_columns"}
            ),
            self.pixel_scale_arcsec,
            list(self.blocks),
            *([self.areas.model_dump()] if self.areas else []),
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


def coverage_samples(images: BlockImages, areas: AreaCuts, run: Folder) -> pa.Table:
    """Points spread evenly over the sky that the block has data for, and which are `searched`."""
    ra, dec = images.sample_core(COVERAGE_SIDE)
    searched = {"searched": areas.keeps(run, ra=ra, dec=dec)} if areas else {}
    return pa.table({"ra": ra, "dec": dec} | searched)


def searched_deg2(images: BlockImages, areas: AreaCuts, run: Folder) -> float:
    if not areas:
        return images.area_deg2
    ra, dec = images.sample_core(_AREA_SIDE)
    return images.area_deg2 * float(areas.keeps(run, ra=ra, dec=dec).sum() / max(len(ra), 1))
