"""One band's pixels in memory, with every spelling of "no data" turned into NaN."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.fits_pixels import sections
from lensfinder.surveys.images.tiles import Box, Image, Mask, Noise
from lensfinder_core.cutting import Floats, Pixels

# Euclid marks missing pixels with an RMS of 1e16; no real RMS map spans this ratio.
_HUGE_RMS_RATIO = 1e5
# Zeros that fill a square of this side are blank sky; lone ones are just values.
_BLANK_SIDE_PX = 5
_MOST_MASKED = 0.9


@dataclass(frozen=True)
class BandPixels:
    """`pixels` is the box `box` of `image`, and may be written to."""

    image: Image
    box: Box
    pixels: Pixels
    rms: Pixels | None = None

    def to_sky(self, *, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """ICRS degrees of positions in `pixels`."""
        return self.image.grid.to_sky(x=np.add(x, self.box.x0), y=np.add(y, self.box.y0))

    def to_pixel(self, *, ra: ArrayLike, dec: ArrayLike) -> tuple[Floats, Floats]:
        x, y = self.image.grid.to_pixel(ra=ra, dec=dec)
        return x - self.box.x0, y - self.box.y0


def read_band(image: Image, box: Box, *, keep_rms: bool = False) -> BandPixels:
    pixels, zero = np.empty(box.shape, np.float32), None
    if not pixels.size:
        return BandPixels(image, box, pixels)
    for rows, values, rounding in sections(image.plane, box.y0, box.y1):
        with np.errstate(over="ignore"):
            pixels[rows] = values[:, box.x0 : box.x1]
        size = np.abs(pixels[rows])
        if not size.min() > np.max(rounding) and (found := size <= rounding).any():
            zero = np.zeros(box.shape, np.bool_) if zero is None else zero
            zero[rows] = found
        if not size.max() < np.inf:
            pixels[rows][size == np.inf] = np.nan
    blank_out(pixels, zero, image.blank_value)
    rms = None
    if image.noise:
        rms = _read_rms(image.noise, box)
        pixels[np.isnan(rms)] = np.nan
    if image.mask and image.mask.bits != 0:
        _apply_mask(pixels, image.mask, box)
    return BandPixels(image, box, pixels, rms if keep_rms else None)


def blank_out(pixels: Pixels, zero: NDArray[np.bool_] | None, blank_value: float | None) -> None:
    """Set to NaN every pixel that has `blank_value` or lies in a solid square of `zero`."""
    if blank_value is not None:
        pixels[pixels == np.float32(blank_value)] = np.nan
    side = _BLANK_SIDE_PX
    if zero is None or min(zero.shape) < side or not zero.any():
        return
    solid = zero
    # Transposed views, and arrays laid out like them, make one loop serve both axes.
    for _ in range(2):
        count = len(solid) - side + 1
        solid = functools.reduce(np.logical_and, (solid[i : i + count] for i in range(side))).T
        if not solid.any():
            return
    for _ in range(2):
        grown = np.zeros_like(solid, shape=(len(solid) + side - 1, solid.shape[1]))
        for shift in range(side):
            grown[shift : shift + len(solid)] |= solid
        solid = grown.T
    pixels[solid] = np.nan


def _read_rms(noise: Noise, box: Box) -> Pixels:
    """The noise of each pixel, NaN where the map says that it has no data."""
    rms = np.empty(box.shape, np.float32)
    for rows, values, rounding in sections(noise.plane, box.y0, box.y1):
        values = values[:, box.x0 : box.x1]
        with np.errstate(all="ignore"):
            root = values if noise.kind == "rms" else np.sqrt(values)
            rms[rows] = 1 / root if noise.kind == "weight" else root
        # Lossy compression of a map's zeros is told from its noise by being of either sign.
        floor = np.where((values < 0).any(axis=1, keepdims=True), rounding, 0)
        rms[rows][~(values > floor) | np.isinf(rms[rows])] = np.nan
    sample = rms.ravel()[::13]
    if (sample := sample[sample > 0]).size:
        rms[rms / np.float32(_HUGE_RMS_RATIO) > np.quantile(sample, 0.001)] = np.nan
    return rms


def _apply_mask(pixels: Pixels, mask: Mask, box: Box) -> None:
    plane, before = mask.plane, np.count_nonzero(~np.isnan(pixels))
    for rows, values, _ in sections(plane, box.y0, box.y1):
        flags = np.nan_to_num(values[:, box.x0 : box.x1], nan=-1).astype(np.int64).view(np.uint64)
        pixels[rows][(flags if mask.bits is None else flags & np.uint64(mask.bits)) != 0] = np.nan
    if mask.bits is None and np.count_nonzero(~np.isnan(pixels)) < (1 - _MOST_MASKED) * before:
        raise InputError(
            f"{redact(plane.url)}: HDU {plane.hdu} is taken as a mask in which 0 is good, but "
            "that masks nearly every pixel. Say which bits are bad with mask_bits in survey.toml "
            "(mask_bits = [] ignores the mask)."
        )
