"""Inputs on a square grid: the whole stamp, or binned more coarsely towards its rim."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.preprocessing.arithmetic import as_averages, asinh, binning, on_both_axes
from lensfinder_core.preprocessing.background import sigmas

INPUT_PX = 65


def foveated(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps, NaN where invalid, to (N, `input_channels(B)`, 65, 65)."""
    return stretch(normalise(pixels))


def full_field(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps to the same shape: each band's `sigmas`, compressed by asinh."""
    return _asinh(sigmas(pixels))


def linear(pixels: Tensor) -> Tensor:
    """As `full_field`, with no stretch. Eight sigmas is about the scatter of a set's pixels."""
    return sigmas(pixels).div_(8)


def input_channels(bands: int) -> int:
    """The stack of all bands, its fine detail, and a colour for each band if there are several."""
    return 2 if bands == 1 else 2 + bands


def normalise(pixels: Tensor) -> Tensor:
    """`sigmas` on the foveated grid."""
    return on_both_axes(_fovea(pixels.device), sigmas(pixels))


def stretch(bands: Tensor) -> Tensor:
    """Compress normalised bands into the channels that `input_channels` lists.

    Shape is read from the stack, so what a network learns of it serves every subset of the bands.
    """
    count = bands.shape[1]
    present = (bands.abs().amax((2, 3), keepdim=True) > 0).to(bands.dtype)
    root = present.sum(1, keepdim=True).clamp_(min=1).sqrt_()
    total = bands.sum(1, keepdim=True)
    stack = _asinh(total / root)
    detail = (stack - on_both_axes(_blur(bands.device), stack)).mul_(4)
    channels = [stack.mul_(0.5), detail]
    if count > 1:
        mean = _asinh(total / root.square())
        channels.append(_asinh(bands).sub_(mean).mul_(present * 2))
    return torch.cat(channels, 1)


def led(pixels: Tensor) -> Tensor:
    """As `foveated`, for one sharp band and coarser ones, which would blur a stack.

    Shape is read from the first band that is present, and colours are against a blurred copy of it.
    """
    bands = normalise(pixels)
    present = bands.abs().amax((2, 3), keepdim=True) > 0
    leads = present & (present.cumsum(1) == 1)
    sharp, blur = (bands * leads).sum(1, keepdim=True), _blur(bands.device)
    light = _asinh(sharp)
    channels = [light * 0.5, (light - on_both_axes(blur, light)).mul_(4)]
    if bands.shape[1] > 1:
        channels.append(_asinh(bands).sub_(_asinh(on_both_axes(blur, sharp))) * (present & ~leads))
    return torch.cat(channels, 1)


def _asinh(in_sigmas: Tensor) -> Tensor:
    """asinh(sigmas / 2), linear within the noise."""
    return asinh(in_sigmas.clamp(min=-12.0).mul_(0.5))


@cache
def _fovea(device: torch.device) -> Tensor:
    """(65, 101) binning: single pixels at the centre, where arcs are small, three at the rim."""
    steps = np.arange(INPUT_PX + 1) - INPUT_PX / 2
    edges = steps * (1 + (STAMP_PX / INPUT_PX - 1) * np.abs(steps / steps[-1]) ** 3)
    return binning(edges, device)


@cache
def _blur(device: torch.device) -> Tensor:
    apart = np.subtract.outer(np.arange(INPUT_PX), np.arange(INPUT_PX))
    return as_averages(np.exp(-0.5 * (apart / 2.0) ** 2) * (np.abs(apart) <= 7), device)


def fovea_centres_px() -> np.ndarray:
    """How far each row or column of the foveated grid is from the stamp's centre."""
    return np.asarray(_fovea(torch.device("cpu")).numpy() @ (np.arange(STAMP_PX) - STAMP_PX // 2))
