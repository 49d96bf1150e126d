"""Pixel grids and their place on the sky. Pixels are 0-based; the sky is ICRS, in degrees."""

import re
import threading
import warnings
from functools import lru_cache
from typing import Any, Self

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS, NoConvergence
from astropy.wcs.utils import wcs_to_celestial_frame
from numpy.typing import ArrayLike

from lensfinder.errors import InputError
from lensfinder.records import Record
from lensfinder_core.cutting import Floats
from lensfinder_core.sky import separation_deg

# The keywords of the WCS standard, old and new, and of the TPD, IRAF and DSS conventions.
_WCS_KEYWORD = re.compile(
    r"C(TYPE|UNIT|RVAL|RPIX|DELT|ROTA|QDIS)[12]|(CD|PC)([12]_[12]|00[12]00[12])|P[VS][12]_\d+"
    r"|PROJP\d|L(ON|AT)POLE|RADEC?SYS|EQUINOX|EPOCH|DQ[12]\..+|WAT[012]_\d+"
    r"|(PLT|AMD|PPO|CNPIX)\w+|[XY]PIXELSZ|(?P<sip>[AB]P?_(ORDER|\d+_\d+))"
)
_GEOMETRY = ("width", "height", "matrix", "centre", "corners")
_DIFFERENCE_PX = 8.0


class Grid(Record):
    """An image's size and WCS. Without `on_sky` the WCS is a stand-in with the right scale."""

    width: int
    height: int
    cards: tuple[tuple[str, str | int | float], ...]
    on_sky: bool = True
    # Degrees east and north for a step in x and in y, at the centre.
    matrix: tuple[tuple[float, float], tuple[float, float]] = ((1, 0), (0, 1))
    centre: tuple[float, float] = (0, 0)
    corners: tuple[tuple[float, float], ...] = ()

    @property
    def pixel_scale_arcsec(self) -> float:
        (a, b), (c, d) = self.matrix
        return float(abs(a * d - b * c) ** 0.5 * 3600)

    @property
    def radius_deg(self) -> float:
        """The distance from the centre to the farthest corner."""
        return _radius_deg(self.centre, self.corners)

    @property
    def orientation(self) -> str:
        if not self.on_sky:
            return "no WCS"
        angle = round(np.degrees(np.arctan2(self.matrix[0][1], self.matrix[1][1])))
        text = f"up is {angle:+d} deg from north" if angle else "north up"
        return f"{text}, mirrored" if np.linalg.det(self.matrix) > 0 else text

    @property
    def wcs(self) -> WCS:
        # wcslib keeps scratch space in each WCS, so threads must not share one.
        return _parsed(self.cards, threading.get_ident())

    def to_sky(self, *, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        wcs, (x, y) = self.wcs, np.broadcast_arrays(np.atleast_1d(x), np.atleast_1d(y))
        world = wcs.all_pix2world(x, y, 0)
        return _reframed(wcs, world[wcs.wcs.lng], world[wcs.wcs.lat], to_icrs=True)

    def to_pixel(self, *, ra: ArrayLike, dec: ArrayLike) -> tuple[Floats, Floats]:
        """NaN for a position so far away that the distortion cannot be inverted."""
        ra, dec = np.atleast_1d(np.asarray(ra, float)), np.atleast_1d(np.asarray(dec, float))
        near = separation_deg(*self.centre, ra, dec) < 1.5 * self.radius_deg + 0.02
        wcs, pixels = self.wcs, np.full((len(ra), 2), np.nan)
        if near.any():
            world = np.column_stack(_reframed(wcs, ra[near], dec[near], to_icrs=False))
            pixels[near] = _inverted(wcs, world[:, ::-1] if wcs.wcs.lng else world)
        return pixels[:, 0], pixels[:, 1]

    def holds(self, *, x: Floats, y: Floats) -> Any:
        return (x >= -0.5) & (x < self.width - 0.5) & (y >= -0.5) & (y < self.height - 0.5)

    def local_tangents(self, *, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The ra, dec and (N, 2, 2) CD matrix of the TAN projection that fits at each pixel."""
        steps = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[:, :, None] * _DIFFERENCE_PX
        ra, dec = self.to_sky(x=x + steps[0], y=y + steps[1])
        turn, d, d0 = np.radians(ra[1:] - ra[0]), np.radians(dec[1:]), np.radians(dec[0])
        east = np.cos(d) * np.sin(turn)
        north = np.sin(d) * np.cos(d0) - np.cos(d) * np.sin(d0) * np.cos(turn)
        offsets = np.degrees([east, north])
        matrices = (offsets[:, ::2] - offsets[:, 1::2]) / (2 * _DIFFERENCE_PX)
        return ra[0], dec[0], matrices.transpose(2, 0, 1)

    def same_as(self, other: Self) -> bool:
        """Whether the pixels coincide, however the cards are written."""
        return all(getattr(self, key) == getattr(other, key) for key in _GEOMETRY)


def grid_from_header(header: dict[str, Any], *, width: int, height: int, where: str) -> Grid | None:
    """The grid that astropy reads in a header, or None if it has no sky coordinates or no scale.

    It is given only the cards that can matter. A whole header of 87 cards costs it 7 ms more, which
    is 8% of a search of 200-pixel files, and one from HST 50 ms.
    """
    iraf = "".join(str(text) for key, text in header.items() if key.startswith("WAT"))
    if (kind := re.search("TNX|ZPX", str(header.get("CTYPE1")))) and "cor" in iraf:
        raise InputError(
            f"{where}: its WCS has IRAF's {kind[0]} distortion, which astropy does not follow. "
            "Convert the header to TPV or SIP, or resample the image."
        )
    # Drizzled images often keep the coefficients of a distortion that was removed.
    has_sip = str(header.get("CTYPE1")).endswith("-SIP")
    cards = tuple(
        (key, value)
        for key, value in header.items()
        if (match := _WCS_KEYWORD.fullmatch(key)) and (has_sip or not match["sip"])
    )
    grid = Grid(width=width, height=height, cards=cards)
    try:
        placed = "CTYPE1" in header and grid.wcs.has_celestial
        scaled = placed and not np.array_equal(grid.wcs.pixel_scale_matrix, np.eye(2))
        return _measured(grid) if scaled else None
    except (ValueError, KeyError, TypeError, MemoryError) as error:
        reason = str(error).strip().splitlines()[-1]
        raise InputError(f"{where}: its WCS cannot be used ({reason}). Mend the header.") from error


@lru_cache(maxsize=64)
def plain_grid(*, width: int, height: int, pixel_scale_arcsec: float) -> Grid:
    """A grid with no place on the sky. All of them share a centre."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [180, 0]
    wcs.wcs.crpix = (width + 1) / 2, (height + 1) / 2
    wcs.wcs.cdelt = -pixel_scale_arcsec / 3600, pixel_scale_arcsec / 3600
    cards = tuple(wcs.to_header().items())
    return _measured(Grid(width=width, height=height, cards=cards, on_sky=False))


def _measured(grid: Grid) -> Grid:
    size = np.array([[grid.width], [grid.height]])
    ra, dec, matrices = grid.local_tangents(x=(size[0] - 1) / 2, y=(size[1] - 1) / 2)
    x, y = np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) * size - 0.5
    corners = np.transpose(grid.to_sky(x=x, y=y))
    if not (np.isfinite(corners).all() and abs(np.linalg.det(matrices[0])) > 0):
        raise ValueError("it does not place the image on the sky")
    measures = {
        "matrix": matrices[0].tolist(),
        "centre": (ra[0], dec[0]),
        "corners": corners.tolist(),
    }
    return Grid(**(dict(grid) | measures))


@lru_cache(maxsize=2**16)
def _radius_deg(centre: tuple[float, float], corners: tuple[tuple[float, float], ...]) -> float:
    return float(separation_deg(*centre, *np.transpose(corners)).max())


@lru_cache(maxsize=2048)
def _parsed(cards: tuple[tuple[str, Any], ...], thread: int) -> WCS:
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        return WCS(fits.Header(cards), naxis=2)


def _inverted(wcs: WCS, world: Floats) -> Floats:
    try:
        return np.asarray(wcs.all_world2pix(world, 0, tolerance=1e-6, maxiter=50))
    except NoConvergence as error:
        if error.divergent is not None:
            error.best_solution[error.divergent] = np.nan
        return np.asarray(error.best_solution)


def _reframed(wcs: WCS, lon: Floats, lat: Floats, *, to_icrs: bool) -> tuple[Floats, Floats]:
    """Convert between ICRS and the frame of `wcs`, such as FK5 or Galactic."""
    if wcs.wcs.radesys == "ICRS" and wcs.wcs.lngtyp == "RA":
        return lon % 360, lat
    from astropy.coordinates import ICRS, BarycentricMeanEcliptic, SkyCoord

    own = wcs_to_celestial_frame(wcs)
    if wcs.wcs.lngtyp == "ELON":  # which astropy takes for RA
        own = BarycentricMeanEcliptic(equinox=getattr(own, "equinox", "J2000"))
    source, target = (own, ICRS()) if to_icrs else (ICRS(), own)
    moved = SkyCoord(lon, lat, unit="deg", frame=source).transform_to(target).spherical
    return moved.lon.deg, moved.lat.deg
