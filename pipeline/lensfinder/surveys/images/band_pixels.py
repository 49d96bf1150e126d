"""One band's pixels in memory, with every spelling of "no data" turned into NaN."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lensfinder.io.fits_pixels import sections
from lensfinder.surveys.images.maps import read_rms
from lensfinder.surveys.images.masks import apply_mask
from lensfinder.surveys.images.tiles import Box, Image
from lensfinder_core.cutting import Floats, Pixels
from lensfinder_core.preprocessing.noise import quantile

# Equal values that fill a square of this side are blank sky; lone ones are just values.
_BLANK_SIDE_PX = 5
# In units of the noise: a value that repeats this far from the sky, or any that is this negative.
_OUTLYING, _IMPOSSIBLE = 6, 50
_HUGE = 1e20
# Lossy compression spreads a fill value by less than this share of it.
_SPREAD = 0.02
_LATTICE_PX, _SAMPLE_SIDE, _MOST_FILL_VALUES = 4, 128, 4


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


def blank_zeros(pixels: Pixels, zero: NDArray[np.bool_]) -> None:
    """Set solid regions of `zero` to NaN."""
    if zero.any():
        pixels[_solid(zero)] = np.nan


def blank_fill_values(images: Pixels, stated: float | None) -> None:
    """In (N, y, x) images, set to NaN the `stated` value and any that the pixels give away."""
    if stated is not None:
        images[images == np.float32(stated)] = np.nan
    if not np.fmax.reduce(images, axis=None) < _HUGE:
        images[images >= _HUGE] = np.nan
    lattice = images[:, ::_LATTICE_PX, ::_LATTICE_PX].copy()
    if min(lattice.shape[1:]) < 2:
        return
    corner = lattice[:, :-1, :-1]
    flat = (corner == lattice[:, 1:, :-1]) & (corner == lattice[:, :-1, 1:]) & (corner != 0)
    sky, noise = _sky_and_noise(lattice)
    for n in np.flatnonzero(flat.any(axis=(1, 2))):
        values, counts = np.unique(corner[n][flat[n]], return_counts=True)
        for index in np.argsort(-counts)[:_MOST_FILL_VALUES]:
            # Coarse integers are often equal by chance, but then seldom side by side.
            if 4 * counts[index] > np.count_nonzero(corner[n] == values[index]):
                _blank_plateau(images[n], values[index], sky[n], noise[n])
    # Where the sky is left in, or a galaxy fills the image, dark pixels are not odd until negative.
    floor = np.fmin(sky, 0)
    for n in np.flatnonzero(np.fmin.reduce(images, axis=(1, 2)) < floor - _OUTLYING * noise):
        _blank_negatives(images[n], floor[n], noise[n])


def _sky_and_noise(lattice: Pixels) -> tuple[Pixels, Pixels]:
    """Rough values for each image, from the pixels that differ from a neighbour.

    The sky is taken high, so that it holds where most of the image is filled.
    """
    down, across = (max(side // _SAMPLE_SIDE, 1) for side in lattice.shape[1:])
    left = lattice[:, ::down, :-1:across].reshape(len(lattice), -1)
    right = lattice[:, ::down, 1::across].reshape(len(lattice), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.where(left == right, np.nan, np.abs(left - right))
    return quantile(np.where(steps > 0, left, np.nan), 0.8), quantile(steps, 0.5)


def _blank_plateau(pixels: Pixels, value: float, sky: float, noise: float) -> None:
    equal = pixels == value
    solid = _solid(equal)
    rim = pixels[:, 1:][solid[:, :-1] & ~equal[:, 1:]]
    rim = rim[~np.isnan(rim)]
    outlying = abs(value - sky) > _OUTLYING * noise
    # The light of a saturated star rises to meet its plateau, and the sky does not.
    saturated = outlying and value > sky and len(rim) and np.median(rim) - sky > (value - sky) / 4
    if solid.any() and not saturated:
        pixels[equal if outlying else solid] = np.nan


def _blank_negatives(pixels: Pixels, floor: float, noise: float) -> None:
    low = pixels < floor - _OUTLYING * noise
    values = pixels[low]
    distinct, counts = np.unique(values, return_counts=True)
    # An artefact can be as low as a fill value, but it does not repeat and is not a round number.
    impossible = distinct < floor - _IMPOSSIBLE * noise
    repeated = (counts > 1) & (impossible | (5 * counts > len(values)))
    filled = repeated | (impossible & (distinct == np.round(distinct)))
    if impossible.any():
        usual = np.median(distinct[impossible])
        dithered = impossible & (np.abs(distinct / usual - 1) < _SPREAD)
        filled |= dithered & (2 * dithered.sum() > max(int(impossible.sum()), _BLANK_SIDE_PX**2))
    values[np.isin(values, distinct[filled])] = np.nan
    pixels[low] = values


def _solid(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The marked pixels that lie in a marked square: `scipy.ndimage.binary_opening`, quicker."""
    side, solid = _BLANK_SIDE_PX, marked
    # Transposed views, and arrays laid out like them, make one loop serve both axes.
    for _ in range(2):
        count = max(len(solid) - side + 1, 0)
        solid = functools.reduce(np.logical_and, (solid[i : i + count] for i in range(side))).T
        if not solid.any():
            return np.zeros_like(marked)
    for _ in range(2):
        grown = np.zeros_like(solid, shape=(len(solid) + side - 1, solid.shape[1]))
        for shift in range(side):
            grown[shift : shift + len(solid)] |= solid
        solid = grown.T
    return solid
