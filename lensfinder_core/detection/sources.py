"""From an image to measured sources."""

from dataclasses import dataclass

import numpy as np
import sep
from numpy.typing import NDArray

from lensfinder_core.cutting import Floats, Pixels, gather, nearest
from lensfinder_core.detection.centring import Places, deflectors
from lensfinder_core.detection.peaks import REACH_PX, Peaks, find_peaks, refine, smooth
from lensfinder_core.detection.systems import FAR_ARCSEC, group, neighbours

APERTURE_ARCSEC = 2.0
# So many other peaks so near make it a cluster, a spiral or an artefact, not a lens and arcs.
_CROWDED_PEAKS = 12
_STAR_SIGMA, _MIN_STARS = 30.0, 10
_BATCH = 512


@dataclass(frozen=True)
class Sources:
    """One entry for each source. `x` and `y` are 0-based: its peak, or its deflector."""

    x: Floats
    y: Floats
    flux: Floats  # within APERTURE_ARCSEC, less the local sky
    size_arcsec: Floats  # the radius that holds half of that flux
    significance: Floats  # of the smoothed peak
    merged: NDArray[np.bool_]
    crowded: NDArray[np.bool_]
    on_edge: NDArray[np.bool_]  # its peak is on the edge of the data, so its centre may lie beyond


def margin_px(pixel_scale_arcsec: float, binning: int = 1) -> int:
    """The margin that makes the sources of a region independent of what lies beyond."""
    measured_px = APERTURE_ARCSEC / pixel_scale_arcsec + 6 * binning
    around_peak = max(REACH_PX * binning, measured_px)
    return int(np.ceil(around_peak + FAR_ARCSEC / pixel_scale_arcsec)) + binning


def detect(
    image: Pixels,
    *,
    pixel_scale_arcsec: float,
    rms: Pixels | None = None,
    threshold_sigma: float = 7.0,
    binning: int = 1,
) -> Sources:
    """Find the sources of an image in which NaN marks invalid pixels. The sky may be left in.

    Only the pattern of `rms` matters: the noise level is measured. `binning` sums that many
    pixels along each axis first, for an image that is much finer than the stamps.
    """
    image, scale_arcsec = _binned(image, binning), pixel_scale_arcsec * binning
    if min(image.shape) < 3:
        image, rms = np.full((3, 3), np.nan, np.float32), None
    smoothed, at_holes = smooth(image)
    relative_noise = None if rms is None else _binned(rms, binning)
    if at_holes is not None:
        relative_noise = at_holes if relative_noise is None else at_holes * relative_noise
    peaks = find_peaks(image, smoothed, relative_noise, threshold_sigma)
    x, y = refine(smoothed, x=peaks.x, y=peaks.y)
    tops = x + 1j * y
    places = deflectors(image, smoothed, peaks, tops)
    places, absorbed, members = group(places, places != tops, peaks.height, scale_arcsec)
    crowd = neighbours(places, FAR_ARCSEC / scale_arcsec)[~absorbed]
    peaks, places = peaks[~absorbed], places[~absorbed]
    flux, size_px = _photometry(image, smoothed, peaks, places, APERTURE_ARCSEC / scale_arcsec)
    with np.errstate(divide="ignore"):
        significance = peaks.height.astype(np.float64) / peaks.noise
    return Sources(
        x=(places.real + 0.5) * binning - 0.5,
        y=(places.imag + 0.5) * binning - 0.5,
        flux=flux,
        size_arcsec=size_px * scale_arcsec,
        significance=significance,
        merged=members[~absorbed] > 0,
        crowded=crowd >= _CROWDED_PEAKS,
        on_edge=peaks.on_edge,
    )


def stellar_size_arcsec(sources: Sources) -> float | None:
    """The size of a star: the pile-up among the smallest bright sources. None if too few."""
    sizes = np.sort(sources.size_arcsec[(sources.significance > _STAR_SIGMA) & ~sources.on_edge])
    sizes = sizes[sizes > 0]
    if len(sizes) < _MIN_STARS:
        return None
    smallest = sizes[: (len(sizes) + 1) // 2]
    alike = np.searchsorted(sizes, smallest * 1.1) - np.arange(len(smallest))
    # Where stars are few, galaxies of one size can outnumber them: take the first pile-up.
    onset = smallest[(2.5 * alike >= alike.max()).argmax()]
    first = int(alike[smallest <= 1.25 * onset].argmax())
    return float(np.median(sizes[first : first + alike[first]]))


def _binned(image: Pixels, binning: int) -> Pixels:
    if binning == 1:
        return image
    height, width = (length // binning * binning for length in image.shape)
    rows = sum(image[start:height:binning, :width] for start in range(binning))
    return np.asarray(sum(np.asarray(rows)[:, start::binning] for start in range(binning)))


def _photometry(
    image: Pixels, smoothed: Pixels, peaks: Peaks, places: Places, radius_px: float
) -> tuple[Floats, Floats]:
    """The flux within `radius_px` of each place, and its half-light radius in pixels."""
    flux, size_px = np.empty((2, len(peaks.x)))
    half = int(radius_px) + 2
    side = 2 * half + 1
    for start in range(0, len(flux), _BATCH):
        part = slice(start, start + _BATCH)
        fine_x, fine_y = places[part].real, places[part].imag
        x, y = nearest(fine_x), nearest(fine_y)
        windows = gather(image, x=x, y=y, size=side)
        # Holes are filled from the smoothed image, or failing that with sky.
        holed = np.isnan(windows).any(axis=(1, 2))
        fill = gather(smoothed, x=x[holed], y=y[holed], size=side)
        windows[holed] = np.where(np.isnan(windows[holed]), fill, windows[holed])
        # Each window has its own sky, and in units of its peak no flux unit can underflow.
        windows = (windows - peaks.sky[part, None, None]) / peaks.height[part, None, None]
        stack = np.nan_to_num(windows, copy=False).reshape(-1, side)
        centres = fine_x - x + half, fine_y - y + half + side * np.arange(len(x))
        total = sep.sum_circle(stack, *centres, radius_px, subpix=1)[0]
        limits = np.full(len(x), radius_px)
        size_px[part] = sep.flux_radius(stack, *centres, limits, 0.5, normflux=total, subpix=2)[0]
        flux[part] = total * peaks.height[part]
    return flux, size_px
