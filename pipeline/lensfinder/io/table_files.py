"""Open a table in any format that users bring, and stream chosen columns of it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.table.meta import get_header_from_yaml

from lensfinder.errors import InputError, redact
from lensfinder.io.astropy_tables import (
    FRAME,
    description_of,
    frame_in,
    read_whole,
    to_arrow,
    unit_of,
)
from lensfinder.io.columns import find_column, has_position
from lensfinder.io.fits_headers import Hdu, read_hdus
from lensfinder.io.streams import local_path, open_bytes, parsing
from lensfinder.io.text_tables import find_layout, text_batches

TABLE_SUFFIX = re.compile(
    r"\.(fits?|ldac|e?csv|tsv|txt|dat|cat|tbl|mrt|vot|votable|xml|parquet|parq|pq)(\.(gz|bz2))?$",
    re.I,
)
_WHOLE_FORMATS = {
    rb"# %ECSV": "ascii.ecsv",
    rb"#\s+1 [A-Z_]{2}": "ascii.sextractor",
    rb"<\?xml|<VOTABLE": "votable",
    rb"\\\w+ *=|\\ |\|.*\|\s*\n\| *(?:char|int|long|double|float|real)\b": "ascii.ipac",
    rb"Title:.*\nAuthors:": "ascii.mrt",
    rb"<HEADER>": "ascii.tdat",
    rb"(?:#.*\n)*.+\n\d*[NS](?:\t\d*[NS])+\r?\n": "ascii.rdb",
    rb"\x89HDF": "hdf5",
}
# How astropy names the parts of a SkyCoord column, whose frame only it can read.
_SKYCOORD_PART = re.compile(r".+\.(ra|l|lon)")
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
    descriptions: dict[str, str] = field(default_factory=dict)
    frames: dict[str, str] = field(default_factory=dict)
    """What the file says of a column's frame, such as "FK4 1950"."""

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


def open_table(url: str, expect: Iterable[str] = (), position: Sequence[str] = ()) -> TableFile:
    """The format is told from the first bytes, so the extension does not matter.

    `expect` names columns, besides the usual ones, that tell a header from a title above it.
    `position` names those of the position, by which an object is told from a row of totals.
    """
    with open_bytes(url) as stream:
        start = stream.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
        if start.startswith(b"PAR1"):
            with parsing("the Parquet footer"):
                return _parquet(url, pq.read_schema(stream))
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{redact(url)}: it is a workbook or a zip file. Save the table as CSV.")
    if start.startswith(b"SIMPLE  ="):
        return _fits(url)
    for sign, form in _WHOLE_FORMATS.items():
        if re.match(sign, start):
            return _whole(url, form)
    layout = find_layout(url, expect)
    batches = partial(text_batches, url, layout, position)
    return TableFile(url, layout.names, batches, layout.units, layout.separator)


def _parquet(url: str, schema: pa.Schema) -> TableFile:
    units = {field.name: unit_of(field) for field in schema}
    texts = {field.name: description_of(field) for field in schema}
    frame = (schema.metadata or {}).get(FRAME, b"").decode()
    if header := (schema.metadata or {}).get(b"table_meta_yaml"):
        if any(map(_SKYCOORD_PART.fullmatch, schema.names)):
            return _whole(url, "parquet")
        stated = get_header_from_yaml(header.decode().splitlines())
        frame = frame_in(stated.get("meta", {}))
        for column in stated["datatype"]:
            units[column["name"]] = column.get("unit", "")
            texts[column["name"]] = column.get("description", "")
    batches = partial(_parquet_batches, url, schema.names)
    frames = dict.fromkeys(schema.names, frame)
    return TableFile(url, schema.names, batches, units, descriptions=texts, frames=frames)


def _parquet_batches(url: str, names: list[str], wanted: list[int]) -> Iterator[list[pa.Array]]:
    chosen = [names[index] for index in wanted]
    # astropy keeps the mask of a column beside it.
    masks = {name: f"{name}.mask" for name in chosen if f"{name}.mask" in names}
    read = list(dict.fromkeys([*chosen, *masks.values()]))
    count = min(_BATCH_BYTES // (8 * len(read) or 1), _BATCH_ROWS)
    with open_bytes(url) as stream:
        file = pq.ParquetFile(stream, pre_buffer=False)
        for batch in file.iter_batches(count, columns=read, use_threads=False):
            yield [
                pc.if_else(batch[masks[n]], None, batch[n]) if n in masks else batch[n]
                for n in chosen
            ]


def _fits(url: str) -> TableFile:
    """The first table with positions, if any has, and those like it, as of several CCDs."""
    tables = [
        hdu
        for hdu in read_hdus(url)
        if "TFIELDS" in hdu.header and not hdu.shape and hdu.header.get("EXTNAME") != "LDAC_IMHEAD"
    ]
    if not tables:
        raise InputError(f"{redact(url)}: this FITS file holds no table.")
    placed = (t for t in tables if has_position([name for name, _ in _fits_columns(t.header)]))
    header = next(placed, tables[0]).header
    units = _fits_columns(header)
    names = [name for name, _ in units]
    if len(tables) == 1 and any(map(_SKYCOORD_PART.fullmatch, names)):
        return _whole(url, "fits")
    alike = [hdu for hdu in tables if _fits_columns(hdu.header) == units]
    return TableFile(
        url,
        names,
        partial(_fits_batches, url, alike),
        dict(units),
        descriptions={name: str(header.get(f"TCOMM{n}", "")) for n, name in enumerate(names, 1)},
        frames=dict.fromkeys(names, frame_in(header)),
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
    return to_arrow(np.ma.array(rows.field(index), mask=missing))


def _whole(url: str, form: str) -> TableFile:
    table, frames = read_whole(url, form)
    return TableFile(
        url,
        table.column_names,
        lambda wanted: iter([[table[n].combine_chunks() for n in wanted]]),
        {field.name: unit_of(field) for field in table.schema},
        descriptions={field.name: description_of(field) for field in table.schema},
        frames=frames,
    )
