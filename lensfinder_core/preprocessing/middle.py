"""The middle of a stamp, coarsely binned: all that the screen's first network reads."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from lensfinder_core.preprocessing.arithmetic import binning, on_both_axes, signed_asinh
from lensfinder_core.preprocessing.background import in_sigmas

MIDDLE_PX, CELLS = 53, 17
# Cells are this many pixels wide at the centre, and wider towards the rim.
_FINEST_PX = 2


def middle_of(pixels: Tensor) -> Tensor:
    rim = (pixels.shape[-1] - MIDDLE_PX) // 2
    return pixels[..., rim : rim + MIDDLE_PX, rim : rim + MIDDLE_PX]


def middle_input(pixels: Tensor) -> Tensor:
    """(N, B, y, x) stamps or their middles, NaN where invalid, to (N, 1, 17, 17).

    That is the stack of the bands. Sky and noise are measured in the middle too.
    """
    bands = on_both_axes(_binning(pixels.device), in_sigmas(middle_of(pixels)))
    present = (bands.abs().amax((2, 3), keepdim=True) > 0).sum(1, keepdim=True).clamp_(min=1)
    return signed_asinh(bands.sum(1, keepdim=True).div_(present.sqrt())).div_(2)


@cache
def _binning(device: torch.device) -> Tensor:
    steps = np.linspace(-1, 1, CELLS + 1)
    edges = (CELLS * _FINEST_PX * steps + (MIDDLE_PX - CELLS * _FINEST_PX) * steps**3) / 2
    return binning(edges, device)
