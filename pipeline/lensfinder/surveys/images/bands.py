"""Band labels, as surveys spell them, and the band that each stands for."""

import re

from lensfinder.surveys.options import Conventions
from lensfinder_core.bands import BAND_NM

UNKNOWN = "unknown"

_BY_LOWER_CASE = {band.lower(): band for band in BAND_NM}
# In a file name these are more often a version, a field or a counter than a band.
_NOT_IN_FILE_NAMES = {"B", "V", "W1", "W2", "W3", "W4"}
_SPACE_FILTER = re.compile(r"f(\d{3,4})(w2?|m|n|lp|x)", re.IGNORECASE)
_SECOND_FILTER = re.compile(r"[ri]2", re.IGNORECASE)
# HST counts in nm but for its infrared filters, which all have numbers under 200.
_JWST_FILTERS = {
    "F200W", "F210M", "F250M", "F277W", "F335M", "F356W", "F360M", "F430M", "F444W", "F460M",
    "F480M", "F560W", "F770W",
}  # fmt: skip
WORD_BREAK = re.compile(r"[^A-Za-z0-9]+")


def band_of_word(word: str, conventions: Conventions) -> str | None:
    """The band that one word of a file name stands for, if any."""
    band = _own_name(word, conventions) or _usual_name(word)
    return None if band in _NOT_IN_FILE_NAMES and not _own_name(word, conventions) else band


def band_of_label(label: str, conventions: Conventions) -> str | None:
    """The band in a label such as 'g.MP9401', 'OCAM_r_SDSS', 'HSC-I2' or 'NIR_Y'."""
    words = [label.strip(), *WORD_BREAK.split(label)]
    named = [_own_name(word, conventions) for word in words] + [_usual_name(w) for w in words]
    return next((band for band in named if band), None)


def family(band: str) -> str:
    """'i' for 'i2': a second filter of a band serves as that band."""
    return band[:-1] if band[-1:].isdigit() and band[:-1] in BAND_NM else band


def wavelength_nm(band: str, survey: str = "") -> float | None:
    if match := _SPACE_FILTER.fullmatch(band):
        number = int(match[1])
        tens = survey == "jwst" or band in _JWST_FILTERS or not 200 <= number < 1000
        return number * (10 if tens else 1)
    return BAND_NM.get(family(_BY_LOWER_CASE.get(band.lower(), band)))


def _own_name(word: str, conventions: Conventions) -> str | None:
    for label, band in (conventions.band_names or {}).items():
        if label.lower() == word.lower():
            return _usual_name(band) or band
    return None


def _usual_name(word: str) -> str | None:
    if _SPACE_FILTER.fullmatch(word):
        return word.upper()
    if _SECOND_FILTER.fullmatch(word):
        return word.lower()
    return _BY_LOWER_CASE.get(word.lower().removesuffix("band"))
