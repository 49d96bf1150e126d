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

from lensfinder_core.preprocessing.arithmetic import constant
from lensfinder_core.preprocessing.galaxy import find_centre, ring_numbers, unexplained
from lensfinder_core.preprocessing.square import INPUT_PX, fovea_centres_px, foveated, led

ANGLES, RINGS = 64, 33

_REACH_PX = 5
_OUTERMOST_PX = 47
_MARGIN_PX = INPUT_PX // 2 - _REACH_PX - 2
_MIDDLE = slice(_MARGIN_PX, -_MARGIN_PX)


def polar(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps, NaN where invalid, to (N, channel, angle, ring).

    The channels are the stack of all bands, its fine detail, what no ellipse explains, the ring's
    number, and a colour for each band if there are several.
    """
    return _unrolled(foveated(pixels))


def polar_led(pixels: Tensor) -> Tensor:
    """As `polar`, with the first band in place of the stack."""
    return _unrolled(led(pixels))


def ring_radii_px() -> np.ndarray:
    """Rings are 0.9 pixels apart near the centre, and 2.7 at the rim."""
    steps = np.arange(RINGS)
    radii = 0.7 + 0.9 * steps
    return np.asarray(radii + (_OUTERMOST_PX - radii[-1]) * (steps / steps[-1]) ** 3.5)


def _unrolled(square: Tensor) -> Tensor:
    middle = square[:, :1, _MIDDLE, _MIDDLE] * 2
    centre = find_centre(middle, torch.ones_like(middle), _REACH_PX)
    places, per_px = _grid(square.device)
    offsets = centre.repeat(1, RINGS)[:, None]
    grid = torch.addcmul(places.flatten(1), per_px.flatten(1), offsets).unflatten(2, (RINGS, 2))
    sampled = functional.grid_sample(square, grid, align_corners=True)
    contrast = unexplained(sampled[:, :1] * 2)
    return torch.cat([sampled[:, :2], contrast, ring_numbers(contrast), sampled[:, 2:]], 1)


@cache
def _grid(device: torch.device) -> tuple[Tensor, Tensor]:
    """Where the cells lie on the foveated grid, and how far each moves for a pixel of offset."""
    radii = ring_radii_px()
    angles = np.arange(ANGLES)[:, None] * (2 * math.pi / ANGLES)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)

    def on_fovea(offsets_px: np.ndarray) -> np.ndarray:
        centres = fovea_centres_px()
        return np.asarray(np.interp(offsets_px, centres, np.linspace(-1, 1, len(centres))))

    slopes = (on_fovea(points + 2) - on_fovea(points - 2)) / 4
    return constant(on_fovea(points), device), constant(slopes, device)
