"""Tables that astropy holds in memory, as Arrow columns with their units and descriptions."""

import io
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Row, Table
from astropy.utils.exceptions import AstropyWarning

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import has_position
from lensfinder.io.streams import open_bytes

# astropy parses a table whole, at ten times its size in memory.
MAX_WHOLE_BYTES = 512 << 20
FRAME = b"frame"
"""The key under which an Arrow table holds what `frame_in` found."""


def described(name: str, kind: pa.DataType, unit: object = "", text: str | None = "") -> pa.Field:
    return pa.field(name, kind, metadata={"unit": str(unit or ""), "description": text or ""})


def unit_of(field: pa.Field) -> str:
    return bytes((field.metadata or {}).get(b"unit", b"")).decode()


def description_of(field: pa.Field) -> str:
    return bytes((field.metadata or {}).get(b"description", b"")).decode()


def read_whole(url: str, form: str) -> tuple[pa.Table, dict[str, str]]:
    """The table, and the frame that a VOTable states for any of its columns."""
    with open_bytes(url) as stream:
        data = stream.read(MAX_WHOLE_BYTES + 1)
    if len(data) > MAX_WHOLE_BYTES:
        raise InputError(
            f"{redact(url)}: a table of this kind may hold at most {MAX_WHOLE_BYTES >> 20} MiB. "
            "Save it as FITS, Parquet or CSV with plain columns ra and dec, at any size."
        )
    frames: dict[str, str] = {}
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            if form == "votable":
                table, frames = _votable(data)
            elif form == "hdf5":
                table = _hdf5(data)
            elif form.startswith("ascii"):
                table = Table.read(data.decode("utf-8-sig").splitlines(), format=form, guess=False)
            else:
                table = Table.read(io.BytesIO(data), format=form)
    except (ValueError, KeyError, TypeError, IndexError, OSError) as error:
        raise InputError(f"{redact(url)}: cannot be read as {form} ({error}).") from error
    converted = as_arrow(table, url)
    frame = converted.schema.metadata[FRAME].decode()
    return converted, dict.fromkeys(converted.column_names, frame) | frames


def _votable(data: bytes) -> tuple[Table, dict[str, str]]:
    from astropy.io import votable

    if re.search(rb"<(\w+:)?STREAM\b[^>]*\bhref", data):
        raise ValueError("its rows are in another file")
    document = votable.parse(io.BytesIO(data), verify="ignore")
    if len(tables := list(document.iter_tables())) != 1:
        raise ValueError(f"it holds {len(tables)} tables; save the one that you want alone")
    systems = {each.ID: f"{each.system} {each.equinox or ''}" for each in document.iter_coosys()}
    frames = {field.name: systems[field.ref] for field in tables[0].fields if field.ref in systems}
    table = tables[0].to_table(use_names_over_ids=True)
    for field in () if has_position(table.colnames) else tables[0].fields:
        if found := re.fullmatch(r"pos\.eq\.(ra|dec);\s*meta\.main", field.ucd or ""):
            table[found[1]], frames[found[1]] = table[field.name], frames.get(field.name, "")
    return table, frames


def _hdf5(data: bytes) -> Table:
    import h5py

    # astropy would take the first of several tables, with a warning.
    with h5py.File(io.BytesIO(data)) as file:
        file.visit((names := list[str]()).append)
        tables = [n for n in names if getattr(getattr(file[n], "dtype", None), "names", None)]
        if len(tables) != 1:
            raise ValueError(f"it holds {len(tables)} tables; save the one that you want alone")
        return Table.read(file, format="hdf5", path=tables[0])


def as_arrow(table: Any, name: str) -> pa.Table:
    """A table of astropy, pandas or another Arrow library, or a `SkyCoord`, given as `name`."""
    if hasattr(table, "icrs") and hasattr(table, "frame"):
        table = Table({"position": table.reshape(-1)})
    if isinstance(table, Table | Row):
        table = Table(table, copy=False)
        converted = from_astropy(table)
        # A SkyCoord column has become ICRS, whatever the header says.
        plain = [name for name, column in table.items() if not hasattr(column, "icrs")]
        placed = len(plain) < len(table.columns) and not has_position(plain)
        return converted.replace_schema_metadata({FRAME: "" if placed else frame_in(table.meta)})
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(
            f"`{name}` is a {type(table).__name__}; expected a path, or an astropy or pandas table."
        )
    try:
        # pandas stores no column for an index that counts up, as ids may.
        named = any(getattr(getattr(table, "index", None), "names", ()))
        table = table.reset_index(drop=table.index.name in table) if named else table
        return pa.table(table).replace_schema_metadata()
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"`{name}` cannot be read as a table ({error}).") from error


def frame_in(header: Mapping[str, Any]) -> str:
    return f"{header.get('RADESYS', header.get('RADECSYS', ''))} {header.get('EQUINOX', '')}"


def from_astropy(table: Table) -> pa.Table:
    """A `SkyCoord` column, or the split sexagesimal columns of a journal, become `ra` and `dec`."""
    columns = {name: column for name, column in table.items() if not hasattr(column, "icrs")}
    places = {name: table[name].icrs.spherical for name in table.colnames if name not in columns}
    own = None if has_position(list(columns)) else _position_among(list(places))
    for name, place in places.items():
        stem = "" if name == own else f"{name}."
        columns |= {f"{stem}ra": place.lon.to("deg"), f"{stem}dec": place.lat.to("deg")}
    if {"RAh", "RAm", "RAs", "DE-", "DEd", "DEm", "DEs"} <= columns.keys() and not own:
        ra, dec = (
            sum(np.ma.filled(table[n].astype(float), np.nan) / 60**i for i, n in enumerate(names))
            for names in (("RAh", "RAm", "RAs"), ("DEd", "DEm", "DEs"))
        )
        sign = np.where(np.asarray(table["DE-"]) == "-", -1, 1)
        columns |= {"ra": 15 * np.asarray(ra), "dec": sign * np.asarray(dec)}
    arrays, fields = [to_arrow(column) for column in columns.values()], []
    for (name, column), array in zip(columns.items(), arrays, strict=True):
        text = getattr(getattr(column, "info", None), "description", "")
        fields.append(described(name, array.type, getattr(column, "unit", ""), text))
    return pa.table(arrays, schema=pa.schema(fields))


def _position_among(names: list[str]) -> str | None:
    """The only `SkyCoord` column, or photutils' centroid. Of others the user must name one."""
    return names[0] if len(names) == 1 else "sky_centroid" if "sky_centroid" in names else None


def to_arrow(column: Any) -> pa.Array:
    """One value a row. A column of vectors becomes nulls."""
    values = np.asarray(np.ma.getdata(getattr(column, "unmasked", column)))
    ragged = values.dtype.kind == "O" and len(values) and np.ndim(values[0])
    if values.ndim != 1 or ragged or values.dtype.kind not in "biufSUO":
        return pa.nulls(len(column))
    missing = np.broadcast_to(np.asarray(getattr(column, "mask", False)), values.shape).copy()
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "latin-1")
    if values.dtype.kind in "UO":
        return pa.array(np.strings.strip(values.astype(str)), pa.string(), mask=missing)
    return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
