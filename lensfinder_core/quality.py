"""What stamps show at a glance: their missing pixels, and how bright their centres are."""

import torch
from torch import Tensor

from lensfinder_core.preprocessing.background import quantile
from lensfinder_core.preprocessing.middle import MIDDLE_PX, middle_of
from lensfinder_core.preprocessing.noise import HALF_NORMAL_MEDIAN

# Sums over cells of this side have nearly independent noise, even in a resampled image.
_CELL_PX = 4
_CELLS = MIDDLE_PX // _CELL_PX
_CENTRE = slice(_CELLS // 2 - 1, _CELLS // 2 + 2)


def signal_to_noise(stamps: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 1) in the central 12 x 12 pixels of stamps or their middles, and (N, band) for a pixel.

    The second is a rough noise. All bands count in the first, and no flux unit or resampling
    changes it.
    """
    rows = middle_of(stamps)[:, :, :-1].unflatten(2, (_CELLS, _CELL_PX))
    rows = (rows[:, :, :, 0] + rows[:, :, :, 1]).add_(rows[:, :, :, 2]).add_(rows[:, :, :, 3])
    pairs = rows[..., :-1:2] + rows[..., 1::2]
    cells = pairs[..., ::2] + pairs[..., 1::2]
    sky = quantile(cells[:, :, :: _CELLS - 1], 0.5, fewest=1)[..., None, None]
    # From second differences, to which the slope of a galaxy adds nothing.
    bends = torch.cat([cells, cells.mT], 3).diff(2, dim=2).abs_()
    noise = quantile(bends, 0.5, fewest=1) / (6**0.5 * HALF_NORMAL_MEDIAN)
    ratios = (cells[:, :, _CENTRE, _CENTRE] - sky).nansum((2, 3)) / (3 * noise)
    ratio = ratios.nan_to_num_(0.0, 0.0, 0.0).clamp_(min=0).square_().sum(1, keepdim=True).sqrt_()
    return ratio, noise / _CELL_PX


def missing_pixels(stamps: Tensor, inner: Tensor) -> Tensor:
    """(N, 2): how many pixels are NaN, and how many of them in the `inner` columns and rows.

    `inner` is (N, 2, 101), for x and for y.
    """
    missing = (stamps * 0).nan_to_num_(1.0).sum(1)
    across, down = inner.float().unbind(1)
    within = ((missing * across[:, None]).sum(2) * down).sum(1)
    return torch.stack([missing.sum((1, 2)), within], 1)
