"""A table's two columns of position, as ICRS degrees whatever their unit and frame."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io import columns
from lensfinder.io.files import Location
from lensfinder.io.table_files import TableFile
from lensfinder_core.cutting import Floats

_GALACTIC = ("glon", "gal_lon", "l"), ("glat", "gal_lat", "b")
_B1950 = ("ra1950", "rab1950", "alpha_b1950"), ("dec1950", "de1950", "deb1950", "delta_b1950")


def column_in(url: Location, name: str) -> str:
    """The start of a message about a cell."""
    return f"{redact(url)}: the column {name!r}"


def in_other_frame(file: TableFile) -> tuple[str, str] | None:
    """The columns of a Galactic or B1950 position, for a table that has no right ascension."""
    for lons, lats in _B1950, _GALACTIC:
        if (lon := file.find(lons)) and (lat := file.find(lats)):
            return lon, lat
    return None


def as_positions(
    file: TableFile, cells: dict[str, pa.Array], *, ra: str, dec: str
) -> tuple[Floats, Floats]:
    """Both are NaN where either is missing, or is a filler such as -99."""
    frame = _frame(file, ra, dec)
    lon, lat = (
        columns.as_degrees(
            cells[name],
            column_in(file.url, name),
            hours=name == ra and frame.get("frame") != "galactic",
            unit=file.units.get(name) or columns.unit_in_name(name),
        )
        for name in (ra, dec)
    )
    placed = (lon >= -180) & (lon <= 360) & (np.abs(lat) <= 90)
    lon, lat = np.where(placed, lon, np.nan) % 360, np.where(placed, lat, np.nan)
    if frame:
        from astropy.coordinates import SkyCoord

        moved = SkyCoord(lon[placed], lat[placed], unit="deg", **frame).icrs
        lon[placed], lat[placed] = moved.ra.deg, moved.dec.deg
    return lon, lat


def _frame(file: TableFile, ra: str, dec: str) -> dict[str, Any]:
    """As `SkyCoord` takes it; empty for ICRS, and for J2000, which is within 0.03 arcsec of it."""
    for (lons, lats), frame in (_GALACTIC, "galactic"), (_B1950, "fk4"):
        named = columns.find_column([ra], lons), columns.find_column([dec], lats)
        if all(named):
            return {"frame": frame}
        if any(named):
            raise InputError(
                f"{redact(file.url)}: the columns {ra!r} and {dec!r} are of different frames. "
                "Give a position in one."
            )
    # A header speaks for the whole table, which may have positions in several frames.
    stated = "" if re.search("2000|icrs", ra, re.I) else file.frames.get(ra, "").lower()
    year = float(found[0]) if (found := re.search(r"\d{4}(\.\d*)?", stated)) else None
    if "galactic" in stated:
        return {"frame": "galactic"}
    if re.search("ecl|gappt", stated):
        raise InputError(
            f"{column_in(file.url, ra)} is in the frame {stated.split()[0]}. Give ICRS."
        )
    if "fk4" in stated or (year and year < 1984 and not re.search("fk5|icrs", stated)):
        return {"frame": "fk4", "equinox": f"B{year or 1950}"}
    if year in (None, 2000) or "icrs" in stated:
        return {}
    return {"frame": "fk5", "equinox": f"J{year}"}
