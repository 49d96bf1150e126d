"""Where to start: light that is left over, traced back through a mass to see where it meets."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lensfinder_core.modelling.profiles import Array, Rays
from lensfinder_core.modelling.solver import Solution

_CELLS = 32


class Focus(NamedTuple):
    """A round source that would explain some of the residual."""

    signal_to_noise: float
    mass: Array
    x: float
    y: float
    sigma: float

    def is_like(self, other: Focus) -> bool:
        apart = np.hypot(self.x - other.x, self.y - other.y) / self.mass[0]
        return bool(abs(np.log(self.mass[0] / other.mass[0])) < 0.1 and apart < 0.2)


class Residual:
    """What a solution leaves in all its bands, with bright neighbours toned down."""

    def __init__(self, solution: Solution) -> None:
        parts = []
        for band in solution.bands:
            signal = 3 * np.arcsinh(band.residual / np.sqrt(band.variance) / 3)
            parts.append(np.array([band.frame.x, band.frame.y, signal]))
        self.x, self.y, self.signal = np.hstack(parts)

    def peaks(self, sigma: float, least: float) -> Array:
        """(x, y) of the blobs of about this width and at least this S/N, the clearest first."""
        cell = sigma / 1.5
        half = int(max(abs(self.x).max(), abs(self.y).max()) / cell) + 1
        (match,) = self._matched(self.x / cell, self.y / cell, 2 * half + 1, np.array([1.5]))
        rows, columns = np.nonzero(match >= ndimage.maximum_filter(match, 5).clip(least))
        places = np.transpose([columns, rows])[np.argsort(-match[rows, columns])]
        return np.asarray((places - half) * cell)

    def foci(self, mass: Array, radii: Iterable[float], least_sigma: float) -> list[Focus]:
        """For `mass` scaled to each Einstein radius, the source that a matched filter finds."""
        beta_x, beta_y = Rays(
            [1, *mass[1:3].tolist(), 0, 0, *mass[5:].tolist()], self.x, self.y
        ).beta
        bent_x, bent_y = self.x - beta_x, self.y - beta_y
        base_x, base_y = Rays([0, *mass[1:].tolist()], self.x, self.y).beta
        base_x, base_y = base_x - float(mass[5]), base_y - float(mass[6])
        cells, found = np.arange(_CELLS), []
        for radius in map(float, radii):
            # Farther out than the Einstein radius, a source has one image.
            cell = 2 * radius / _CELLS
            column, row = (base_x - radius * bent_x) / cell, (base_y - radius * bent_y) / cell
            sigmas = max(least_sigma, 0.8 * cell) * np.array([1.0, 2.0])
            match = self._matched(column, row, _CELLS, sigmas / cell)
            offsets = (cells + 0.5 - _CELLS / 2) * cell
            match *= np.hypot(offsets, offsets[:, None]) < 0.8 * radius
            size, j, i = np.unravel_index(match.argmax(), match.shape)
            x, y = mass[5] + offsets[i], mass[6] + offsets[j]
            found.append(Focus(match.max(), np.array([radius, *mass[1:]]), x, y, sigmas[size]))
        return found

    def _matched(self, x: Array, y: Array, side: int, sigmas: Array) -> Array:
        """The S/N of a Gaussian of each width in each cell, if the pixels were at (x, y) cells."""
        column, row = ((at + (side / 2 + 1)).clip(0, side + 1).astype(np.intp) for at in (x, y))
        index, shape = row * (side + 2) + column, (side + 2, side + 2)
        total, count = (
            np.bincount(index, weights, shape[0] ** 2).reshape(shape)[1:-1, 1:-1]
            for weights in (self.signal, None)
        )
        apart = np.subtract.outer(np.arange(side), np.arange(side)) / sigmas[:, None, None]
        kernel = np.exp(-0.5 * (apart**2).clip(max=60))
        return np.asarray(kernel @ total @ kernel / np.sqrt(kernel**2 @ count @ kernel**2 + 1))
