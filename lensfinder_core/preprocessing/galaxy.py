"""The galaxy in the middle of a stamp: its centre, and the residual of its polar image."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lensfinder_core.preprocessing.arithmetic import constant, signed_asinh

# Real galaxies depart from smooth ellipses by a few percent, which outweighs the noise where they
# are bright.
GALAXY_SCATTER = 0.02


def find_centre(light: Tensor, valid: Tensor, reach_px: int) -> Tensor:
    """The (N, 2) x, y offset from the stamp's centre of the brightest peak near it."""
    count, _, size, _ = light.shape
    if reach_px == 0:
        return light.new_zeros(count, 2)
    box = slice(size // 2 - reach_px - 2, size // 2 + reach_px + 3)
    image = light[..., box, box].sum(1) / valid[..., box, box].sum(1).clamp(min=1)
    image = (image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]) / 4
    image = (image[..., :-2] + 2 * image[..., 1:-1] + image[..., 2:]) / 4
    patches = image.unfold(1, 3, 1).unfold(2, 3, 1).flatten(1, 2)

    steps = torch.arange(-reach_px, reach_px + 1, device=light.device, dtype=light.dtype)
    offsets = torch.cartesian_prod(steps, steps).flip(1)
    height = patches[..., 1, 1]
    on_a_slope = height < patches.amax(dim=(2, 3))
    # An arc can outshine the galaxy, so distance counts against a peak.
    merit = height - 1.5 * offsets.square().sum(1) / reach_px**2 - 100 * on_a_slope
    best = merit.argmax(dim=1)
    return offsets[best] + _summit(patches[torch.arange(count, device=best.device), best])


def _summit(patch: Tensor) -> Tensor:
    """The x, y offset of the top of the paraboloid through each (3, 3) patch."""
    middle = patch[:, 1, 1]
    dx, dy = (patch[:, 1, 2] - patch[:, 1, 0]) / 2, (patch[:, 2, 1] - patch[:, 0, 1]) / 2
    dxx = patch[:, 1, 2] + patch[:, 1, 0] - 2 * middle
    dyy = patch[:, 2, 1] + patch[:, 0, 1] - 2 * middle
    dxy = (patch[:, 2, 2] + patch[:, 0, 0] - patch[:, 2, 0] - patch[:, 0, 2]) / 4
    determinant = (dxx * dyy - dxy**2).clamp(min=1e-8)
    step = torch.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], dim=1) / determinant[:, None]
    return step.clamp(-0.75, 0.75)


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
    return constant(basis / np.linalg.norm(basis, axis=0), device)
