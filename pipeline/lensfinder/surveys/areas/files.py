"""Read an area of the sky from a DS9, MOC or HealSparse file, told apart by their contents."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.faults import is_storage_fault
from lensfinder.io.fits_headers import read_hdus
from lensfinder.io.streams import local_path, open_bytes
from lensfinder.surveys.areas.ds9 import read_ds9

_ASCII_MOC = re.compile(r"s?\d+/[-\d/,\s]*")


def read_area(url: str) -> pa.Table:
    """A table for `as_area`."""
    with open_bytes(url) as stream:
        start = stream.read(6)
        data = b"" if start == b"SIMPLE" else start + stream.read()
    try:
        table = _from_fits(url) if start == b"SIMPLE" else _from_text(data.decode("utf-8-sig"))
    except (ValueError, OSError) as error:
        if is_storage_fault(error):
            raise
        raise InputError(
            f"{redact(url)}: cannot be read as DS9 regions, a MOC or a HealSparse map ({error})."
        ) from error
    if not len(table):
        raise InputError(f"{redact(url)} covers no sky. Expected shapes with an area, or a MOC.")
    return table


def _from_text(text: str) -> pa.Table:
    body = re.sub(r"(?m)^#.*", "", text).strip()
    if not (body.startswith("{") or _ASCII_MOC.fullmatch(body)):
        return read_ds9(text)
    from mocpy import MOC

    form = "json" if body.startswith("{") else "ascii"
    return _cells(MOC.from_string(body.removeprefix("s"), form).to_depth29_ranges)


def _from_fits(url: str) -> pa.Table:
    headers = [hdu.header for hdu in read_hdus(url)]
    if any(header.get("PIXTYPE") == "HEALSPARSE" for header in headers):
        return _healsparse(url)
    if headers[-1].get("ORDERING") not in ("NUNIQ", "RANGE"):
        raise ValueError("it is a FITS file of another kind")
    from mocpy import MOC

    with local_path(url) as path:
        return _cells(MOC.load(path, "fits").to_depth29_ranges)


def _healsparse(url: str) -> pa.Table:
    """Its valid pixels, read a coverage pixel at a time: a survey's map can have billions."""
    try:
        from healsparse import HealSparseCoverage, HealSparseMap
    except ImportError as error:
        raise InputError(
            f"{redact(url)} is a HealSparse map. To read it, install lensfinder[healsparse]."
        ) from error
    runs = [np.empty((0, 2), np.int64)]
    with local_path(url) as path:
        for pixel in np.flatnonzero(HealSparseCoverage.read(path).coverage_mask):
            part = HealSparseMap.read(path, pixels=[pixel])
            cells, size = np.sort(part.valid_pixels), (2**29 // part.nside_sparse) ** 2
            starts, ends = (
                cells[np.diff(cells, **{end: -2}) != 1] for end in ("prepend", "append")
            )
            runs.append(np.column_stack([starts, ends + 1]) * size)
    return _cells(np.concatenate(runs))


def _cells(ranges: Any) -> pa.Table:
    return pa.table(list(np.reshape(ranges, (-1, 2)).T.astype(np.int64)), ["start", "stop"])
