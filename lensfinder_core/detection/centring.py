"""Where the deflector lies, for a peak that is a lensed image.

In ordinary seeing one lens in ten has no peak at its deflector, since the arcs outshine it. A small
network, trained on simulations, reads the light around each peak and says whether to move, and
where. It sees every peak before any is scored, so candidates and the null are centred alike.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lensfinder_core.cutting import Floats, Pixels
from lensfinder_core.detection.peaks import Peaks

Places = NDArray[np.complex128]
"""Pixel positions, as x + iy."""

WEIGHTS = Path(__file__).with_suffix(".npz")
"""Written by `python -m lensfinder_core.training.centring`."""
LEAST_PX, FURTHEST_PX = 1.2, 13.0
UNIT_PX = 4.0
_RADII_PX = np.array([1.3, 2.6, 4, 5.4, 6.8, 8.4, 10, 12, 14.3, 17])
_SPOKES = np.exp(2j * np.pi * np.arange(16) / 16)
# Around a fainter peak, noise and the knots of large galaxies pass for rings.
_CLEAR_SIGMA = 15.0
_BATCH = 1024


def deflectors(image: Pixels, smoothed: Pixels, peaks: Peaks, places: Places) -> Places:
    """`places`, with those of lensed images moved to their deflector."""
    found = places.copy()
    clear = np.flatnonzero((peaks.height > _CLEAR_SIGMA * peaks.noise) & ~peaks.on_edge)
    for start in range(0, len(clear), _BATCH):
        rows = clear[start : start + _BATCH]
        some = peaks[rows]
        axes = lopsidedness(smoothed, some, places[rows])
        seen = inputs(image, smoothed, some, places[rows], axes)
        # The mean of an image and its mirror image, in which the offset across the axis flips.
        logit, along, across, _ = (_network(seen) + _network(mirrored(seen)) * [1, 1, -1, 1]).T / 2
        step = UNIT_PX * (along + 1j * across) * axes
        has_data = np.isfinite(_sample(smoothed, places[rows] + step))
        plausible = (np.abs(step) > LEAST_PX) & (np.abs(step) <= FURTHEST_PX) & has_data
        found[rows] += step * (plausible & (logit > 0))
    return found


def lopsidedness(smoothed: Pixels, peaks: Peaks, places: Places) -> Places:
    """The unit vector towards the brighter side. The network sees every peak turned that way."""
    light = _stretched(_sample(smoothed, _grid(places, 1, _RADII_PX[1:6])), peaks)
    return np.asarray(np.exp(1j * np.angle((light * _SPOKES).sum(axis=(1, 2)))))


def inputs(image: Pixels, smoothed: Pixels, peaks: Peaks, places: Places, axes: Places) -> Floats:
    """(N, ring, spoke + 2): the light less each ring's mean, that mean, and the peak's S/N."""
    grid = _grid(places, axes, _RADII_PX)
    sharp, smooth = _sample(image, grid), _sample(smoothed, grid)
    light = _stretched(np.where(np.isnan(sharp), smooth, (sharp + smooth) / 2), peaks)
    mean = light.mean(axis=2, keepdims=True)
    depth = np.log(peaks.height / np.maximum(peaks.noise, 1e-4 * peaks.height))[:, None, None]
    depth = np.broadcast_to((depth - 4) / 3, mean.shape)
    return np.concatenate([2 * (light - mean), mean - 1, depth], axis=2)


def mirrored(seen: Floats) -> Floats:
    spokes = len(_SPOKES)
    return seen[..., [*(-np.arange(spokes) % spokes), spokes, spokes + 1]]


def _grid(places: Places, axes: Places | int, radii_px: Floats) -> Places:
    spokes = np.reshape(axes, (-1, 1, 1)) * np.outer(radii_px, _SPOKES)
    return np.asarray(places[:, None, None] + spokes)


def _sample(image: Pixels, places: Places) -> Floats:
    from scipy.ndimage import map_coordinates

    at = [places.imag, places.real]
    return np.asarray(map_coordinates(image, at, np.float64, order=1, cval=np.nan))


def _stretched(light: Floats, peaks: Peaks) -> Floats:
    share = (light - peaks.sky[:, None, None]) / peaks.height[:, None, None]
    return np.asarray(np.arcsinh(10 * np.nan_to_num(share)))


def _network(seen: Floats) -> Floats:
    """The logit of a move, its two components in `UNIT_PX`, and the log of their error."""
    *hidden, last = _layers()
    values = seen.reshape(-1, len(hidden[0]) - 1)
    for layer in hidden:
        values = values @ layer[:-1] + layer[-1]
        values *= (1 + np.tanh(values / 2)) / 2
    return np.asarray(values @ last[:-1] + last[-1])


@cache
def _layers() -> list[Floats]:
    """Each has its biases as a last row. In 64 bits, no result depends on the rest of its batch."""
    with np.load(WEIGHTS) as stored:
        return [layer.astype(np.float64) for layer in stored.values()]
