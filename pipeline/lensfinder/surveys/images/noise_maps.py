"""Maps of RMS, variance or inverse variance, read as RMS."""

import numpy as np

from lensfinder.io.fits_pixels import Plane, sections
from lensfinder.surveys.images.tiles import Box, Noise
from lensfinder_core.cutting import Pixels

# Euclid marks missing pixels with an RMS of 1e16; no real RMS map spans this ratio.
_HUGE_RMS_RATIO = 1e5
_SAMPLE_ROWS = 16


def holds_noise_itself(plane: Plane) -> bool:
    """Whether it scatters to both sides of zero, as a realisation of noise or an image does.

    A map's own negative values mark missing pixels: they are all alike, or lie close to zero.
    """
    for share in 0.5, 0.25, 0.75:
        start = max(int(share * plane.height) - _SAMPLE_ROWS, 0)
        parts = sections(plane, start, min(start + _SAMPLE_ROWS, plane.height))
        values = np.concatenate([p.values[np.abs(p.values) > p.rounding] for p in parts])
        below, above = -values[values < 0].astype(float), values[values > 0]
        if len(above):
            if len(below) < 0.2 * len(values):
                return False
            low, high = np.quantile(below, [0.25, 0.75])
            return bool(high > 2 * low and high > 0.1 * np.quantile(above, 0.9))
    return False


def read_rms(noise: Noise, box: Box) -> Pixels:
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
