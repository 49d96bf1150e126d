"""Open a table in any format that users bring, and stream chosen columns of it."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import find_column
from lensfinder.io.fits_headers import Hdu, read_hdus
from lensfinder.io.streams import local_path, open_bytes, parsing
from lensfinder.io.text_tables import find_layout, text_batches

TABLE_SUFFIX = re.compile(
    r"\.(fits?|csv|tsv|ecsv|txt|dat|cat|vot|votable|xml|parquet|parq|pq)(\.(gz|bz2))?$", re.I
)
# astropy parses these formats whole, at ten times their size in memory.
_WHOLE_FORMATS = {
    rb"# %ECSV": "ascii.ecsv",
    rb"#\s+1 [A-Z_]{2}": "ascii.sextractor",
    rb"<\?xml|<VOTABLE": "votable",
}
MAX_WHOLE_BYTES = 512 << 20
_BATCH_ROWS = 500_000
_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class TableFile:
    url: str
    names: list[str]
    batches: Callable[[list[int]], Iterator[list[pa.Array]]]
    """Yields the columns at the given indices, some rows at a time."""
    units: dict[str, str] = field(default_factory=dict)
    separator: str | None = None
    """Set for delimited text, whose cells are all strings."""

    def find(self, candidates: Iterable[str]) -> str | None:
        return find_column(self.names, candidates, redact(self.url))

    def require(self, candidates: tuple[str, ...], what: str, advice: str = "Rename it.") -> str:
        if (name := self.find(candidates)) is None:
            listed = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
            raise InputError(
                f"{redact(self.url)}: found no {what} column such as {candidates[0]!r} among "
                f"{listed[:400]!r}. {advice}"
            )
        return name


def open_table(url: str, expect: Iterable[str] = ()) -> TableFile:
    """The format is told from the first bytes, so the extension does not matter.

    `expect` names columns, besides the usual ones, that tell a header from a title above it.
    """
    with open_bytes(url) as stream:
        start = stream.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
        if start.startswith(b"PAR1"):
            with parsing("the Parquet footer"):
                names = pq.read_schema(stream).names
            return TableFile(url, names, partial(_parquet_batches, url, names))
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{redact(url)}: it is a workbook or a zip file. Save the table as CSV.")
    if start.startswith(b"SIMPLE  ="):
        return _fits(url)
    for sign, form in _WHOLE_FORMATS.items():
        if re.match(sign, start):
            return _whole(url, form)
    layout = find_layout(url, expect)
    batches = partial(text_batches, url, layout)
    return TableFile(url, layout.names, batches, layout.units, layout.separator)


def _parquet_batches(url: str, names: list[str], wanted: list[int]) -> Iterator[list[pa.Array]]:
    chosen = [names[index] for index in wanted]
    with open_bytes(url) as stream:
        file = pq.ParquetFile(stream, pre_buffer=False)
        for batch in file.iter_batches(_BATCH_ROWS, columns=chosen, use_threads=False):
            yield [batch[name] for name in chosen]


def _fits(url: str) -> TableFile:
    """The file's first table, and those with the same columns, as a catalog of several CCDs has."""
    tables = [
        hdu
        for hdu in read_hdus(url)
        if "TFIELDS" in hdu.header and not hdu.shape and hdu.header.get("EXTNAME") != "LDAC_IMHEAD"
    ]
    if not tables:
        raise InputError(f"{redact(url)}: this FITS file holds no table.")
    units = _fits_columns(tables[0].header)
    alike = [hdu for hdu in tables if _fits_columns(hdu.header) == units]
    return TableFile(
        url, [name for name, _ in units], partial(_fits_batches, url, alike), dict(units)
    )


def _fits_columns(header: dict[str, Any]) -> list[tuple[str, str]]:
    numbers = range(1, header["TFIELDS"] + 1)
    return [(str(header.get(f"TTYPE{n}", "")), str(header.get(f"TUNIT{n}", ""))) for n in numbers]


def _fits_batches(url: str, tables: list[Hdu], wanted: list[int]) -> Iterator[list[pa.Array]]:
    with local_path(url) as path:
        for table in tables:
            count = min(max(_BATCH_BYTES // table.header["NAXIS1"], 1), _BATCH_ROWS)
            for start in range(0, table.header["NAXIS2"], count):
                # Mapped anew for each batch, so that the pages read do not stay resident.
                with parsing(f"the table in HDU {table.index}"), fits.open(path) as hdus:
                    rows = hdus[table.index].data[start : start + count]
                    batch = [_fits_column(rows, index) for index in wanted]
                yield batch


def _fits_column(rows: fits.FITS_rec, index: int) -> pa.Array:
    column = rows.columns[index]
    missing = column.null is not None and np.asarray(rows)[column.name] == column.null
    return _arrow(np.ma.array(rows.field(index), mask=missing))


def _whole(url: str, form: str) -> TableFile:

    with open_bytes(url) as stream:
        data = stream.read(MAX_WHOLE_BYTES + 1)
    if len(data) > MAX_WHOLE_BYTES:
        raise InputError(
            f"{redact(url)}: a table in this format may hold at most {MAX_WHOLE_BYTES >> 20} MiB. "
            "Save it as FITS, Parquet or CSV, which may be of any size."
        )
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            if form != "votable":
                table = Table.read(data.decode("utf-8-sig").splitlines(), format=form, guess=False)
            elif re.search(rb"<(\w+:)?STREAM\b[^>]*\bhref", data):
                raise ValueError("its rows are in another file")
            else:
                table = Table.read(io.BytesIO(data), format=form, use_names_over_ids=True)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"{redact(url)}: cannot be read as {form} ({error}).") from error
    columns = {name: column for name, column in table.items() if not hasattr(column, "icrs")}
    # Of several SkyCoord columns, the first is the position and the others are corners and such.
    if places := [column for name, column in table.items() if name not in columns]:
        columns |= {"ra": places[0].icrs.ra.deg, "dec": places[0].icrs.dec.deg}
    units = {name: str(getattr(column, "unit", None) or "") for name, column in columns.items()}
    arrays = list(columns.values())
    return TableFile(
        url, list(columns), lambda want: iter([[_arrow(arrays[n]) for n in want]]), units
    )


def _arrow(column: Any) -> pa.Array:
    """One value a row. A column of vectors becomes nulls."""
    values, missing = np.asarray(np.ma.getdata(column)), np.ma.getmaskarray(column)
    ragged = values.dtype.kind == "O" and len(values) and np.ndim(values[0])
    if values.ndim > 1 or ragged or values.dtype.kind not in "biufSUO":
        return pa.nulls(len(values))
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "latin-1")
    if values.dtype.kind in "UO":
        return pa.array(np.strings.strip(values.astype(str)), pa.string(), mask=missing)
    return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
