"""Share out the rows of the user's catalogs among the tiles, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError, redact
from lensfinder.surveys.catalogs.finding import Catalogs
from lensfinder.surveys.catalogs.ids import Ids, settle_ids
from lensfinder.surveys.catalogs.kept import joined
from lensfinder.surveys.catalogs.rows import CatalogFile
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.tiles import Tile
from lensfinder.surveys.presets import GENERIC, preset_named
from lensfinder_core.cutting import Indices
from lensfinder_core.sky import depth_arcsec, vectors

OUTSIDE, DUPLICATE = "outside the tiles", "duplicate id"

TileGrids = list[tuple[Grid, float]]
"""The distinct grids of a tile, each with the radius in degrees that holds it."""

_BATCH_ROWS, _BATCH_BYTES = 1_000_000, 256 << 20
# The edges of an image up to this radius stray from great circles by less than this share of it.
_SMALL_DEG, _MOST_BENDING = 1.0, 0.03


class CatalogBatch:
    """Rows of the catalog, to be shared out among tiles that may come one at a time."""

    def __init__(self, rows: pa.Table, *, is_last: bool) -> None:
        self.rows, self.is_last = rows.drop_columns("fails"), is_last
        self._fails = rows["fails"]
        self._passes = self._fails.is_null().to_numpy()
        open_rows = np.flatnonzero(rows["dropped"].is_null().to_numpy())
        self._order = open_rows[np.argsort(rows["dec"].to_numpy()[open_rows])]
        self._ra, self._dec = (rows[name].to_numpy()[self._order] for name in ("ra", "dec"))
        self._points = vectors(self._ra, self._dec)
        self._taken = np.zeros(len(rows), np.bool_)

    def rows_on(self, tile_grids: TileGrids) -> pa.Table | None:
        """Narrow down by declination, then by a circle, and then by the image's outline."""
        found = np.zeros(0, np.int64)
        for grid, radius in tile_grids:
            centre = vectors(*grid.centre)
            low, high = np.searchsorted(self._dec, grid.centre[1] + np.array([-radius, radius]))
            near = low + np.flatnonzero(
                self._points[low:high] @ centre >= np.cos(np.radians(radius))
            )
            if len(near):
                rows = self._order[near[self._held(grid, near)]]
                found = np.union1d(found, rows) if len(found) else rows
        self._taken[found] = True
        return self.rows.take(np.sort(found[self._passes[found]])) if len(found) else None

    def _held(self, grid: Grid, near: Indices) -> Any:
        """The WCS has the last word near the edges, which distortion may bend."""
        depth = depth_arcsec(self._points[near], grid.corners) / 3600 / grid.radius_deg
        held = depth > 0
        doubtful = (np.abs(depth) < _MOST_BENDING) | (grid.radius_deg > _SMALL_DEG)
        if doubtful.any():
            rows = near[doubtful]
            x, y = grid.to_pixel(ra=self._ra[rows], dec=self._dec[rows])
            held[doubtful] = grid.holds(x=x, y=y)
        return held

    def rest(self) -> pa.Table:
        """The rows that no tile has taken, each with its reason in `dropped`."""
        reasons = pc.coalesce(self.rows["dropped"], pc.if_else(self._taken, self._fails, OUTSIDE))
        rest = self.rows.select(["id", "ra", "dec", "row"]).append_column("dropped", reasons)
        return rest.filter(reasons.is_valid())


def read_catalog(survey: Catalogs, tiles: Sequence[Tile]) -> Iterator[CatalogBatch]:
    """`row` numbers the rows of all files from 0. Memory holds one batch.

    Of a HATS catalog, only the partitions near `tiles` are read. For any other, one tile is enough.
    """
    preset, files = preset_named(tiles[0].survey if tiles else GENERIC), []
    for url in survey.catalogs:
        options, urls = survey.options, [url]
        if hats := survey.hats.get(url):
            urls = hats.partitions([grid for tile in tiles for grid, _ in tile_grids(tile)])
            stated = {f"{k}_column": hats.properties.get(f"hats_col_{k}") for k in ("ra", "dec")}
            gaps = {k: (name,) for k, name in stated.items() if name and not getattr(options, k)}
            options = options.model_copy(update=gaps)
        files += [CatalogFile(each, options, preset) for each in urls]
    return _regrouped(_rows(files, settle_ids(files)))


def tile_grids(tile: Tile) -> TileGrids:
    if not tile.corners:
        raise InputError(
            f"{redact(tile.images[0].plane.url)}: the image has no WCS, so a catalog's "
            "positions cannot be placed on it. Leave out --catalog to detect its sources."
        )
    return [(grid, grid.radius_deg * 1.01) for grid in {image.grid for image in tile.images}]


def match_catalog(survey: Catalogs, tiles: Sequence[Tile]) -> Iterator[tuple[str | None, pa.Table]]:
    """Yield (tile name, rows), several times for a tile if the catalog is long.

    A row in two tiles goes to both. Every other row comes once with None for the tile and its
    reason in `dropped`.
    """
    footprints = {tile.name: tile_grids(tile) for tile in tiles}
    for batch in read_catalog(survey, tiles):
        for name, outline in footprints.items():
            if rows := batch.rows_on(outline):
                yield name, rows
        if rest := batch.rest():
            yield None, rest


def _rows(files: list[CatalogFile], ids: Ids) -> Iterator[pa.Table]:
    for _, rows in ids.batches(files):
        # With neither an id nor a position, only its number tells the user which row it is.
        stand_ins = pc.subtract(-1, rows["row"]) if rows["id"].null_count else rows["id"]
        rows = rows.set_column(0, "id", pc.coalesce(rows["id"], stand_ins.cast(rows["id"].type)))
        reasons = pc.if_else(rows["repeat"], DUPLICATE, rows["dropped"])
        yield rows.drop_columns(["dropped", "repeat"]).append_column("dropped", reasons)


def _regrouped(batches: Iterator[pa.Table]) -> Iterator[CatalogBatch]:
    """Larger batches, since each costs a pass over the tiles."""
    held: list[pa.Table] = []
    for batch in batches:
        if sum(map(len, held)) >= _BATCH_ROWS or sum(part.nbytes for part in held) >= _BATCH_BYTES:
            whole, held = joined(held), []
            yield CatalogBatch(whole, is_last=False)
        held.append(batch)
    yield CatalogBatch(joined(held), is_last=True)
