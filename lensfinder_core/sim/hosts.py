"""Which real objects can stand for a lens's galaxy, and their stamps with arcs painted on."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lensfinder_core import STAMP_PX
from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.sim.canvas import Canvas, flux_of
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.injection import draw_lenses, paint_arcs, with_photon_noise
from lensfinder_core.sim.instruments import Conditions
from lensfinder_core.sim.optics import Psf, star_image
from lensfinder_core.sim.populations import Population

# The radii of a core, an aperture and its surroundings, in a stamp's pixels.
_RADII_PX = (2.5, 9.5, 19.5)
# Hosts are wanted in proportion to their S/N between these, since lenses are massive galaxies.
_HOST_SNR = (30.0, 300.0)
# In the aperture. Anything brighter is a saturated star, or too near to be a lens.
_BRIGHTEST_MAG = 17.5
# A galaxy has at most this much of a star's share of light in its core.
_MOST_STARLIKE = 0.8
# A knot in a larger object has more light than this around the aperture, for that within it.
_MOST_AROUND = 1.2


def host_weights(pixels: Tensor, psf: Psf, pixel_scale_arcsec: float) -> NDArray[np.float64]:
    """Up to 1 for a bright galaxy, and 0 for a star or a faint, huge or masked object.

    `pixels` is (N, 1, H, W), in the simulator's flux units.
    """
    star = _sums(torch.from_numpy(star_image(psf, pixel_scale_arcsec, 41))[None])[0]
    sky, noise = measure_background(pixels)
    core, aperture, outer = _sums(pixels[:, 0] - sky[..., None]).T
    snr = aperture / (noise[:, 0] * math.sqrt(math.pi) * _RADII_PX[1])
    fit = (snr > _HOST_SNR[0]) & (aperture < flux_of(torch.tensor(_BRIGHTEST_MAG)))
    fit &= core < _MOST_STARLIKE * star[0] / star[1] * aperture
    fit &= outer - aperture < _MOST_AROUND * aperture
    return torch.where(fit, (snr / _HOST_SNR[1]).clamp(max=1), 0).double().numpy()


def paint(
    draws: Draws,
    canvas: Canvas,
    conditions: Conditions,
    population: Population,
    pixels: Tensor,
    *,
    whole: bool = False,
) -> tuple[Tensor, dict[str, np.ndarray]]:
    """Stamps, in the simulator's flux units, with arcs or `whole` lenses added; and the truth."""
    before = (canvas.size_px - 1) // 2 - STAMP_PX // 2
    after, inner = canvas.size_px - STAMP_PX - before, slice(before, before + STAMP_PX)
    if whole:
        made = draw_lenses(draws, canvas, conditions, population)
    else:
        galaxy = pixels - measure_background(pixels)[0][..., None, None]
        galaxy = functional.pad(galaxy, (before, after, before, after), value=torch.nan)
        made = paint_arcs(draws, canvas, conditions, population, galaxy)
    return pixels + with_photon_noise(draws, made.light[..., inner, inner], conditions), made.truth


def _sums(images: Tensor) -> Tensor:
    half, middle = int(_RADII_PX[-1]), images.shape[-1] // 2
    box = slice(middle - half, middle + half + 1)
    steps = torch.arange(-half, half + 1.0)
    inside = torch.hypot(steps, steps[:, None]) <= torch.tensor(_RADII_PX).view(-1, 1, 1)
    return torch.where(inside, images[:, None, box, box], 0).sum((2, 3))
