"""What stamps show at a glance: their noise, their missing pixels and how bright they are."""

import torch
from torch import Tensor

from lensfinder_core.devices import rows_worth_work
from lensfinder_core.preprocessing.background import quantile

# Sums over cells of this side have nearly independent noise, even in a resampled image.
_CELL_PX, _CELLS = 4, 25
# The sides of squares about the centre, in cells: for a galaxy, and for any arcs around it.
_APERTURES = (3, 7, 13)


def signal_to_noise(stamps: Tensor) -> Tensor:
    """(N, 2) for (N, band, 101, 101) stamps: in the central 12 x 12 pixels, and the `brightness`.

    All bands count, and no flux unit or resampling changes it. The brightness is the highest ratio
    in any aperture. It is infinite if most of a stamp is blank, where a lens may pass for noise.
    """
    rows = stamps[:, :, : _CELL_PX * _CELLS].unflatten(2, (_CELLS, _CELL_PX))
    rows = (rows[:, :, :, 0] + rows[:, :, :, 1]).add_(rows[:, :, :, 2]).add_(rows[:, :, :, 3])
    pairs = rows[..., :-1:2] + rows[..., 1::2]
    cells = pairs[..., ::2] + pairs[..., 1::2]
    sky = quantile(cells[:, :, ::3, ::2], 0.5, fewest=1)[..., None, None]
    # From the steps between cells, so that the slope of a galaxy counts little.
    noise = 1.048 * quantile(cells.diff(dim=2).abs_(), 0.5, fewest=1)
    ratios = []
    for side in _APERTURES:
        middle = slice((_CELLS - side) // 2, (_CELLS + side) // 2)
        ratios.append((cells[:, :, middle, middle] - sky).nansum((2, 3)) / (side * noise))
    each = torch.stack(ratios, 2).nan_to_num_(0.0, 0.0, 0.0).clamp_(min=0).square_().sum(1).sqrt_()
    seen = (cells * 0).add_(1).nansum((2, 3))
    small = ((seen > 0) & (seen < _CELLS**2 / 2)).any(1)
    return torch.stack([each[:, 0], each.amax(1).masked_fill_(small, torch.inf)], 1)


def missing_pixels(stamps: Tensor, inner: Tensor) -> Tensor:
    """(N, 2): how many pixels are NaN, and how many of them in the `inner` columns and rows.

    `inner` is (N, 2, 101), for x and for y.
    """
    counts = stamps.new_zeros(len(stamps), 2)
    if (rows := rows_worth_work(stamps.flatten(1).sum(1).isnan())) is not None:
        missing = (stamps[rows] * 0).nan_to_num_(1.0).sum(1)
        across, down = inner[rows].float().unbind(1)
        within = ((missing * across[:, None]).sum(2) * down).sum(1)
        counts[rows] = torch.stack([missing.sum((1, 2)), within], 1)
    return counts
