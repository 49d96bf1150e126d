"""Open a table in any format that users bring, and stream chosen columns of it."""

import io
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from lensfinder.errors import InputError, redact
from lensfinder.io.fits_headers import Hdu, open_bytes, read_exactly, read_hdus
from lensfinder.io.text_tables import find_layout, text_batches

TABLE_SUFFIX = re.compile(
    r"\.(fits?|csv|tsv|ecsv|txt|dat|cat|vot|votable|xml|parquet|parq|pq)(\.(gz|bz2))?$", re.I
)
# ECSV, VOTable and FITS ASCII tables are parsed whole, at ten times their size in memory.
MAX_WHOLE_BYTES = 512 << 20
_BATCH_ROWS = 500_000
_BATCH_BYTES = 32 << 20

Batches = Callable[[list[int]], Iterator[list[pa.Array]]]


@dataclass(frozen=True)
class TableFile:
    """`batches(indices)` yields those columns, some rows at a time."""

    url: str
    names: list[str]
    batches: Batches
    units: dict[str, str] = field(default_factory=dict)
    # Set for delimited text, whose cells are all strings.
    separator: str | None = None


def open_table(url: str, expected: Collection[str]) -> TableFile:
    """The format is told from the first bytes, so the extension does not matter."""
    with open_bytes(url) as stream:
        start = stream.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"PAR1"):
        return _parquet(url)
    if start.startswith(b"SIMPLE  ="):
        return _fits(url)
    if start.startswith(b"# %ECSV"):
        return _whole(url, "ascii.ecsv")
    if start.startswith((b"<?xml", b"<VOTABLE")):
        return _whole(url, "votable")
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{redact(url)}: it is a workbook or a zip file. Save the table as CSV.")
    layout = find_layout(url, expected)
    return TableFile(
        url,
        layout.names,
        lambda wanted: text_batches(url, layout, wanted),
        layout.units,
        layout.separator,
    )


def _parquet(url: str) -> TableFile:
    def batches(wanted: list[int]) -> Iterator[list[pa.Array]]:
        chosen = [names[index] for index in wanted]
        with open_bytes(url) as stream:
            file = pq.ParquetFile(stream, pre_buffer=False)
            for batch in file.iter_batches(_BATCH_ROWS, columns=chosen, use_threads=False):
                yield [batch[name] for name in chosen]

    with open_bytes(url) as stream:
        try:
            names: list[str] = pq.read_schema(stream).names
        except pa.ArrowInvalid as error:
            raise EOFError(error) from error
    return TableFile(url, names, batches)


def _fits(url: str) -> TableFile:
    tables = [
        hdu
        for hdu in read_hdus(url)
        if "TFIELDS" in hdu.header and not hdu.is_compressed
        if hdu.header.get("EXTNAME") != "LDAC_IMHEAD"
    ]
    if not tables:
        raise InputError(f"{redact(url)}: this FITS file holds no table.")
    hdu = tables[0]
    if hdu.header["XTENSION"] != "BINTABLE":
        return _whole(url, "fits", hdu=hdu.index)
    numbers = range(1, hdu.header["TFIELDS"] + 1)
    names = [str(hdu.header.get(f"TTYPE{n}", f"col{n}")) for n in numbers]
    units = {name: str(hdu.header.get(f"TUNIT{n}", "")) for n, name in enumerate(names, 1)}
    return TableFile(url, names, lambda wanted: _fits_batches(url, hdu, wanted), units)


def _fits_batches(url: str, hdu: Hdu, wanted: list[int]) -> Iterator[list[pa.Array]]:
    """astropy would read a remote table whole, so rows are fetched here."""
    header, row_bytes = hdu.header, hdu.header["NAXIS1"]
    formats = [header[f"TFORM{n + 1}"] for n in range(header["TFIELDS"])]
    columns = fits.ColDefs([fits.Column(f"c{n}", form) for n, form in enumerate(formats)])
    dtype = columns.dtype.newbyteorder(">")
    count = min(max(_BATCH_BYTES // row_bytes, 1), _BATCH_ROWS)
    with open_bytes(url) as stream:
        for row in range(0, header["NAXIS2"], count):
            size = min(count, header["NAXIS2"] - row) * row_bytes
            rows = np.frombuffer(
                read_exactly(stream, hdu.data_offset + row * row_bytes, size), dtype
            )
            yield [_fits_column(rows[f"c{index}"], header, index + 1) for index in wanted]


def _fits_column(values: Any, header: dict[str, Any], number: int) -> pa.Array:
    if header[f"TFORM{number}"].endswith("L"):
        return _arrow(values.view(np.uint8) == ord("T"))
    null = header.get(f"TNULL{number}")
    missing = values == null if null is not None and values.dtype.kind in "iu" else False
    scale, zero = header.get(f"TSCAL{number}", 1), header.get(f"TZERO{number}", 0)
    if values.dtype.kind in "iu" and scale == 1 and zero == 2**63:
        values = values.astype(np.int64).view(np.uint64) + np.uint64(2**63)
    elif values.dtype.kind in "iu" and scale == 1 and zero == int(zero):
        values = values.astype(np.int64) + int(zero)
    elif values.dtype.kind in "iuf" and (scale, zero) != (1, 0):
        values = values.astype(np.float64) * scale + zero
    return _arrow(np.ma.array(values, mask=missing))


def _whole(url: str, form: str, **options: Any) -> TableFile:
    from astropy.table import Table

    with open_bytes(url) as stream:
        data = b"".join(iter(_limited(stream, url), b""))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            if form == "ascii.ecsv":
                table = Table.read(data.decode("utf-8-sig").splitlines(), format=form)
            elif form == "votable" and re.search(rb"<(\w+:)?STREAM\b[^>]*\bhref", data):
                raise ValueError("its rows are in another file")
            else:
                names = {"use_names_over_ids": True} if form == "votable" else {}
                table = Table.read(io.BytesIO(data), format=form, **names, **options)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"{redact(url)}: cannot be read as {form} ({error}).") from error
    columns = dict(table.columns)
    for name, column in table.columns.items():
        if hasattr(column, "icrs"):  # a SkyCoord that astropy wrote
            del columns[name]
            columns |= {"ra": column.icrs.ra.deg, "dec": column.icrs.dec.deg}
    units = {name: str(getattr(column, "unit", None) or "") for name, column in columns.items()}
    arrays = list(columns.values())
    return TableFile(
        url, list(columns), lambda want: iter([[_arrow(arrays[n]) for n in want]]), units
    )


def _limited(stream: Any, url: str) -> Callable[[], bytes]:
    def read() -> bytes:
        if stream.tell() > MAX_WHOLE_BYTES:
            raise InputError(
                f"{redact(url)}: a table in this format may hold at most {MAX_WHOLE_BYTES >> 20} "
                "MiB. Save it as FITS, Parquet or CSV, which may be of any size."
            )
        return bytes(stream.read(_BATCH_BYTES))

    return read


def _arrow(column: Any) -> pa.Array:
    """One value a row. A column of vectors or of other objects becomes nulls."""
    values, missing = np.asarray(np.ma.getdata(column)), np.ma.getmaskarray(column)
    if values.ndim > 1 or values.dtype.kind not in "biufSUO":
        return pa.nulls(len(values))
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "latin-1")
    if values.dtype.kind in "UO":
        return pa.array(np.strings.strip(values.astype(str)), pa.string(), mask=missing)
    return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
