"""Share out the rows of the user's catalogs among the tiles, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.globbing import base_name
from lensfinder.io.table_files import TABLE_SUFFIX
from lensfinder.surveys.catalogs.rows import CatalogFile
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.tiles import Tile
from lensfinder.surveys.presets import GENERIC, preset_named
from lensfinder.surveys.survey import Survey
from lensfinder_core.cutting import Indices
from lensfinder_core.sky import separation_deg

OUTSIDE, NO_POSITION = "outside the tiles", "no position"
DUPLICATE, NOT_PRIMARY = "duplicate id", "not primary"

TileGrids = list[tuple[Grid, float]]
"""The distinct grids of a tile, each with the radius in degrees that holds it."""

_BATCH_ROWS = 1_000_000
_SAME_PLACE_DEG = 2 / 3600


@dataclass(frozen=True)
class _Ids:
    """What a first reading of all the ids has settled."""

    as_text: bool
    # Each file numbers its objects afresh, so an id needs the name of its file.
    with_file_names: bool
    repeated_rows: Indices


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
    """`row` numbers the rows of all files from 0.

    Memory holds one batch, and about 30 bytes for each row of the catalog.
    """
    files = [CatalogFile(url, survey.options, preset_named(preset)) for url in survey.catalogs]
    return map(CatalogBatch, _regrouped(_rows(files, _settle_ids(files))))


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


def _id_batches(
    files: list[CatalogFile], as_text: bool, with_file_names: bool, *, ids_only: bool
) -> Iterator[tuple[int, pa.Table]]:
    stems = [TABLE_SUFFIX.sub("", base_name(catalog.file.url)) for catalog in files]
    if len(set(stems)) < len(stems):
        stems = ["/".join(redact(catalog.file.url).split("/")[-2:]) for catalog in files]
    for number, catalog in enumerate(files):
        for rows in catalog.batches(ids_only=ids_only):
            ids = rows["id"].cast(pa.string()) if as_text else rows["id"]
            if with_file_names:
                ids = pc.binary_join_element_wise(stems[number], ids, ":")
            if len(rows):
                yield number, rows.set_column(0, "id", ids)


def _settle_ids(
    files: list[CatalogFile], as_text: bool = False, with_file_names: bool = False
) -> _Ids:
    """Find the rows that repeat an earlier id. Ids in text are compared by a 64-bit hash."""
    keys, usable, places = [], [], []
    for number, rows in _id_batches(files, as_text, with_file_names, ids_only=True):
        if not as_text and rows["id"].type != pa.int64():
            return _settle_ids(files, as_text=True)
        ids = rows["id"].fill_null("" if as_text else 0)
        keys.append(np.fromiter(map(hash, ids.to_pylist()), np.int64) if as_text else np.array(ids))
        ra, dec = rows["ra"].to_numpy(), rows["dec"].to_numpy()
        usable.append(np.isfinite(ra) & rows["primary"].to_numpy())
        if len(files) > 1 and not with_file_names:
            places.append(np.column_stack([ra, dec, np.full(len(ra), number)]).astype(np.float32))
    if not keys:
        raise InputError(f"{redact(files[0].file.url)}: the catalog has no rows.")
    earlier, later = _repeats(np.concatenate(keys), np.concatenate(usable))
    if places and len(later):
        a, b = np.concatenate(places)[[earlier, later]].astype(np.float64).transpose(0, 2, 1)
        if ((a[2] != b[2]) & (separation_deg(a[0], a[1], b[0], b[1]) > _SAME_PLACE_DEG)).any():
            return _settle_ids(files, as_text=True, with_file_names=True)
    return _Ids(as_text, with_file_names, np.sort(later))


def _repeats(keys: Indices, usable: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """Pairs of usable rows with the same key, each the next to have it."""
    ordered = np.sort(keys)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    rows = np.flatnonzero(np.isin(keys, shared) & usable)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    again = keys[rows[1:]] == keys[rows[:-1]]
    return rows[:-1][again], rows[1:][again]


def _rows(files: list[CatalogFile], ids: _Ids) -> Iterator[pa.Table]:
    start = 0
    for _, rows in _id_batches(files, ids.as_text, ids.with_file_names, ids_only=False):
        reason = np.zeros(len(rows), np.int8)
        low, high = np.searchsorted(ids.repeated_rows, [start, start + len(rows)])
        reason[ids.repeated_rows[low:high] - start] = 1
        reason[~rows["primary"].to_numpy()] = 2
        reason[np.isnan(rows["ra"].to_numpy())] = 3
        numbers = np.arange(start, start + len(rows))
        if rows["id"].null_count:
            # With neither an id nor a position, only its number tells the user which row it is.
            stand_ins = pa.array(-1 - numbers).cast(rows["id"].type)
            rows = rows.set_column(0, "id", pc.coalesce(rows["id"], stand_ins))
        reasons: Any = pa.array([None, DUPLICATE, NOT_PRIMARY, NO_POSITION]).take(reason)
        rows = rows.drop_columns("primary").append_column("row", pa.array(numbers))
        yield rows.append_column("dropped", reasons)
        start += len(rows)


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
