"""One band's pixels in memory, with every spelling of "no data" turned into NaN."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lensfinder.io.fits_pixels import sections
from lensfinder.surveys.images.fill_values import blank_fill_values, blank_zeros
from lensfinder.surveys.images.masks import apply_mask
from lensfinder.surveys.images.noise_maps import read_rms
from lensfinder.surveys.images.tiles import Box, Image
from lensfinder_core.cutting import Floats, Pixels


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
    if zero is not None:
        blank_zeros(pixels, zero)
    blank_fill_values(pixels[None], image.blank_value)
    rms = None
    if image.noise:
        rms = read_rms(image.noise, box)
        pixels[np.isnan(rms)] = np.nan
    if image.mask and image.mask.bits != 0:
        apply_mask(pixels, image.mask, box, image.grid.pixel_scale_arcsec)
    return BandPixels(image, box, pixels, rms if keep_rms else None)
