"""The noise that `background.measure_background` gives, in NumPy.

Commands that only show stamps need no more, and are spared the slow import of PyTorch.
"""

import numpy as np
from numpy.typing import NDArray

FEWEST_SAMPLES = 8
HALF_NORMAL_MEDIAN = 0.6745
# The samples of this many images stay in cache through all the steps.
_PASS_IMAGES = 32


def stamp_noise(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """(N, B) for (N, B, y, x) stamps; NaN where there is no noise to measure."""
    images = pixels.reshape(-1, *pixels.shape[2:])
    down, across = (slice((side - 1) // 2 % 3, None, 3) for side in images.shape[1:])
    medians = np.empty(len(images), np.float32)
    for start in range(0, len(images), _PASS_IMAGES):
        part = slice(start, start + _PASS_IMAGES)
        with np.errstate(over="ignore", invalid="ignore"):
            medians[part] = _median(_bends(np.ascontiguousarray(images[part, down, across])))
    return (medians / np.float32(6 * HALF_NORMAL_MEDIAN)).reshape(pixels.shape[:2])


def _bends(grid: NDArray[np.float32]) -> NDArray[np.float32]:
    """The sizes of the second differences along both axes, a row for each image."""
    count, height, width = grid.shape
    # Along flat rows NumPy's loops are long. What wraps around an edge is left out at the end.
    bends = grid.reshape(count, -1)
    for lag in (width, 1):
        middle = bends[:, lag:-lag]
        bends = bends[:, : -2 * lag] + bends[:, 2 * lag :]
        bends -= middle + middle
    sizes = np.empty((count, height - 2, width), np.float32)
    np.abs(bends, out=sizes.reshape(count, -1)[:, :-2])
    return sizes[:, :, :-2].reshape(count, -1)


def _median(sizes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of the finite sizes above zero: constant padding must not count as quiet sky."""
    sizes.sort()
    first, count = np.zeros(len(sizes), int), np.full(len(sizes), sizes.shape[1])
    (partial,) = ((sizes[:, 0] == 0) | ~np.isfinite(sizes[:, -1])).nonzero()
    first[partial] = (sizes[partial] == 0).sum(axis=1)
    count[partial] = np.isfinite(sizes[partial]).sum(axis=1) - first[partial]
    middle = sizes[np.arange(len(sizes)), (first + count // 2).clip(max=sizes.shape[1] - 1)]
    return np.where(count < FEWEST_SAMPLES, np.float32(np.nan), middle)


def quantile(samples: NDArray[np.float32], share: float, fewest: int = 1) -> NDArray[np.float32]:
    """Of the finite samples along the last axis; NaN if there are under `fewest`.

    `np.nanquantile` would loop over the other axes in Python.
    """
    rows, size = samples.reshape(-1, samples.shape[-1]), samples.shape[-1]
    # Selecting takes half as long as sorting, but only one place can be asked of all the rows.
    place = int(np.float32(size) * share)
    found = np.partition(rows, place)[:, place].copy()
    finite = np.isfinite(rows)
    (partial,) = (~finite.all(axis=1) | (size < fewest)).nonzero()
    if len(partial):
        count = finite[partial].sum(axis=1)
        ordered, places = np.sort(rows[partial]), (count.astype(np.float32) * share).astype(int)
        found[partial] = np.where(count < fewest, np.nan, ordered[range(len(partial)), places])
    return found.reshape(samples.shape[:-1])
