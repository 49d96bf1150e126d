"""A stamp in polar coordinates about its galaxy: the input of the shipped committees.

Arcs lie along one axis there and spiral arms slant, wherever on the circle they are. A small
network learns that many times faster than it learns what "tangential" means on a square grid.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core import preprocessing
from lensfinder_core.arithmetic import signed_asinh
from lensfinder_core.nets.regressor_polar import GALAXY_SCATTER, find_centre

VERSION = "polar-asinh-1"
ANGLES, RINGS = 64, 33

_REACH_PX = 5
_OUTERMOST_PX = 47
_MARGIN_PX = preprocessing.INPUT_PX // 2 - _REACH_PX - 2
_MIDDLE = slice(_MARGIN_PX, -_MARGIN_PX)


def polar(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps, NaN where invalid, to (N, channel, angle, ring).

    The channels are the stack of all bands, its fine detail, what no ellipse explains, the ring's
    number, and a colour for each band if there are several.
    """
    square = preprocessing.preprocess(pixels)
    middle = square[:, :1, _MIDDLE, _MIDDLE] * 2
    centre = find_centre(middle, torch.ones_like(middle), _REACH_PX)
    places, per_px = _grid(pixels.device)
    offsets = centre.repeat(1, RINGS)[:, None]
    grid = torch.addcmul(places.flatten(1), per_px.flatten(1), offsets).unflatten(2, (RINGS, 2))
    sampled = functional.grid_sample(square, grid, align_corners=True)
    contrast = unexplained(sampled[:, :1] * 2)
    return torch.cat([sampled[:, :2], contrast, ring_numbers(contrast), sampled[:, 2:]], 1)


def ring_numbers(like: Tensor) -> Tensor:
    """A channel from -1 to 1, as a convolution cannot otherwise tell how far out it is."""
    return torch.linspace(-1, 1, like.shape[-1], device=like.device).expand_as(like)


def unexplained(light: Tensor, noise: Tensor | float = 1.0) -> Tensor:
    """The contrast with harmonics 0, 2 and 4 of each ring, which are fitted under the arcs.

    `light` is asinh(sigmas / 2), and `noise` that of a cell in sigmas.
    """
    waves = _harmonics(light.shape[2], light.device)
    with torch.autocast(light.device.type, enabled=False):
        spread = scatter(light, noise)
        galaxy = waves @ (waves.T @ light)
        for _ in range(2):
            galaxy = waves @ (waves.T @ torch.minimum(light, galaxy.add_(spread)))
    return signed_asinh(galaxy.neg_().add_(light).div_(2 * spread))


def scatter(light: Tensor, noise: Tensor | float) -> Tensor:
    """How far `light` strays in each ring of a galaxy that is no lens."""
    slope = 1 / (2 * light.mean(2, keepdim=True).cosh())
    return ((noise * slope).square() + GALAXY_SCATTER**2).sqrt()


@cache
def _harmonics(angles: int, device: torch.device) -> Tensor:
    """(angle, 5) orthonormal waves."""
    angle = np.arange(angles) * (2 * math.pi / angles)
    waves = [wave(order * angle) for order in (2, 4) for wave in (np.cos, np.sin)]
    basis = np.column_stack([np.ones(angles), *waves])
    return preprocessing.constant(basis / np.linalg.norm(basis, axis=0), device)


@cache
def _grid(device: torch.device) -> tuple[Tensor, Tensor]:
    """Where the cells lie on the foveated grid, and how far each moves for a pixel of offset.

    Rings are 0.9 pixels apart near the centre, and 2.7 at the rim.
    """
    steps = np.arange(RINGS)
    radii = 0.7 + 0.9 * steps
    radii += (_OUTERMOST_PX - radii[-1]) * (steps / steps[-1]) ** 3.5
    angles = np.arange(ANGLES)[:, None] * (2 * math.pi / ANGLES)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)

    def foveated(offsets_px: np.ndarray) -> np.ndarray:
        centres = preprocessing.fovea_centres_px()
        return np.asarray(np.interp(offsets_px, centres, np.linspace(-1, 1, len(centres))))

    slopes = (foveated(points + 2) - foveated(points - 2)) / 4
    return preprocessing.constant(foveated(points), device), preprocessing.constant(slopes, device)
