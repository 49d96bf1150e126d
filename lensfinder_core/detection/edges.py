"""Peaks on the edge of an image's data, where a galaxy on the seam of two tiles has its own."""

import numpy as np

from lensfinder_core.cutting import Indices, Pixels


def edge_maxima(image: Pixels, smoothed: Pixels) -> Indices:
    """The flat indices of outermost valid pixels that are brighter than their valid neighbours.

    The rim of a hole is no edge: around a masked star it would hold nothing but the star's wings.
    """
    height, width = image.shape
    rows, columns = np.arange(height), np.arange(width)
    left, right = _first_valid(image), width - 1 - _first_valid(image[:, ::-1])
    bottom, top = _first_valid(image.T), height - 1 - _first_valid(image[::-1].T)
    y, x = (
        np.concatenate([rows, rows, bottom, top]),
        np.concatenate([left, right, columns, columns]),
    )
    down, across = np.indices((3, 3)).reshape(2, 9) - 1
    near_y, near_x = y[:, None] + down, x[:, None] + across
    at = near_y.clip(0, height - 1), near_x.clip(0, width - 1)
    valid = (at[0] == near_y) & (at[1] == near_x) & ~np.isnan(image[at])
    around = np.where(valid, smoothed[at], -np.inf)
    return np.unique((y * width + x)[around.argmax(axis=1) == 4])


def _first_valid(image: Pixels) -> Indices:
    """The first valid column of each row, or 0."""
    first = np.zeros(len(image), np.int64)
    blank = np.flatnonzero(np.isnan(image[:, 0]))
    first[blank] = np.isnan(image[blank]).argmin(axis=1)
    return first
