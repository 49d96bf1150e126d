"""Windows of an image, in NumPy. `resampling` cuts whole stamps, on any device.

Positions are 0-based pixel coordinates. NaN marks a pixel without data, in and out, and
whatever lies beyond the image is NaN.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lensfinder_core import STAMP_PX

Pixels = NDArray[np.float32]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_GAP_CELL_PX = 16


class Placement(NamedTuple):
    """Stamps centred on (x, y) of an image.

    `matrices` (N, 2, 2) turn an (x, y) offset in a stamp into one in the image. `step` is the
    diagonal that most of them have; it may be negative.
    """

    image: Pixels
    x: Floats
    y: Floats
    matrices: Floats
    step: tuple[float, float]


def nearest(position: Floats) -> Indices:
    """The pixel that holds each position."""
    return np.floor(position + 0.5).astype(np.int64)


def gather(image: Pixels, *, x: Indices, y: Indices, size: int = STAMP_PX) -> Pixels:
    """Copy the (N, size, size) windows whose pixel `size // 2` is (x, y)."""
    height, width = image.shape
    left, bottom = x - size // 2, y - size // 2
    if min(height, width) >= size:
        inner_left, inner_bottom = left.clip(0, width - size), bottom.clip(0, height - size)
        windows: Pixels = sliding_window_view(image, (size, size))[inner_bottom, inner_left]
        overhanging = np.flatnonzero((inner_left != left) | (inner_bottom != bottom))
    else:
        windows, overhanging = np.empty((len(x), size, size), np.float32), np.arange(len(x))
    for index in overhanging:
        _copy_window(image, int(left[index]), int(bottom[index]), windows[index])
    return windows


def _copy_window(image: Pixels, x0: int, y0: int, window: Pixels) -> None:
    size = len(window)
    part = image[max(y0, 0) : max(y0 + size, 0), max(x0, 0) : max(x0 + size, 0)]
    if part.shape == window.shape:
        window[...] = part
    else:
        window[...] = np.nan
        window[max(-y0, 0) :, max(-x0, 0) :][: len(part), : part.shape[1]] = part


def near_gaps(image: Pixels, *, x: Indices, y: Indices, reaches: Indices) -> NDArray[np.bool_]:
    """True for each window about (x, y) that holds a NaN, and for some that only come close."""
    (height, width), side = image.shape, _GAP_CELL_PX
    outside = (np.minimum(x, y) < reaches) | (x + reaches >= width) | (y + reaches >= height)
    if outside.all():
        return np.asarray(outside)
    lowest, highest = (y - reaches)[~outside].min(), (y + reaches)[~outside].max()
    # A maximum is NaN if any of its values is.
    strips = np.array(
        [image[at : at + side].max(axis=0) for at in range(lowest, highest + 1, side)]
    )
    cells = np.isnan(np.maximum.reduceat(strips, np.arange(0, width, side), axis=1))
    sums = np.pad(cells.cumsum(axis=0).cumsum(axis=1), (1, 0))
    (left, right), (bottom, top) = (
        np.clip([(at - reaches) // side, (at + reaches) // side + 1], 0, count)
        for at, count in ((x, cells.shape[1]), (y - lowest, cells.shape[0]))
    )
    holes = sums[top, right] - sums[top, left] - sums[bottom, right] + sums[bottom, left]
    return np.asarray(outside | (holes > 0))


def reach_px(step: float, side: int = STAMP_PX) -> int:
    """How far from its centre a stamp with this step, and no rotation, reads the image."""
    return int(np.ceil(abs(step) * (side // 2) + 2 * max(abs(step), 1) + 0.5))


def without_blank_bands(pixels: Pixels) -> tuple[Pixels, list[bool] | None]:
    """Stamps less the bands that none of them has, and which bands those left are, if not all."""
    held = ~np.isnan(np.fmax.reduce(pixels, axis=(0, 2, 3)))
    return (pixels[:, held], held.tolist()) if held.any() and not held.all() else (pixels, None)
