"""A coarse polar view of a stamp, in one pass over its pixels: the screening network's input."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core import STAMP_PX, polar
from lensfinder_core.nets.regressor_polar import signed_asinh
from lensfinder_core.preprocessing import constant, measure_background

ANGLES, RINGS, CHANNELS = 32, 17, 4

_SAMPLES_ACROSS = 12
# Stamps that stay in a CPU's cache while they are transposed.
_AT_ONCE = 16


def glance(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps in any bands, NaN where invalid, to (N, 4, angle, ring).

    The channels are the light of the bands' stack, what no ellipse explains, what stands out from
    the rings on either side, and the ring's number.
    """
    sky, noise = (term[..., None] for term in measure_background(pixels))
    cells = (_cell_means(pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2]) - sky) / noise
    bands = (noise > 0).sum(1).clamp_(min=1)
    stack = cells.nan_to_num_(0.0, 0.0, 0.0).sum(1).div_(2 * bands.sqrt())
    light = signed_asinh(stack).view(-1, 1, ANGLES, RINGS)
    cell_noise = _cells(pixels.device)[3]
    ridges = (light @ _second_difference(pixels.device)).div_(2 * polar.scatter(light, cell_noise))
    channels = [light / 2, polar.unexplained(light, cell_noise), signed_asinh(ridges)]
    return torch.cat([*channels, polar.ring_numbers(light)], 1)


def _cell_means(images: Tensor) -> Tensor:
    """Of each cell's valid pixels; NaN if it has none."""
    means = _binned(images)
    (masked,) = (means.sum(1) * 0).isnan().nonzero(as_tuple=True)
    if len(masked):
        some = images[masked]
        valid = (some * 0 + 1).nan_to_num_(0.0)
        means[masked] = _binned(some.nan_to_num_(0.0, 0.0, 0.0)) / _binned(valid)
    return means


def _binned(images: Tensor) -> Tensor:
    members, starts, weights, _ = _cells(images.device)
    parts = [
        functional.embedding_bag(
            members, part.T.contiguous(), starts, mode="sum", per_sample_weights=weights
        ).T
        for part in images.flatten(1).split(_AT_ONCE if images.is_cpu else len(images))
    ]
    return torch.cat(parts)


@cache
def _cells(device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The pixels of all cells, where each cell's begin, their weights, and each ring's noise."""
    within = (np.arange(_SAMPLES_ACROSS) + 0.5) / _SAMPLES_ACROSS
    steps = (np.arange(RINGS)[:, None, None] + within) / RINGS
    radii = 24 * steps + 24 * steps**3
    angles = np.arange(ANGLES)[:, None, None, None] + within[:, None] - 0.5
    y, x = (
        np.rint(radii * wave(angles * 2 * math.pi / ANGLES)).astype(int) + STAMP_PX // 2
        for wave in (np.sin, np.cos)
    )
    cell = np.arange(ANGLES * RINGS).reshape(ANGLES, RINGS, 1, 1)
    pairs, counts = np.unique((cell * STAMP_PX + y) * STAMP_PX + x, return_counts=True)
    owners, members = np.divmod(pairs, STAMP_PX**2)
    weights = counts / _SAMPLES_ACROSS**2
    noise = np.sqrt(np.bincount(owners, weights**2).reshape(ANGLES, RINGS).mean(0))
    starts = np.searchsorted(owners, cell.ravel())
    with torch.inference_mode(False):
        places = torch.tensor(members, device=device), torch.tensor(starts, device=device)
    return *places, constant(weights, device), constant(noise, device)


@cache
def _second_difference(device: torch.device) -> Tensor:
    matrix = np.eye(RINGS) - (np.eye(RINGS, k=1) + np.eye(RINGS, k=-1)) / 2
    matrix[:, [0, -1]] = 0
    return constant(matrix, device)
