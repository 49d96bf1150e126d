"""Share out the rows of the user's catalogs among the tiles, a batch at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError, redact
from lensfinder.surveys.catalogs.ids import Ids, settle_ids
from lensfinder.surveys.catalogs.rows import CatalogFile
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.tiles import Tile
from lensfinder.surveys.presets import GENERIC, preset_named
from lensfinder.surveys.survey import Survey

OUTSIDE, DUPLICATE = "outside the tiles", "duplicate id"

TileGrids = list[tuple[Grid, float]]
"""The distinct grids of a tile, each with the radius in degrees that holds it."""

_BATCH_ROWS = 1_000_000


class CatalogBatch:
    """Rows of the catalog, to be shared out among tiles that may come one at a time."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        self.is_last = len(rows) < _BATCH_ROWS
        open_rows = np.flatnonzero(rows["dropped"].is_null().to_numpy())
        self._order = open_rows[np.argsort(rows["dec"].to_numpy()[open_rows])]
        self._ra, self._dec = (rows[name].to_numpy()[self._order] for name in ("ra", "dec"))
        self._taken = np.zeros(len(rows), np.bool_)

    def rows_on(self, tile_grids: TileGrids) -> pa.Table | None:
        """Narrow down by declination, then by a circle, and let the WCS have the last word."""
        ra, dec, found = self._ra, self._dec, []
        for grid, radius in tile_grids:
            centre_ra, centre_dec = grid.centre
            low, high = np.searchsorted(dec, [centre_dec - radius, centre_dec + radius])
            narrowest = np.cos(np.radians(min(abs(centre_dec) + radius, 90)))
            turn = np.abs(ra[low:high] - centre_ra)
            near = low + np.flatnonzero(np.minimum(turn, 360 - turn) * narrowest <= radius)
            if len(near):
                x, y = grid.to_pixel(ra=ra[near], dec=dec[near])
                found.append(self._order[near[grid.holds(x=x, y=y)]])
        if not found or not len(inside := np.unique(np.concatenate(found))):
            return None
        self._taken[inside] = True
        return self.rows.take(inside)

    def rest(self) -> pa.Table:
        """The rows that no tile has taken, each with its reason in `dropped`."""
        rest = self.rows.filter(~self._taken)
        reasons = rest["dropped"].fill_null(OUTSIDE)
        return rest.drop_columns("dropped").append_column("dropped", reasons)


def read_catalog(survey: Survey, preset: str) -> Iterator[CatalogBatch]:
    """`row` numbers the rows of all files from 0. Memory holds one batch."""
    files = [CatalogFile(url, survey.options, preset_named(preset)) for url in survey.catalogs]
    return map(CatalogBatch, _regrouped(_rows(files, settle_ids(files))))


def tile_grids(tile: Tile) -> TileGrids:
    if not tile.corners:
        raise InputError(
            f"{redact(tile.images[0].plane.url)}: the image has no WCS, so a catalog's "
            "positions cannot be placed on it. Leave out --catalog to detect its sources."
        )
    return [(grid, grid.radius_deg * 1.01) for grid in {image.grid for image in tile.images}]


def match_catalog(survey: Survey, tiles: Sequence[Tile]) -> Iterator[tuple[str | None, pa.Table]]:
    """Yield (tile name, rows), several times for a tile if the catalog is long.

    A row in two tiles goes to both. Every other row comes once with None for the tile and its
    reason in `dropped`.
    """
    footprints = {tile.name: tile_grids(tile) for tile in tiles}
    for batch in read_catalog(survey, tiles[0].survey if tiles else GENERIC):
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


def _regrouped(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Larger batches, since each costs a pass over the tiles."""
    held: list[pa.Table] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= _BATCH_ROWS:
            whole, held = pa.concat_tables(held).combine_chunks(), []
            yield whole
    if held:
        yield pa.concat_tables(held).combine_chunks()
