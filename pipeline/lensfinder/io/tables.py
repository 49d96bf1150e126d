"""The one reader of the tables that users bring: FITS, CSV, TSV, ECSV, VOTable and Parquet."""

import os
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io import columns
from lensfinder.io.columns import DEC_NAMES, ID_NAMES, RA_NAMES, plain_name
from lensfinder.io.table_files import TableFile, open_table
from lensfinder.storage.files import Location
from lensfinder_core.cutting import Floats

_OTHER_NAMES = ("file", "score", "grade", "grader", "label", "is_lens", "mag")


def read_table(url: Location, *, expect: Iterable[str] = ()) -> pa.Table:
    """A whole table, its names in lower case and its empty cells null.

    `expect` names columns that tell the header of a text table from a title above it.
    """
    file = opened(url, expect)
    return _typed(file, _all_columns(file))


def read_positions(url: Location, *, required: bool = True) -> pa.Table:
    """Like `read_table`, with the usual columns for them given as `id`, `ra` and `dec`.

    Angles are in degrees and NaN where missing. `id` is there if the table has one, and unless
    they are `required` so are `ra` and `dec`.
    """
    file = opened(url)
    raw = _all_columns(file)
    table, found = _typed(file, raw), {}
    if (name := columns.find_column(file.names, ID_NAMES, redact(url))) is not None:
        found["id"] = columns.as_ids(raw[file.names.index(name)], cell_source(file, name))
    if required or columns.find_column(file.names, RA_NAMES, redact(url)):
        ra, dec = (
            required_column(file, candidates, what)
            for candidates, what in ((RA_NAMES, "right ascension"), (DEC_NAMES, "declination"))
        )
        cells = {name: raw[file.names.index(name)] for name in (ra, dec)}
        found["ra"], found["dec"] = positions(file, cells, ra=ra, dec=dec)
    return pa.table(found | {name: table[name] for name in table.column_names if name not in found})


def opened(url: Location, expect: Iterable[str] = ()) -> TableFile:
    names = (*ID_NAMES, *RA_NAMES, *DEC_NAMES, *_OTHER_NAMES, *expect)
    return open_table(os.fspath(url), {plain_name(name) for name in names})


def cell_source(file: TableFile, name: str) -> str:
    return f"{redact(file.url)}: the column {name!r}"


def required_column(file: TableFile, candidates: Iterable[str], what: str, hint: str = "") -> str:
    candidates = list(candidates)
    name = columns.find_column(file.names, candidates, redact(file.url))
    if name is None:
        listed = ", ".join(file.names[:20]) + (", ..." if len(file.names) > 20 else "")
        raise InputError(
            f"{redact(file.url)}: found no {what} column such as {candidates[0]!r} among "
            f"{listed[:400]!r}. {hint or 'Rename it.'}"
        )
    return name


def positions(
    file: TableFile, cells: dict[str, pa.Array], *, ra: str, dec: str
) -> tuple[Floats, Floats]:
    """Degrees. Both are NaN where either is missing, or is a filler such as -99."""
    lon, lat = (
        columns.as_degrees(
            cells[name],
            cell_source(file, name),
            hours=name == ra,
            unit=file.units.get(name) or columns.unit_in_name(name),
        )
        for name in (ra, dec)
    )
    placed = (lon >= -180) & (lon <= 360) & (np.abs(lat) <= 90)
    return np.where(placed, lon, np.nan) % 360, np.where(placed, lat, np.nan)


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
