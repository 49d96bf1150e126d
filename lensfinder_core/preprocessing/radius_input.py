"""The radius networks' input: polar images, with the galaxy's light taken out in three ways.

A galaxy is nearly point-symmetric, has nearly elliptical isophotes and fades smoothly outwards. An
arc breaks at least one of these, so the departures show it even a hundred times below the galaxy.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.preprocessing.arithmetic import signed_asinh
from lensfinder_core.preprocessing.galaxy import GALAXY_SCATTER, find_centre

CHANNELS_PER_BAND = 5
# The stretch is linear up to this many sigma, and logarithmic above.
SOFTENING = 4.0


def polar_features(
    signal: Tensor, *, rings: int, step_px: float, angles: int, reach_px: int
) -> Tensor:
    """From (N, B, H, W) pixels in units of the noise, NaN invalid, to (N, 5 B, rings, angles).

    Ring i lies at (i + 1) `step_px` from the peak found within `reach_px` of the stamp's centre.
    """
    valid = (signal * 0 + 1).nan_to_num_(0.0)
    light = signed_asinh(signal.nan_to_num(0.0, 0.0, 0.0).div_(SOFTENING))
    centre = find_centre(light, valid, reach_px)
    sampled = _sample(torch.cat([light, valid], dim=1), centre, rings, step_px, angles)
    light, coverage = sampled.chunk(2, dim=1)
    seen = (coverage > 0.5).float()
    light = seen * light / coverage.clamp(min=0.5)

    galaxy, scatter = _elliptical_fit(light, seen)
    light = torch.lerp(galaxy, light, seen)
    departures = (
        light - light.roll(angles // 2, dims=3),
        light - galaxy,
        _radial_unsharp_mask(rings, signal.device) @ light,
    )
    contrasts = [seen * signed_asinh(departure / scatter) for departure in departures]
    return torch.cat([seen * light / 2, *contrasts, seen], dim=1)


def _sample(images: Tensor, centre: Tensor, rings: int, step_px: float, angles: int) -> Tensor:
    """Each cell is the mean of two points, so that the outer rings skip few pixels."""
    radius = step_px * torch.arange(1, rings + 1, device=images.device)[:, None]
    angle = (torch.arange(2 * angles, device=images.device) + 0.5) * (math.pi / angles)
    points = torch.stack([radius * angle.cos(), radius * angle.sin()], dim=-1)
    half_width = (images.shape[-1] - 1) / 2
    grid = points / half_width + centre[:, None, None] / half_width
    fine = functional.grid_sample(images, grid, align_corners=True)
    return (fine[..., ::2] + fine[..., 1::2]) / 2


def _elliptical_fit(light: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Harmonics 0, 2 and 4 of each ring, fitted under the arcs, and the scatter about them."""
    angles = light.shape[-1]
    angle = torch.arange(angles, device=light.device) * (2 * math.pi / angles)
    apart = angle[:, None] - angle
    projection = (1 + 2 * (2 * apart).cos() + 2 * (4 * apart).cos()) / angles
    mean = light.sum(dim=3, keepdim=True) / seen.sum(dim=3, keepdim=True).clamp(min=1)
    scatter = ((SOFTENING * mean.cosh()) ** -2 + GALAXY_SCATTER**2).sqrt()
    galaxy = torch.lerp(mean, light, seen) @ projection
    for _ in range(3):
        galaxy = torch.lerp(galaxy, torch.minimum(light, galaxy + scatter), seen) @ projection
    return galaxy, scatter


def _radial_unsharp_mask(rings: int, device: torch.device) -> Tensor:
    """The (rings, rings) matrix that leaves what a local power law in radius does not explain.

    It shows a complete ring, which the other two departures take for part of the galaxy.
    """
    index = torch.arange(1.0, rings + 1, device=device)
    weight = torch.exp(-0.5 * ((index - index[:, None]) / 2.5) ** 2)
    weight = weight / weight.sum(dim=1, keepdim=True)
    x = (index + 1.5).log()
    mean = (weight * x).sum(dim=1, keepdim=True)
    variance = (weight * (x - mean) ** 2).sum(dim=1, keepdim=True)
    line = weight * (1 + (x - mean) * (x[:, None] - mean) / variance)
    return torch.eye(rings, device=device) - line
