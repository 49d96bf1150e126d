"""From groups of files to units of work."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lensfinder.bundles.bundle import Bundle, Manifest, load_bundle
from lensfinder.errors import InputError, redact_values
from lensfinder.faults import TileError, as_tile_error
from lensfinder.io.files import Folder, fingerprint, from_parquet, safe_name
from lensfinder.storage.records import GroupRecord, TileRecord
from lensfinder.surveys.areas.cuts import AreaCuts
from lensfinder.surveys.images.band_choice import BandChoice, choose_bands, choose_model
from lensfinder.surveys.images.blocks import BlockImages, plan_blocks
from lensfinder.surveys.images.grouping import nothing_to_read
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.images.tiles import FileGroup, Ignored, Tile
from lensfinder.surveys.layout import TileLayout
from lensfinder.surveys.options import SurveyOptions
from lensfinder.surveys.survey import Survey
from lensfinder_core import STAMP_PX

# Tiny files share a task, up to this many pixels of tiles and stamps, or this many units.
TASK_PIXELS = 4e6
TASK_UNITS = 16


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


@dataclass
class TileRows:
    """A tile's part of the catalog: the checksums of its files, by their names in the run."""

    files: dict[str, str] = field(default_factory=dict)
    count: int = 0


@dataclass(frozen=True)
class GroupPlan:
    group: FileGroup
    fingerprint: str
    layouts: list[TileLayout]
    errors: dict[str, str]
    left_out: tuple[Ignored, ...] = ()
    """Why its files hold no image to search, if they hold none."""

    def units(self, listed: dict[str, TileRows] | None) -> list[Unit]:
        size_bytes = self.group.size_bytes / max(1, sum(len(t.blocks) for t in self.layouts))
        units = []
        for layout in self.layouts:
            rows = None if listed is None else listed[layout.tile.name]
            names, contents = (tuple(rows.files), [*rows.files.values()]) if rows else (None, None)
            stamp_px = STAMP_PX**2 * rows.count / len(layout.blocks) if rows else 0
            for name, block in layout.blocks.items():
                alone = layout.only(name)
                key = fingerprint(alone.fingerprint(), contents)
                pixels = (math.prod(block.shape) + stamp_px) * len(layout.choice.used)
                units.append(Unit(name, key, alone, size_bytes, pixels, names))
        return units

    def save(self, run: Folder, units: list[Unit]) -> None:
        tiles = [
            TileRecord(
                name=layout.tile.name,
                corners=layout.tile.corners,
                bands=dict(layout.choice.used),
                units={u.name: u.fingerprint for u in units if u.name in layout.blocks},
                layout=layout.model_dump(mode="json"),
            )
            for layout in self.layouts
        ]
        urls = self.group.urls
        tiles += [TileRecord(name=name, error=why, urls=urls) for name, why in self.errors.items()]
        record = GroupRecord(fingerprint=self.fingerprint, tiles=tuple(tiles))
        public = redact_values(record.model_dump(mode="json"))
        run.write(f"tiles/{safe_name(self.group.name)}.json", json.dumps(public))


@dataclass(frozen=True)
class Planner:
    """Everything but the files themselves that decides how a tile is divided and cut."""

    options: SurveyOptions
    manifest: Manifest
    block_px: int
    catalog: str | None
    """The fingerprint of the user's catalogs, if there are any."""
    areas: AreaCuts

    def fingerprint(self, group: FileGroup) -> str:
        model = self.manifest.model_dump(
            include={"bands", "pixel_scale_arcsec", "pixel_scale_range_arcsec"}
        )
        options = self.options.model_dump(mode="json") | self.areas.model_dump()
        return fingerprint(group.fingerprint, options, model, self.block_px, self.catalog)

    def read_headers(self, groups: Sequence[FileGroup]) -> list[GroupPlan]:
        return [self._plan(group) for group in groups]

    def _plan(self, group: FileGroup) -> GroupPlan:
        layouts, errors = [], {}
        try:
            with as_tile_error(group.name):
                tiles, ignored = read_tiles(group, self.options)
        except TileError as error:
            tiles, ignored, errors = [], [], {group.name: str(error)}
        for tile in tiles:
            try:
                with as_tile_error(tile.name):
                    layouts.append(self._layout(group, tile))
            except TileError as error:
                errors[tile.name] = str(error)
        return GroupPlan(
            group, self.fingerprint(group), layouts, errors, () if tiles else tuple(ignored)
        )

    def _layout(self, group: FileGroup, tile: Tile) -> TileLayout:
        if self.areas and not tile.corners:
            raise InputError(
                f"{tile.name} has no WCS, so --mask and --within cannot be placed on it."
            )
        choice = bands_for(tile, self.manifest)
        blocks = plan_blocks(tile, choice, block_px=self.block_px)
        return TileLayout(
            tile=tile,
            group=group,
            choice=choice,
            options=self.options,
            pixel_scale_arcsec=self.manifest.pixel_scale_arcsec,
            blocks={f"{safe_name(tile.name)}-{block.name}": block for block in blocks},
            areas=self.areas,
        )


def bands_for(tile: Tile, manifest: Manifest) -> BandChoice:
    return choose_bands(
        tile, model_bands=manifest.bands, pixel_scale_range_arcsec=manifest.pixel_scale_range_arcsec
    )


def describe_choice(manifest: Manifest, choice: BandChoice) -> tuple[str, ...]:
    unused = f"; unused: {', '.join(choice.unused)}" if choice.unused else ""
    return (
        f"Model {manifest.name}, with {', '.join(choice.used.values())}{unused}.",
        *(f"Note: {note}." for note in choice.notes),
    )


def first_usable(survey: Survey, model: str | None) -> tuple[FileGroup, Tile, str, Bundle]:
    """The first tile that can be searched, and the model for it; else why the first cannot."""
    bundle = load_bundle(model) if model else None
    errors, ignored = [], []
    for group in survey.groups:
        try:
            tiles, unused = read_tiles(group, survey.options)
            ignored += unused
        except InputError as error:
            errors.append(error)
            continue
        for tile in tiles:
            try:
                location = model or choose_model(tile)
                chosen = bundle or load_bundle(location)
                bands_for(tile, chosen.manifest)
            except InputError as error:
                errors.append(error)
            else:
                return group, tile, location, chosen
    raise errors[0] if errors else nothing_to_read(survey.sources.inputs, ignored)


def in_tasks(units: Iterable[Unit]) -> Iterator[list[Unit]]:
    batch: list[Unit] = []
    for unit in units:
        batch.append(unit)
        if len(batch) == TASK_UNITS or sum(u.pixels for u in batch) >= TASK_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch
