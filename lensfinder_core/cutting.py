"""Cut stamps from an image, by copying where the grids agree and by resampling where not.

Positions are 0-based pixel coordinates. NaN marks a pixel without data, in and out, and
whatever lies beyond the image is NaN. Resampling keeps flux.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lensfinder_core import STAMP_PX

Pixels = NDArray[np.float32]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Sub-pixel shifts are rounded to this many steps, so that their weights can be tabulated.
_PHASES = 32
# A resampled pixel needs this share of its weight to come from valid pixels.
_MIN_COVERAGE = 0.6
# The windows of one resampling pass hold about this many pixels, which stay in cache.
_PASS_PX = 250_000
# A rotation that moves the rim of a stamp by less than this is ignored.
_ALIGNED_PX = 0.1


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


def cut(
    image: Pixels,
    *,
    x: Floats,
    y: Floats,
    matrices: Floats,
    step: tuple[float, float],
    out: Pixels | None = None,
) -> Pixels:
    """Stamps (N, 101, 101) centred on (x, y), each by the cheapest method that is exact enough.

    `matrices` (N, 2, 2) turn an (x, y) offset in a stamp into one in the image. `step` is the
    diagonal that most of them have; it may be negative. The stamps go into `out` if it is given.
    """
    drift = np.abs(matrices - np.diag(step)).max(axis=(1, 2)) * (STAMP_PX // 2)
    aligned = drift <= _ALIGNED_PX * max(map(abs, step))
    on_pixel = (np.abs(x - nearest(x)) < 1 / _PHASES) & (np.abs(y - nearest(y)) < 1 / _PHASES)
    copied = aligned & on_pixel & (step == (1.0, 1.0))
    stamps = np.empty((len(x), STAMP_PX, STAMP_PX), np.float32) if out is None else out
    left, bottom = ((nearest(position) - STAMP_PX // 2).tolist() for position in (x, y))
    for row in np.flatnonzero(copied).tolist():
        _copy_window(image, left[row], bottom[row], stamps[row])
    scaled = aligned & ~copied
    if scaled.any():
        stamps[scaled] = _rescale(image, x[scaled], y[scaled], step)
    for index in np.flatnonzero(~aligned):
        stamps[index] = _warp(image, x[index], y[index], matrices[index])
    return stamps


def reach_px(step: float) -> int:
    """How far from its centre a stamp with this step, and no rotation, reads the image."""
    return int(np.ceil(abs(step) * (STAMP_PX // 2) + 2 * max(abs(step), 1) + 0.5))


@lru_cache(maxsize=8 * _PHASES)
def _weights(step: float, reach: int, phase: int) -> Pixels:
    """The (101, window) matrix of a cubic kernel, widened where it must also average."""
    centres = (np.arange(STAMP_PX) - STAMP_PX // 2) * step + phase / _PHASES
    t = np.abs(np.arange(-reach, reach + 1) - centres[:, None]) / max(abs(step), 1)
    kernel = np.where(t < 1, (1.5 * t - 2.5) * t**2 + 1, -0.5 * (t - 1) * (t - 2) ** 2) * (t < 2)
    weights: Pixels = (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)
    return weights


def _rescale(image: Pixels, x: Floats, y: Floats, step: tuple[float, float]) -> Pixels:
    """Shift and scale along each axis, as two matrix products for each stamp."""
    reach = max(map(reach_px, step))
    column, row = nearest(x), nearest(y)
    phase_x, phase_y = nearest((x - column) * _PHASES), nearest((y - row) * _PHASES)
    stamps = np.empty((len(x), STAMP_PX, STAMP_PX), np.float32)
    count = max(_PASS_PX // (2 * reach + 1) ** 2, 1)
    for start in range(0, len(x), count):
        part = slice(start, start + count)
        windows = gather(image, x=column[part], y=row[part], size=2 * reach + 1)
        for index, window in enumerate(windows, start):
            across = _weights(step[0], reach, int(phase_x[index])).T
            down = _weights(step[1], reach, int(phase_y[index]))
            stamps[index] = down @ window @ across
            # One NaN in the window has made every pixel of the product NaN.
            if np.isnan(stamps[index, 0, 0]):
                valid = ~np.isnan(window)
                total = down @ np.where(valid, window, 0) @ across
                stamps[index] = _mean(total, down @ valid.astype(np.float32) @ across)
    stamps *= abs(step[0] * step[1])
    return stamps


def _warp(image: Pixels, x: float, y: float, matrix: Floats) -> Pixels:
    """Resample one stamp through any linear map, averaging sub-samples where it shrinks."""
    from scipy.ndimage import affine_transform

    area = abs(float(np.linalg.det(matrix)))
    fine = max(int(np.ceil(np.sqrt(area) - 0.05)), 1)
    reach = reach_px(np.abs(matrix).sum(axis=1).max())
    centre = nearest(np.array([y, x]))
    window = gather(image, x=centre[1:], y=centre[:1], size=2 * reach + 1)[0]
    size, linear = STAMP_PX * fine, matrix[::-1, ::-1] / fine
    offset = np.array([y, x]) - centre + reach - linear @ np.full(2, (size - 1) / 2)

    def sample(plane: Pixels) -> Pixels:
        samples: Pixels = affine_transform(plane, linear, offset, (size, size), order=1)
        return np.asarray(samples.reshape(STAMP_PX, fine, STAMP_PX, fine).mean(axis=(1, 3)))

    valid = ~np.isnan(window)
    if valid.all():
        return sample(window) * np.float32(area)
    total = sample(np.where(valid, window, 0))
    return _mean(total, sample(valid.astype(np.float32))) * np.float32(area)


def _mean(total: Pixels, coverage: Pixels) -> Pixels:
    divisor = np.where(coverage >= _MIN_COVERAGE, coverage, np.float32(np.nan))
    return np.asarray(total / divisor, np.float32)
