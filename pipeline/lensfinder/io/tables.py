"""The one reader of the tables that users bring: FITS, CSV, TSV, ECSV, VOTable and Parquet."""

import os
from collections.abc import Callable, Iterable

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io import columns
from lensfinder.io.columns import DEC_NAMES, ID_NAMES, RA_NAMES
from lensfinder.io.files import Location
from lensfinder.io.positions import as_positions, column_in, in_other_frame
from lensfinder.io.table_files import TableFile, open_table


def read_table(url: Location, *, expect: Iterable[str] = ()) -> pa.Table:
    """A whole table, its names in lower case and its empty cells null.

    `expect` names columns that tell the header of a text table from a title above it.
    """
    file = open_table(os.fspath(url), expect)
    return _typed(file, _all_columns(file))


def read_positions(url: Location, *, required: bool = True) -> pa.Table:
    """Like `read_table`, with the usual columns for them given as `id`, `ra` and `dec`.

    Angles are in degrees and NaN where missing. `id` is there if the table has one, and unless
    they are `required` so are `ra` and `dec`.
    """
    file = open_table(os.fspath(url))
    raw = _all_columns(file)
    table, cells, found = _typed(file, raw), dict(zip(file.names, raw, strict=True)), {}
    if name := file.find(ID_NAMES):
        found["id"] = columns.as_ids(cells[name], column_in(url, name))
    other = None if file.find(RA_NAMES) else in_other_frame(file)
    if required or other or file.find(RA_NAMES):
        ra, dec = other or (
            file.require(RA_NAMES, "right ascension"),
            file.require(DEC_NAMES, "declination"),
        )
        found["ra"], found["dec"] = as_positions(file, cells, ra=ra, dec=dec)
    return pa.table(found | {name: table[name] for name in table.column_names if name not in found})


def read_column[T](
    table: pa.Table, names: Iterable[str], url: Location, convert: Callable[[pa.Array, str], T]
) -> T | None:
    """The first of `names` that the table read from `url` has, converted."""
    name = columns.find_column(table.column_names, names, redact(url))
    return None if name is None else convert(table[name].combine_chunks(), column_in(url, name))


def texts(table: pa.Table, names: Iterable[str], url: Location) -> list[str | None] | None:
    return read_column(table, names, url, lambda cells, _: columns.as_text(cells).to_pylist())


def _all_columns(file: TableFile) -> list[pa.Array]:
    batches = list(file.batches(list(range(len(file.names)))))
    if not batches:
        return [pa.array([], pa.string())] * len(file.names)
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]


def _typed(file: TableFile, raw: list[pa.Array]) -> pa.Table:
    typed: dict[str, pa.Array] = {}
    for name, column in zip(file.names, raw, strict=True):
        if file.separator:
            column = columns.inferred(column, decimal_comma=file.separator != ",")
        key = name if name.lower() in typed else name.lower()
        if key in typed:
            raise InputError(f"{redact(file.url)}: two columns are named {name!r}. Rename one.")
        if key:
            typed[key] = column
    return pa.table(typed)
