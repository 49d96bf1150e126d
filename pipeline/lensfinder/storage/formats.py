"""A catalog as a file, in the format that its extension names."""

from __future__ import annotations

import io
import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lensfinder.errors import InputError, redact
from lensfinder.storage.catalogs import COLUMNS, to_astropy, to_csv, without_nulls
from lensfinder.storage.files import Location, replacing, to_parquet, write_file

Meta = dict[str, Any]
REGION_ARCSEC = 3.0
REGION_PX = 15
UCDS = {"id": "meta.id;meta.main", "ra": "pos.eq.ra;meta.main", "dec": "pos.eq.dec;meta.main"}


def printable(text: str) -> str:
    """`text` in the printable ASCII that FITS allows, with escapes for the rest."""
    return re.sub(r"[^ -~]", lambda found: found[0].encode("unicode_escape").decode(), text)


def _text_mapped(table: pa.Table, change: Callable[[str], str]) -> pa.Table:
    for index, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            coded = column.combine_chunks().dictionary_encode()
            changed = pa.array(map(change, coded.dictionary.to_pylist()), pa.string())
            table = table.set_column(index, table.column_names[index], changed.take(coded.indices))
    return table


def _csv(table: pa.Table, meta: Meta) -> bytes:
    return to_csv(table)


def _ecsv(table: pa.Table, meta: Meta) -> bytes:
    sink = io.StringIO()
    to_astropy(table, meta).write(sink, format="ascii.ecsv")
    return sink.getvalue().encode()


def _fits(table: pa.Table, meta: Meta) -> bytes:
    from astropy.io import fits

    hdu = fits.table_to_hdu(to_astropy(_text_mapped(table, printable)))
    hdu.name = "CATALOG"
    for number, name in enumerate(table.column_names, start=1):
        if name in COLUMNS:
            hdu.header[f"TCOMM{number}"] = COLUMNS[name][1]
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


def _parquet(table: pa.Table, meta: Meta) -> bytes:
    schema = _parquet_schema(table, meta)
    return to_parquet(table.cast(schema.with_metadata(schema.metadata | _text_lengths([table]))))


def _parquet_schema(table: pa.Table, meta: Meta) -> pa.Schema:
    """Units and descriptions go on the fields for Arrow, and in astropy's own keys for astropy."""
    from astropy.table.meta import get_yaml_from_table

    header = {key: str(value) for key, value in meta.items()}
    header["table_meta_yaml"] = "\n".join(get_yaml_from_table(to_astropy(table[:1], meta)))
    fields = []
    for field in table.schema:
        unit, description = COLUMNS.get(field.name, (None, ""))
        fields.append(field.with_metadata({"unit": unit or "", "description": description}))
    return pa.schema(fields, header)


def _text_lengths(pieces: Iterable[pa.Table]) -> dict[bytes, bytes]:
    longest: dict[str, int] = {}
    for table in pieces:
        for name in (field.name for field in table.schema if pa.types.is_string(field.type)):
            length = pa.compute.max(pa.compute.utf8_length(table[name])).as_py() or 1
            longest[name] = max(longest.get(name, 1), length)
    return {f"table::len::{name}".encode(): b"%d" % length for name, length in longest.items()}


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
        lines.append(f"circle({circle}) # {label} tag={{{inert(row['tile'])}}}")
    return "\n".join([*lines, ""]).encode()


WRITERS: dict[str, Callable[[pa.Table, Meta], bytes]] = {
    ".csv": _csv,
    ".ecsv": _ecsv,
    **dict.fromkeys([".fits", ".fit"], _fits),
    **dict.fromkeys([".vot", ".votable", ".xml"], _votable),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    ".reg": _regions,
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


def write_table(url: Location, table: pa.Table, meta: Meta | None = None) -> None:
    """Replace the file at `url` in one step, so that it is never found half written."""
    data = WRITERS[check_extension(url, regions=True)](without_nulls(table), meta or {})
    with _blamed_on_the_path(url):
        write_file(url, data)


def write_pieces(url: Location, pieces: Iterable[pa.Table], meta: Meta) -> int:
    """`write_table` for one piece or more; returns the rows. CSV and Parquet hold one at a time."""
    writer = WRITERS[check_extension(url, regions=True)]
    if writer not in (_csv, _parquet):
        write_table(url, table := pa.concat_tables(pieces), meta)
        return len(table)
    count = 0
    with _blamed_on_the_path(url), replacing(url) as file:
        if writer is _parquet:
            return _parquet_pieces(file, map(without_nulls, pieces), meta)
        for number, piece in enumerate(pieces):
            text = to_csv(without_nulls(piece))
            file.write(text.partition(b"\n")[2] if number else text)
            count += len(piece)
    return count


def _parquet_pieces(file: BinaryIO, pieces: Iterator[pa.Table], meta: Meta) -> int:
    """The header states the longest text of each column, so the pieces wait on disk till then."""
    first = next(pieces)
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, first.schema) as stream:
            for piece in itertools.chain([first], pieces):
                stream.write_table(piece.combine_chunks())

        def spooled() -> Iterator[pa.Table]:
            spool.seek(0)
            return (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(spool))

        schema, count = _parquet_schema(first, meta), 0
        lengths = _text_lengths(itertools.chain([first], spooled()))
        with pq.ParquetWriter(file, schema.with_metadata(schema.metadata | lengths)) as writer:
            for piece in spooled():
                writer.write_table(piece.cast(schema))
                count += len(piece)
    return count


@contextmanager
def _blamed_on_the_path(url: Location) -> Iterator[None]:
    try:
        yield
    except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{redact(url)} cannot be written: {error.strerror}.") from error
