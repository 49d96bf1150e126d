"""Which bits of a mask mark bad pixels, and whether that reading would hide the sources."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.fits_pixels import sections
from lensfinder.surveys.images.bands import family
from lensfinder.surveys.images.hdu_roles import LabelledArray
from lensfinder.surveys.images.tiles import Box, Mask
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.cutting import Pixels, nearest
from lensfinder_core.detection import detect

# Where a mask names its bits, as the Rubin pipelines' masks do, these are the bad ones.
_BAD_NAMES = ("BAD", "SAT", "NO_DATA", "UNMASKEDNAN")
_NEWER_NAMES = {"SATURATED": "SAT", "UNMASKED_NAN": "UNMASKEDNAN"}
_MOST_MASKED = 0.9
# The mask is tried on this many clear sources, found in so many rows at a time.
_ENOUGH_SOURCES, _CLEAR_SIGMA, _ROWS = 60, 10.0, 256
_FEWEST_HIDDEN, _BY_CHANCE = 3, 1e-3


def describe_mask(
    array: LabelledArray, band: str, user: SurveyOptions, options: SurveyOptions
) -> Mask:
    """`user` holds the user's own settings, and `options` those filled from the preset."""
    named, wanted = _named_bits(array.header), options.mask_bits
    if isinstance(wanted, dict):
        wanted = wanted.get(family(band), ())
    if wanted is None and not named:
        return Mask(plane=array.plane, bits=None, assumed=True)
    values = {_NEWER_NAMES.get(name, name): value for name, value in named.items()}
    bits = 0
    for bit in (str(bit).upper() for bit in (_BAD_NAMES if wanted is None else wanted)):
        name = _NEWER_NAMES.get(bit, bit)
        if not (bit.isdigit() or name in values or (named and name in _BAD_NAMES)):
            raise InputError(
                f"{array.where}: the mask has no bit named {bit}. Set mask_bits in survey.toml to "
                f"bit numbers{' or to some of ' + ', '.join(named) if named else ''}."
            )
        bits |= 1 << int(bit) if bit.isdigit() else values.get(name, 0)
    by_number = any(str(bit).isdigit() for bit in wanted or ())
    return Mask(plane=array.plane, bits=bits, assumed=by_number and user.mask_bits is None)


def _named_bits(header: dict[str, Any]) -> dict[str, int]:
    """The value of each bit, from `MP_` cards or from those that Rubin writes since DP2."""
    named = {}
    for key, value in header.items():
        if key.startswith("MP_") and isinstance(value, int):
            named[key[3:]] = 1 << value
        elif match := re.fullmatch(r"MSKN(\d+)", key):
            named[str(value).upper()] = header.get(f"MSKM{match[1]}", 1 << int(match[1])) % 2**64
    return named


def apply_mask(pixels: Pixels, mask: Mask, box: Box, pixel_scale_arcsec: float) -> None:
    """Set the masked pixels of the box to NaN."""
    bad = np.empty(box.shape, np.bool_)
    for rows, values, _ in sections(mask.plane, box.y0, box.y1):
        bad[rows] = _bad_bits(values[:, box.x0 : box.x1], mask) != 0
    if mask.assumed and bad.any():
        if mask.bits is None and _masked_share(pixels, bad) > _MOST_MASKED:
            raise _refusal(mask, box, bad, "nearly every pixel")
        if (hidden := _hidden_sources(pixels, bad, pixel_scale_arcsec)) is not None:
            raise _refusal(mask, box, hidden, "most of the sources, as a detection flag does")
    pixels[bad] = np.nan


def _bad_bits(values: NDArray[Any], mask: Mask) -> NDArray[np.uint64]:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=-1).astype(np.int64)
    flags: NDArray[np.uint64] = values.astype(f"u{values.itemsize}").astype(np.uint64)
    return flags if mask.bits is None else flags & np.uint64(mask.bits)


def _masked_share(pixels: Pixels, bad: NDArray[np.bool_]) -> float:
    valid = ~np.isnan(pixels)
    return int(np.count_nonzero(bad & valid)) / max(int(np.count_nonzero(valid)), 1)


def _hidden_sources(
    pixels: Pixels, bad: NDArray[np.bool_], pixel_scale_arcsec: float
) -> NDArray[np.bool_] | None:
    """Where the masked sources are, if the mask takes half of those that its area would leave."""
    from scipy.special import bdtrc

    hidden, shares = np.zeros_like(bad), []
    for start in sorted(range(0, len(bad), _ROWS), key=lambda y: abs(2 * y + _ROWS - len(bad))):
        rows = slice(start, start + _ROWS)
        found = detect(
            pixels[rows], pixel_scale_arcsec=pixel_scale_arcsec, threshold_sigma=_CLEAR_SIGMA
        )
        x, y = nearest(found.x), nearest(found.y) + start
        # A flagged hot pixel or cosmic ray is a peak too, but leaves most pixels around it good.
        around = [
            bad[max(j - 1, 0) : j + 2, max(i - 1, 0) : i + 2] for i, j in zip(x, y, strict=True)
        ]
        hidden[y, x] = bad[y, x] & np.array([near.mean() > 0.5 for near in around], np.bool_)
        shares += [_masked_share(pixels[rows], bad[rows])] * len(x)
        if len(shares) >= _ENOUGH_SOURCES:
            break
    if (masked := np.count_nonzero(hidden)) < _FEWEST_HIDDEN:
        return None
    count, area = len(shares), float(np.mean(shares))
    too_few_left = count - masked < 0.5 * count * (1 - area)
    return hidden if too_few_left and bdtrc(masked - 1, count, area) < _BY_CHANCE else None


def _refusal(mask: Mask, box: Box, where: NDArray[np.bool_], hidden: str) -> InputError:
    """Name the bits that are set most often at `where`."""
    counts = np.zeros(64, np.int64)
    for rows, values, _ in sections(mask.plane, box.y0, box.y1):
        flags = _bad_bits(values[:, box.x0 : box.x1][where[rows]], mask)
        counts += [np.count_nonzero(flags >> np.uint64(bit) & np.uint64(1)) for bit in range(64)]
    bits = " and ".join(
        f"bit {n} (value {1 << n})" for n in range(64) if 4 * counts[n] >= 3 * counts.max()
    )
    return InputError(
        f"{redact(mask.plane.url)}: in the mask of HDU {mask.plane.hdu}, {bits} would hide "
        f"{hidden}. Say which bits are bad with mask_bits in survey.toml (mask_bits = [] ignores "
        "the mask)."
    )
