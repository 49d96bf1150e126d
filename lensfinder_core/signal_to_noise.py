"""How clearly a stamp shows its object, in a measure that no flux unit or resampling changes."""

import numpy as np

from lensfinder_core.cutting import Floats, Pixels

# Sums over cells of this side have nearly independent noise, even in a resampled image.
_CELL_PX, _CELLS = 4, 25


def signal_to_noise(stamps: Pixels) -> Floats:
    """Of the central 12 x 12 pixels of (N, band, 101, 101) stamps, over all bands."""
    count, bands = stamps.shape[:2]
    rows = stamps[:, :, : _CELL_PX * _CELLS].reshape(count, bands, _CELLS, _CELL_PX, -1).sum(axis=3)
    cells = np.add.reduce(
        [rows[..., start : _CELL_PX * _CELLS : _CELL_PX] for start in range(_CELL_PX)]
    )
    sky = _median(cells[:, :, ::3, ::2])
    # From the steps between cells, so that the slope of a galaxy counts little.
    noise = 1.048 * _median(np.abs(np.diff(cells, axis=2)))
    middle = slice(_CELLS // 2 - 1, _CELLS // 2 + 2)
    light = np.nansum(cells[:, :, middle, middle] - sky[..., None, None], axis=(2, 3))
    ratios = np.divide(light, 3 * noise, out=np.zeros((count, bands)), where=noise > 0)
    return np.asarray(np.linalg.norm(ratios.clip(min=0), axis=1))


def _median(cells: Pixels) -> Pixels:
    return quantile(cells.reshape(*cells.shape[:2], cells.shape[2] * cells.shape[3]), 0.5)


def quantile(samples: Pixels, share: float) -> Pixels:
    """Along the last axis, ignoring NaN. `np.nanquantile` would loop over the others in Python."""
    ordered = np.sort(samples, axis=-1)
    at = share * np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    return np.take_along_axis(ordered, at.astype(int), axis=-1)[..., 0]
