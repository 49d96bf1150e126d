"""A catalog as a file, in the format that its extension names."""

import io
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from pyarrow import feather

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Location
from lensfinder.io.outputs import Outputs
from lensfinder.storage.catalogs import (
    about,
    own_columns,
    printable,
    to_astropy,
    to_csv,
    without_nulls,
)
from lensfinder.storage.journal_tables import to_latex, to_mrt

Meta = dict[str, Any]
Writer = Callable[[BinaryIO, Iterable[pa.Table], Meta], object]
REGION_ARCSEC = 3.0
REGION_PX = 15
UCDS = {"id": "meta.id;meta.main", "ra": "pos.eq.ra;meta.main", "dec": "pos.eq.dec;meta.main"}


def _text_mapped(table: pa.Table, change: Callable[[str], str]) -> pa.Table:
    for index, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            coded = column.combine_chunks().dictionary_encode()
            changed = pa.array(map(change, coded.dictionary.to_pylist()), pa.string())
            table = table.set_column(index, table.field(index), changed.take(coded.indices))
    return table


def _ecsv(table: pa.Table, meta: Meta) -> bytes:
    sink = io.StringIO()
    to_astropy(table, meta).write(sink, format="ascii.ecsv")
    return sink.getvalue().encode()


def _fits(table: pa.Table, meta: Meta) -> bytes:
    for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if field.type == pa.bool_() and column.null_count:  # astropy writes no missing truths
            table = table.set_column(index, field.with_type(pa.int16()), column.cast(pa.int16()))
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        hdu = fits.table_to_hdu(to_astropy(_text_mapped(table, printable)))
    hdu.name = "CATALOG"
    for column, (unit, description) in zip(hdu.columns, map(about, table.schema), strict=True):
        # astropy leaves out a unit that the FITS standard lacks.
        column.unit = column.unit or (unit and printable(unit))
        if description:
            hdu.header[f"TCOMM{hdu.columns.names.index(column.name) + 1}"] = printable(description)
    hdu.header["RADESYS"] = "ICRS"
    hdu.header.update({k: printable(v) if isinstance(v, str) else v for k, v in meta.items()})
    sink = io.BytesIO()
    hdu.writeto(sink, checksum=True)
    return sink.getvalue()


def _votable(table: pa.Table, meta: Meta) -> bytes:
    from astropy.io.votable import from_table
    from astropy.io.votable.tree import Info

    def legal(text: str) -> str:
        return re.sub(r"[\x00-\x1f]", " ", text)

    document = from_table(to_astropy(_text_mapped(table, legal)))
    for field in document.get_first_table().fields:
        field.ucd = UCDS.get(field.name)
    document.infos.extend(Info(name=key, value=legal(str(value))) for key, value in meta.items())
    sink = io.BytesIO()
    document.to_xml(sink)
    return sink.getvalue()


def _regions(table: pa.Table, meta: Meta) -> bytes:
    def inert(value: object) -> str:
        # DS9 has no escape for its own delimiters.
        return re.sub(r"[{};|\x00-\x1f]", "_", str(value))

    lines = ["# Region file format: DS9 version 4.1"]
    lines += [f"# {key}: {inert(value)}" for key, value in meta.items()]
    system = None
    for row in table.to_pylist():
        if np.isnan(row["ra"]):
            frame, circle = "image", f"{row['x'] + 1:.2f},{row['y'] + 1:.2f},{REGION_PX}"
        else:
            frame, circle = "icrs", f'{row["ra"]:.7f},{row["dec"]:.7f},{REGION_ARCSEC}"'
        if frame != system:
            lines.append(system := frame)
        label = f"text={{{inert(row['id'])}}} tag={{rank {row['rank']}}}"
        tags = [row["tile"], *(f"{name}={row[name]}" for name in own_columns(table))]
        lines.append(f"circle({circle}) # {label} " + " ".join(f"tag={{{inert(t)}}}" for t in tags))
    return "\n".join([*lines, ""]).encode()


def _csv(file: BinaryIO, pieces: Iterable[pa.Table], meta: Meta) -> None:
    for number, piece in enumerate(pieces):
        text = to_csv(piece)
        file.write(text.partition(b"\n")[2] if number else text)


def _parquet(file: BinaryIO, pieces: Iterable[pa.Table], meta: Meta) -> None:
    """astropy's header has the width of each text column, so the pieces wait on disk till then."""
    with tempfile.TemporaryDirectory() as scratch:
        spooled, widest = [], []
        for number, piece in enumerate(pieces):
            spooled.append(f"{scratch}/{number}")
            feather.write_feather(piece, spooled[-1])
            lengths = (pc.utf8_length(c) for c in piece.columns if pa.types.is_string(c.type))
            rows = [np.argmax(length) for length in lengths if len(length)]
            widest.append(piece.take(np.array(rows, np.int64)))
        to_astropy(pa.concat_tables(widest), meta).filled().write(f"{scratch}/header.parquet")
        header = pq.read_schema(f"{scratch}/header.parquet").metadata
        schema = pa.schema(
            map(_described, widest[0].schema), {k: str(v) for k, v in meta.items()} | header
        )
        with pq.ParquetWriter(file, schema) as writer:
            for path in spooled:
                writer.write_table(feather.read_table(path).cast(schema))


def _described(field: pa.Field) -> pa.Field:
    unit, description = about(field)
    return field.with_metadata({"unit": unit or "", "description": description})


def _whole(encode: Callable[[pa.Table, Meta], bytes]) -> Writer:
    return lambda file, pieces, meta: file.write(encode(pa.concat_tables(pieces), meta))


WRITERS: dict[str, Writer] = {
    ".csv": _csv,
    ".ecsv": _whole(_ecsv),
    **dict.fromkeys([".fits", ".fit"], _whole(_fits)),
    **dict.fromkeys([".vot", ".votable", ".xml"], _whole(_votable)),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    ".tex": _whole(to_latex),
    ".mrt": _whole(to_mrt),
    ".reg": _whole(_regions),
}


def check_extension(url: Location, *, regions: bool = False) -> str:
    """The extension of `url`, if it names a format. Only a ranked catalog can be `regions`."""
    allowed = [extension for extension in WRITERS if regions or extension != ".reg"]
    extension = "." + redact(url).rpartition(".")[2].lower()
    if extension not in allowed:
        raise InputError(
            f"{redact(url)} does not name a format. End it with one of {', '.join(allowed)}."
        )
    return extension


def write_table(outputs: Outputs, name: str, pieces: Iterable[pa.Table], meta: Meta) -> None:
    """Write one piece or more as one table. CSV and Parquet hold only one piece in memory."""
    with outputs.open(name) as file:
        WRITERS[check_extension(name, regions=True)](file, map(without_nulls, pieces), meta)
