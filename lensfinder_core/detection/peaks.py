"""Significant peaks of a smoothed image, each judged against the sky and noise around it."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lensfinder_core.cutting import Floats, Indices, Pixels, gather
from lensfinder_core.detection.edges import edge_maxima

# Binomial weights: a Gaussian with a sigma of 1.4 px, near the PSF of a well-sampled image.
_KERNEL = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1], np.float32) / 256
_KERNEL_PX = len(_KERNEL) // 2
# The sky and noise of a peak come from a lattice of samples this far to either side.
_SKY_PX = 42
REACH_PX = _SKY_PX + _KERNEL_PX
# Samples this far apart have independent noise, even in a resampled image.
_LAG_PX = 6
# The spacing of a lattice's rows and columns.
_SPARSE, _DENSE = (21, 6), (3, 3)
# A peak must stand clear of every path to higher ground, by this much within this distance.
_PROMINENCE_SIGMA, _PROMINENCE_SHARE, _PROMINENCE_PX = 3.0, 0.05, 15
# Where part of the lattice has no data, a neighbouring tile may know better: ask for more.
_PARTIAL_LATTICE_FACTOR = 1.3
# On the edge half of the kernel has no pixels of its own.
_EDGE_NOISE_FACTOR = 1.5
_MIN_COVERAGE = 0.1
# Work is done in pieces that stay in cache: rows and columns, pixels, and peaks.
_PATCH, _STRIP_PX, _BATCH = (120, 504), 1 << 16, 512


@dataclass(frozen=True)
class Peaks:
    """Pixels that are brighter than all around them. `height` and `noise` are smoothed."""

    x: Indices
    y: Indices
    height: Pixels
    sky: Pixels
    noise: Pixels
    on_edge: NDArray[np.bool_]

    def __getitem__(self, rows: Indices | NDArray[np.bool_]) -> Peaks:
        return Peaks(*(column[rows] for column in vars(self).values()))


def smooth(image: Pixels) -> tuple[Pixels, Pixels | None]:
    """The smoothed image, and how much invalid pixels raise its noise (None if it has none)."""
    smoothed, noise = np.empty(image.shape, np.float32), None
    for y, x in itertools.product(*map(range, (0, 0), image.shape, _PATCH, strict=True)):
        core = np.s_[y : y + _PATCH[0], x : x + _PATCH[1]]
        patch = _with_rim(image, y, x)
        if not (invalid := np.isnan(patch)).any():
            smoothed[core] = _convolve(patch)
            continue
        coverage = _convolve((~invalid).astype(np.float32))
        coverage[coverage < _MIN_COVERAGE] = np.nan
        patch[invalid] = 0
        smoothed[core] = _convolve(patch) / coverage
        noise = np.ones(image.shape, np.float32) if noise is None else noise
        noise[core] = coverage**-0.5
    return smoothed, noise


def find_peaks(
    image: Pixels, smoothed: Pixels, relative_noise: Pixels | None, threshold_sigma: float
) -> Peaks:
    """Peaks above the local sky. `relative_noise` says, in any unit, where noise is higher."""
    inner, outer = _local_maxima(smoothed), edge_maxima(image, smoothed)
    y, x = np.divmod(np.union1d(inner, outer), smoothed.shape[1])
    # Nearly all maxima are noise, and a sparse lattice is enough to see that.
    sky, noise, whole = _surroundings(smoothed, x, y, _SPARSE)
    likely = ~whole | (smoothed[y, x] - sky > 0.4 * threshold_sigma * noise)
    x, y = x[likely], y[likely]
    sky, noise, whole = _surroundings(smoothed, x, y, _DENSE)
    if relative_noise is not None:
        usual = _median(_lattice(relative_noise, x, y, _SPARSE))[0]
        noise = noise * np.fmax(relative_noise[y, x] / usual, 1)
    on_edge = np.isin(y * smoothed.shape[1] + x, outer)
    noise[on_edge] *= _EDGE_NOISE_FACTOR
    height = smoothed[y, x] - sky
    found = height > threshold_sigma * noise * np.where(whole, 1, _PARTIAL_LATTICE_FACTOR)
    needed = np.maximum(_PROMINENCE_SIGMA * noise, _PROMINENCE_SHARE * height)
    prominence = _prominence(image, smoothed, x[found], y[found], on_edge[found])
    found[found] = prominence > needed[found]
    return Peaks(x, y, height, sky, noise, on_edge)[found]


def refine(smoothed: Pixels, *, x: Indices, y: Indices) -> tuple[Floats, Floats]:
    """The top of the parabola through each peak and its neighbours, within the peak's pixel."""

    around = gather(smoothed, x=x, y=y, size=3)

    def shift(line: Pixels) -> Floats:
        rise, fall = line[:, 1] - line[:, 0], line[:, 1] - line[:, 2]
        with np.errstate(invalid="ignore", divide="ignore"):
            offset = np.nan_to_num(0.5 * (rise - fall) / (rise + fall))
        return np.asarray(offset.clip(-0.499, 0.499), np.float64)

    return x + shift(around[:, 1]), y + shift(around[:, :, 1])


def _with_rim(image: Pixels, y: int, x: int) -> Pixels:
    """A copy of the patch at (x, y) and what the kernel needs around it, mirrored at the edges."""
    wanted = [
        (start - _KERNEL_PX, min(start + side, length) + _KERNEL_PX, length)
        for start, side, length in zip((y, x), _PATCH, image.shape, strict=True)
    ]
    part = image[tuple(slice(max(low, 0), high) for low, high, _ in wanted)]
    beyond = [(max(-low, 0), max(high - length, 0)) for low, high, length in wanted]
    return np.pad(part, beyond, mode="symmetric") if np.any(beyond) else part.copy()


def _convolve(patch: Pixels) -> Pixels:
    """The patch without its rim. The second pass takes it as one row, for NumPy's sake."""
    down = _filter_rows(patch)
    down.ravel()[: -2 * _KERNEL_PX] = _filter_rows(down.ravel())
    return down[:, : -2 * _KERNEL_PX]


def _filter_rows(padded: Pixels) -> Pixels:
    count = len(padded) - 2 * _KERNEL_PX
    total: Pixels = padded[_KERNEL_PX:][:count] * _KERNEL[_KERNEL_PX]
    for offset in range(_KERNEL_PX):
        pair = padded[offset:][:count] + padded[2 * _KERNEL_PX - offset :][:count]
        pair *= _KERNEL[offset]
        total += pair
    return total


def _local_maxima(image: Pixels) -> Indices:
    """Flat indices. Of equal neighbours, as on a saturated top, the first counts."""
    height, width = image.shape
    flat, found = image.ravel(), [np.empty(0, np.int64)]
    first, last = width + 1, (height - 1) * width - 1
    for start in range(first, last, _STRIP_PX):
        count = min(_STRIP_PX, last - start)
        centre, left, right, below, above = (
            flat[start + step :][:count] for step in (0, -1, 1, -width, width)
        )
        ridge = (centre > left) & (centre >= right) & (centre > below) & (centre >= above)
        at = np.flatnonzero(ridge) + start
        top = flat[at]
        highest = (top > flat[at - width - 1]) & (top > flat[at - width + 1])
        found.append(at[highest & (top >= flat[at + width - 1]) & (top >= flat[at + width + 1])])
    at = np.concatenate(found)
    return np.asarray(at[(at % width > 0) & (at % width < width - 1)])


def _lattice(image: Pixels, x: Indices, y: Indices, stride: tuple[int, int]) -> Pixels:
    """(N, rows, columns) samples around each position, NaN beyond the image."""
    down, across = (np.arange(-_SKY_PX, _SKY_PX + 1, step) for step in stride)
    height, width = image.shape
    offsets = (down[:, None] * width + across).ravel()
    samples: Pixels = image.ravel().take((y * width + x)[:, None] + offsets, mode="clip")
    samples = samples.reshape(len(x), len(down), len(across))
    inside = (np.minimum(x, y) >= _SKY_PX) & (x < width - _SKY_PX) & (y < height - _SKY_PX)
    if not inside.all():
        rows, columns = y[~inside, None, None] + down[:, None], x[~inside, None, None] + across
        beyond = ((rows < 0) | (rows >= height)) | ((columns < 0) | (columns >= width))
        samples[~inside] = np.where(beyond, np.float32(np.nan), samples[~inside])
    return samples


def _surroundings(
    smoothed: Pixels, x: Indices, y: Indices, stride: tuple[int, int]
) -> tuple[Pixels, Pixels, NDArray[np.bool_]]:
    """The sky and noise around each position, and whether all of its lattice had data.

    The noise is measured after smoothing, so correlated pixels are allowed for, and from
    second differences, so the slope of a galaxy or of the sky does not count. Taking the
    worse of the two axes keeps bad columns and rows from passing as strings of sources.
    """
    sky, noise, whole = *np.empty((2, len(x)), np.float32), np.empty(len(x), np.bool_)
    lag = _LAG_PX // stride[1]
    count = _STRIP_PX // math.prod(2 * _SKY_PX // step + 1 for step in stride)
    for start in range(0, len(x), count):
        part = slice(start, start + count)
        samples = _lattice(smoothed, x[part], y[part], stride)
        sky[part], whole[part] = _median(samples)
        bends = [
            _median(np.abs(s[:, 2 * lag :] - 2 * s[:, lag:-lag] + s[:, : -2 * lag]))[0]
            for s in (samples, samples.swapaxes(1, 2))[: 1 + (stride == _DENSE)]
        ]
        noise[part] = np.fmax.reduce(bends) * (1.4826 / np.sqrt(6))
    return sky, np.maximum(noise, 1e-6 * np.abs(sky)), whole


def _median(samples: Pixels) -> tuple[Pixels, NDArray[np.bool_]]:
    """The median of each lattice, ignoring NaN, and whether it has none."""
    ordered = np.sort(samples.reshape(len(samples), samples.shape[1] * samples.shape[2]), axis=1)
    valid = np.full(len(ordered), ordered.shape[1])
    partial = np.isnan(ordered[:, -1])
    valid[partial] = (~np.isnan(ordered[partial])).sum(axis=1)
    middle: Pixels = ordered[np.arange(len(ordered)), valid // 2]
    return middle, ~partial


def _prominence(
    image: Pixels, smoothed: Pixels, x: Indices, y: Indices, on_edge: NDArray[np.bool_]
) -> Pixels:
    """How far one must descend, at least, to leave each peak for higher ground."""
    offsets = np.arange(-_PROMINENCE_PX, _PROMINENCE_PX + 1)
    ring = np.rint(np.hypot(offsets, offsets[:, None])).ravel()
    order = np.argsort(ring)[: (ring <= _PROMINENCE_PX).sum()]
    starts = np.searchsorted(ring[order], np.arange(_PROMINENCE_PX + 1))
    prominence = np.empty(len(x), np.float32)
    for start in range(0, len(x), _BATCH):
        part = slice(start, start + _BATCH)
        windows = gather(smoothed, x=x[part], y=y[part], size=len(offsets))
        # Smoothing carries a slope on into the blank beyond the edge, which is no higher ground.
        edge = on_edge[part]
        blank = np.isnan(gather(image, x=x[part][edge], y=y[part][edge], size=len(offsets)))
        windows[edge] = np.where(blank, np.nan, windows[edge])
        tops = np.fmax.reduceat(windows.reshape(len(windows), -1)[:, order], starts, axis=1)
        beyond_higher = np.logical_or.accumulate(tops > tops[:, :1], axis=1)
        prominence[part] = tops[:, 0] - np.nanmin(np.where(beyond_higher, np.inf, tops), axis=1)
    return prominence
