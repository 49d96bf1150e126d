"""DS9 region files, as tables of shapes."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.utils.exceptions import AstropyUserWarning
from astropy.wcs import WCS

from lensfinder.surveys.areas.shapes import SHAPES, polygon

_FRAME = re.compile(r"icrs|fk[45]|[jb]\d{4}|galactic|ecliptic|image|physical|linear|wcs\w?")
_NUMBER = r"\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)"
_CIRCLE = re.compile(rf"""([-+]?)circle\s*\({_NUMBER}d?\s*,{_NUMBER}d?\s*,{_NUMBER}(["'d]?)\s*\)""")
_POLYGON = re.compile(rf"([-+]?)polygon\s*\(({_NUMBER}\s*(?:,{_NUMBER}\s*){{5,}})\)")
_DEGREES = {'"': 1 / 3600, "'": 1 / 60, "d": 1, "": 1}
# Curves are drawn as polygons on this many pixels, to a fraction of one.
_DRAWN_PX = 2000


def read_ds9(text: str) -> pa.Table:
    """Raises `ValueError` for whatever is not a shape on the sky, or a mark without an area.

    `regions` takes half a millisecond to parse a shape, and a star mask may have a million. So it
    is spared the plain circles and polygons in decimal degrees.
    """
    shapes, others, plain = [], [], False
    for line in text.lower().splitlines():
        statements, _, properties = line.partition("#")
        for statement in map(str.strip, statements.split(";")):
            plain = statement in ("icrs", "fk5", "j2000") if _FRAME.fullmatch(statement) else plain
            if plain and "include" not in properties and (shape := _plain_shape(statement)):
                shapes.append(shape)
            elif statement:
                others.append(f"{statement} #{properties}" if properties else statement)
    if any(not (_FRAME.fullmatch(line) or line.startswith("global")) for line in others):
        shapes += _parsed("\n".join(others))
    return pa.Table.from_pylist(shapes, SHAPES)


def _plain_shape(statement: str) -> dict[str, Any] | None:
    if found := _CIRCLE.fullmatch(statement):
        ra, dec, radius = map(float, found.group(2, 3, 4))
        shape = {"ra": ra, "dec": dec, "radius_deg": radius * _DEGREES[found[5]]}
        return shape | {"excluded": found[1] == "-"} if abs(dec) <= 90 and radius > 0 else None
    if (found := _POLYGON.fullmatch(statement)) and found[2].count(",") % 2:
        corners = np.array(found[2].split(","), float).reshape(-1, 2)
        return (
            polygon(corners, excluded=found[1] == "-") if abs(corners[:, 1]).max() <= 90 else None
        )
    return None


def _parsed(text: str) -> Iterator[dict[str, Any]]:
    import regions

    try:
        # It skips with a warning what it cannot read, which would leave a hole in a mask.
        with warnings.catch_warnings(action="error", category=AstropyUserWarning):
            parsed = regions.Regions.parse(text, format="ds9")
    except (AstropyUserWarning, TypeError, IndexError, KeyError) as error:
        raise ValueError(str(error).replace(", skipping", "").rstrip(".")) from error
    for region in parsed:
        excluded = not region.meta.get("include", True)
        if isinstance(region, regions.PixelRegion):
            raise ValueError("it has shapes in pixels; save them in sky coordinates")
        if isinstance(region, regions.CircleSkyRegion):
            centre, radius = region.center.icrs, region.radius.to_value("deg")
            shape = {"ra": centre.ra.deg, "dec": centre.dec.deg, "radius_deg": radius}
            yield shape | {"excluded": excluded}
        elif isinstance(region, regions.PolygonSkyRegion):
            corners = region.vertices.icrs
            yield polygon(np.column_stack([corners.ra.deg, corners.dec.deg]), excluded=excluded)
        elif not isinstance(region, regions.PointSkyRegion | regions.LineSkyRegion):
            yield polygon(_outline(region), excluded=excluded)


def _outline(region: Any) -> Any:
    """Of a box, an ellipse or an annulus, whose two rims are joined into one line."""
    sizes = ("width", "outer_width", "outer_radius")
    size = next(getattr(region, name) for name in sizes if hasattr(region, name))
    wcs, centre, scale = WCS(naxis=2), region.center.icrs, size.to_value("deg") / _DRAWN_PX
    wcs.wcs.ctype, wcs.wcs.cdelt = ["RA---TAN", "DEC--TAN"], [-scale, scale]
    wcs.wcs.crval = centre.ra.deg, centre.dec.deg
    patch = region.to_pixel(wcs).as_artist()
    rims = patch.get_path().to_polygons(patch.get_patch_transform())
    return wcs.all_pix2world(np.concatenate(rims), 0)
