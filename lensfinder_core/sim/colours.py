"""Broad-band colours by type and redshift: smooth, approximate tracks with scatter."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from lensfinder_core.bands import BAND_NM
from lensfinder_core.sim.canvas import Canvas, flux_of
from lensfinder_core.sim.draws import Bound, Draws

_SIMULATED_BANDS = ("u", "g", "r", "VIS", "i", "z", "Y", "J", "H", "K")
WAVELENGTHS_NM = {band.lower(): BAND_NM[band] for band in _SIMULATED_BANDS}

# AB magnitudes less that in r, at u, g, r, i, z, J and H.
_KNOTS_NM = (355.0, 475.0, 620.0, 760.0, 900.0, 1250.0, 1650.0)
_TRACKS = {
    "passive": {
        0.0: (2.5, 0.75, 0, -0.38, -0.65, -1.0, -1.2),
        0.2: (3.05, 1.15, 0, -0.46, -0.8, -1.25, -1.5),
        0.4: (3.4, 1.7, 0, -0.65, -1.05, -1.6, -2.0),
        0.6: (3.1, 1.75, 0, -1.1, -1.55, -2.2, -2.6),
        0.8: (2.6, 1.6, 0, -1.25, -2.0, -2.8, -3.2),
        1.4: (1.4, 0.9, 0, -0.9, -1.7, -3.3, -3.9),
    },
    "star-forming": {
        0.0: (1.3, 0.33, 0, -0.18, -0.28, -0.4, -0.45),
        0.3: (1.5, 0.62, 0, -0.2, -0.38, -0.5, -0.6),
        0.6: (1.15, 0.68, 0, -0.38, -0.48, -0.7, -0.8),
        1.0: (0.62, 0.33, 0, -0.5, -0.72, -0.9, -1.0),
        1.5: (0.3, 0.1, 0, -0.22, -0.5, -0.95, -1.05),
        2.2: (0.6, 0.12, 0, -0.05, -0.12, -0.6, -0.85),
        3.0: (2.0, 0.42, 0, -0.1, -0.15, -0.25, -0.6),
        4.0: (4.4, 1.4, 0, -0.2, -0.25, -0.3, -0.45),
    },
    # Along this track the variable runs from hot stars to cool ones.
    "star": {
        0.0: (0.9, 0.0, 0, 0.05, 0.1, 0.4, 0.8),
        1.0: (1.7, 0.45, 0, -0.17, -0.22, -0.2, 0.0),
        2.5: (3.8, 1.3, 0, -0.55, -0.85, -1.2, -1.3),
        4.0: (4.1, 1.5, 0, -1.5, -2.3, -2.9, -2.9),
    },
}
_STEPS_PER_UNIT = 50
_LAST = 4.0


def galaxy_fluxes(
    draws: Draws, canvas: Canvas, *, mag: Tensor, redshift: Tensor, age: Bound
) -> Tensor:
    """(N, B, 1, 1) fluxes for r magnitudes; `age` runs from 0, star-forming, to 1, passive."""
    young = _look_up("star-forming", canvas, redshift)
    old = _look_up("passive", canvas, redshift)
    return flux_of(mag + young + (old - young) * age + _tilt(draws, canvas))


def star_fluxes(draws: Draws, canvas: Canvas, *, mag: Tensor) -> Tensor:
    return flux_of(mag + _look_up("star", canvas, draws.uniform(0, _LAST)) + _tilt(draws, canvas))


def redshift_of(draws: Draws, mag: Tensor) -> Tensor:
    """Fainter galaxies lie farther away, with a wide scatter."""
    return draws.log_normal(0.36 * torch.exp(0.23 * (mag - 20)), 0.3).clamp(max=3.0)


def _tilt(draws: Draws, canvas: Canvas) -> Tensor:
    """Dust and metallicity, as a slope with wavelength."""
    slope = torch.tensor(canvas.wavelengths_nm, device=draws.device).div(620).log()
    return draws.normal(0.0, 0.22) * slope.view(-1, 1, 1)


def _look_up(track: str, canvas: Canvas, position: Tensor) -> Tensor:
    rows = (position.flatten().clamp(0, _LAST) * _STEPS_PER_UNIT).round().long()
    return _table(track, canvas.wavelengths_nm, position.device)[rows]


@cache
def _table(track: str, wavelengths_nm: tuple[float, ...], device: torch.device) -> Tensor:
    knots = _TRACKS[track]
    by_band = np.array([np.interp(wavelengths_nm, _KNOTS_NM, row) for row in knots.values()])
    grid = np.linspace(0, _LAST, int(_LAST * _STEPS_PER_UNIT) + 1)
    table = np.stack([np.interp(grid, list(knots), band) for band in by_band.T], 1)
    return torch.tensor(table[..., None, None], dtype=torch.float32, device=device)
