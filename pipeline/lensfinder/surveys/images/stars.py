"""The stars of a block, and the PSF that those near an object show."""

import math

import numpy as np

from lensfinder.surveys.images.band_pixels import BandPixels
from lensfinder.surveys.images.blocks import binning
from lensfinder.surveys.images.psfs import Psf
from lensfinder_core.cutting import Floats, gather, nearest
from lensfinder_core.detection import detect, stellar_size_arcsec
from lensfinder_core.psf_kernels import stack_stars

MOST_STARS = 40
_STAR_SIGMA = 30.0
_SIZE_SPREAD = 0.06
# Clearly smaller than a star, but no cosmic ray. So many for each star may be mere oddities.
_SMALLER, _ODD_SHARE = (0.55, 0.9), 0.2
_WINDOW_ARCSEC, _WINDOW_PX = 6.0, (20, 50)


def find_stars(
    band: BandPixels, stamp_scale_arcsec: float, *, strict: bool = False
) -> tuple[Floats, Floats]:
    """x and y in `band.pixels`, brightest first, from the pile-up of sizes that stars make.

    In a sparse field that pile-up may be of galaxies. `strict` then goes on to the smaller
    sources, however few they are.
    """
    grid = band.image.grid
    sources = detect(
        band.pixels,
        pixel_scale_arcsec=grid.pixel_scale_arcsec,
        rms=band.rms,
        threshold_sigma=_STAR_SIGMA,
        binning=binning(grid, stamp_scale_arcsec),
    )
    size = stellar_size_arcsec(sources) or math.nan
    while True:
        ratio = sources.size_arcsec / size
        stars = np.flatnonzero(np.abs(ratio - 1) < _SIZE_SPREAD)
        smaller = (ratio > _SMALLER[0]) & (ratio < _SMALLER[1]) & ~sources.on_edge
        if not strict or smaller.sum() <= _ODD_SHARE * len(stars):
            break
        size = float(np.median(sources.size_arcsec[smaller]))
    stars = stars[np.argsort(-sources.significance[stars])]
    return sources.x[stars], sources.y[stars]


def psf_of_stars(band: BandPixels, *, ra: Floats, dec: Floats) -> Psf | None:
    """None if too few of the stars at these places are clear in this band."""
    x, y = band.to_pixel(ra=ra, dec=dec)
    column, row = nearest(x[np.isfinite(x)]), nearest(y[np.isfinite(x)])
    half = int(np.clip(_WINDOW_ARCSEC / band.image.grid.pixel_scale_arcsec, *_WINDOW_PX))
    found = stack_stars(gather(band.pixels, x=column, y=row, size=2 * half + 1))
    return found and Psf(found[0], "stars", f"a stack of {found[1]} stars")
