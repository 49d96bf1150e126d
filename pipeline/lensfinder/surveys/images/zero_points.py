"""The AB magnitude of a pixel value of one, from headers whose keywords often disagree."""

import math
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

from astropy import units as u

from lensfinder.surveys.images.bands import family
from lensfinder.surveys.options import SurveyOptions

# These follow from the calibration of the pixels as they are, so they outrank the rest.
_CALIBRATIONS = ("BUNIT", "FLUXMAG0", "PHOTFLAM")
_KEYWORDS = ("MZP_AB", "ABMAGZP", "ZPAB", "MAGZERO", "PHOTZP", "ZEROPNT", "ZEROPT", "MAGZP", "ZP")
_SPELLINGS = {"microJansky": "uJy", "nanoJansky": "nJy", "nanomaggies": "nmgy"}
_MAGGIES = u.zero_point_flux(3631 * u.Jy)
_AGREEMENT_MAG = 0.05


def zero_point(
    header: dict[str, Any],
    band: str,
    pixel_scale_arcsec: float,
    user: SurveyOptions,
    options: SurveyOptions,
) -> tuple[float | None, str]:
    """The zero point and its source, or None and the reason.

    `user` holds the user's own settings, and `options` those filled from the preset.
    """
    if (stated := _stated(user, band)) is not None:
        return stated, "setting"
    found = {
        keyword: value
        for keyword in options.zero_point_keywords or _CALIBRATIONS + _KEYWORDS
        if (value := _from_keyword(header, keyword.upper(), pixel_scale_arcsec)) is not None
    }
    if not found:
        stated = _stated(options, band)
        return stated, "no keyword gives it" if stated is None else "preset"
    keyword, value = next(iter(found.items()))
    trusted = options.zero_point_keywords or keyword in _CALIBRATIONS
    if trusted or max(found.values()) - min(found.values()) <= _AGREEMENT_MAG:
        return value, keyword
    return None, "keywords disagree: " + ", ".join(f"{k} = {v:g}" for k, v in found.items())


def _stated(options: SurveyOptions, band: str) -> float | None:
    if isinstance(options.zero_point, dict):
        return options.zero_point.get(band, options.zero_point.get(family(band)))
    return options.zero_point


def _from_keyword(header: dict[str, Any], keyword: str, pixel_scale_arcsec: float) -> float | None:
    value = header.get(keyword)
    if keyword == "BUNIT":
        return _from_unit(_unit(str(value or "")), pixel_scale_arcsec)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if keyword == "FLUXMAG0":
        return 2.5 * math.log10(value) if value > 0 else None
    if keyword == "EXPTIME":  # the rule of Pan-STARRS stacks, for which its preset asks
        return 25 + 2.5 * math.log10(value) if value > 0 else None
    if keyword == "PHOTFLAM":
        pivot = header.get("PHOTPLAM")
        if not (isinstance(pivot, int | float) and pivot > 0 and value > 0):
            return None
        # PHOTFLAM is per second, and the pixels of a single exposure are not.
        total = str(header.get("BUNIT", "")).upper() in ("ELECTRONS", "COUNTS")
        # Drizzle states its own unit, and may leave the exposures' BUNIT in the header.
        total = {"cps": False, "counts": True}.get(str(header.get("D001OUUN")).lower(), total)
        seconds = (header.get("EXPTIME") or 1) if total else 1
        return -2.5 * math.log10(value / seconds) - 5 * math.log10(pivot) - 2.408
    return float(value)


@lru_cache(maxsize=64)
def _unit(text: str) -> Any:
    for spelling, symbol in _SPELLINGS.items():
        text = text.replace(spelling, symbol)
    with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
        return u.Unit(text) if text else None
    return None


@lru_cache(maxsize=64)
def _from_unit(unit: Any, pixel_scale_arcsec: float) -> float | None:
    """None unless the unit is a flux density, for each pixel or for a solid angle."""
    for pixel in (1, u.pix, (pixel_scale_arcsec * u.arcsec) ** 2) if unit is not None else ():
        with suppress(ValueError, TypeError):
            return 8.9 - 2.5 * math.log10((1 * unit * pixel).to_value(u.Jy, _MAGGIES))
    return None
