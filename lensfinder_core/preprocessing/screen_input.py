"""A coarse polar view of a stamp, in one pass over its pixels: an input of the screen."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core import STAMP_PX
from lensfinder_core.devices import rows_worth_work
from lensfinder_core.preprocessing.arithmetic import constant, signed_asinh
from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.preprocessing.galaxy import ring_numbers, scatter, unexplained

ANGLES, RINGS, CHANNELS = 32, 17, 4

_SAMPLES_ACROSS = 12
# Stamps that stay in a CPU's cache while they are transposed.
_AT_ONCE = 16


def screen_input(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps in any bands, NaN where invalid, to (N, 4, angle, ring).

    The channels are the light of the bands' stack, what no ellipse explains, what stands out from
    the rings on either side, and the ring's number.
    """
    sky, noise = (term[..., None] for term in measure_background(pixels))
    bands = (noise > 0).sum(1).clamp_(min=1)
    stack = _stacked_cells(pixels.flatten(2), sky, noise).div_(2 * bands.sqrt())
    light = signed_asinh(stack).view(-1, 1, ANGLES, RINGS)
    cell_noise = _cells(pixels.device)[3]
    ridges = (light @ _second_difference(pixels.device)).div_(2 * scatter(light, cell_noise))
    channels = [light / 2, unexplained(light, cell_noise), signed_asinh(ridges)]
    return torch.cat([*channels, ring_numbers(light)], 1)


def _stacked_cells(pixels: Tensor, sky: Tensor, noise: Tensor) -> Tensor:
    """The sum over the bands of the mean of each cell's valid pixels, in sigmas above the sky."""
    # Where every pixel is valid, the bands can be added first and binned once.
    pieces = zip(_in_pieces(pixels), _in_pieces(1 / noise), strict=True)
    cells = _binned(_weighted_sum(*piece) for piece in pieces).sub_((sky / noise).sum(1))
    if (masked := rows_worth_work((cells.sum(1) * 0).isnan())) is not None:
        images = pixels[masked].flatten(0, 1)
        counts = _binned(_in_pieces((images * 0).add_(1).nan_to_num_(0.0)))
        means = _binned(_in_pieces(images.nan_to_num(0.0, 0.0, 0.0))).div_(counts)
        each = (means.unflatten(0, (-1, pixels.shape[1])) - sky[masked]) / noise[masked]
        cells[masked] = each.nan_to_num_(0.0, 0.0, 0.0).sum(1)
    return cells


def _in_pieces(rows: Tensor) -> tuple[Tensor, ...]:
    return tuple(rows.split(_AT_ONCE if rows.is_cpu else len(rows)))


def _weighted_sum(pixels: Tensor, weights: Tensor) -> Tensor:
    total = pixels[:, 0] * weights[:, 0]
    for band in range(1, pixels.shape[1]):
        total.addcmul_(pixels[:, band], weights[:, band])
    return total


def _binned(pieces: Iterable[Tensor]) -> Tensor:
    """Rows of pixels to rows of cells."""
    parts = []
    for images in pieces:
        members, starts, weights, _ = _cells(images.device)
        cells = functional.embedding_bag(
            members, images.T.contiguous(), starts, mode="sum", per_sample_weights=weights
        )
        parts.append(cells.T)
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
