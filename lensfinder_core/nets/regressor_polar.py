"""A stamp in polar coordinates about its galaxy, with that galaxy's light taken out in three ways.

A galaxy is nearly point-symmetric, has nearly elliptical isophotes and fades smoothly outwards. An
arc breaks at least one of these, so the departures show it even a hundred times below the galaxy.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.arithmetic import signed_asinh

CHANNELS_PER_BAND = 5
# Real galaxies depart from smooth ellipses by a few percent, which outweighs the noise where they
# are bright.
GALAXY_SCATTER = 0.02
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
    return offsets[best] + _summit(patches[torch.arange(count), best])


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
