"""The sky and the noise of a stamp, which put it in units that no zero point changes."""

import torch
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.preprocessing.noise import FEWEST_SAMPLES, HALF_NORMAL_MEDIAN
from lensfinder_core.preprocessing.noise import quantile as quantile_in_numpy

_FIFTH_PERCENTILE_SIGMA = 1.645
# Fits float16, in which training keeps its stamps.
_BRIGHTEST_SIGMA = 6e4


def measure_background(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The sky level and the noise of each band, both (N, B); NaN where there is none to measure."""
    grid = _samples(pixels)
    noise = _noise(grid)
    # The faintest pixels still show the sky where a galaxy fills most of a small field.
    return quantile(grid * (grid / grid), 0.05) + _FIFTH_PERCENTILE_SIGMA * noise, noise


def measure_noise(pixels: Tensor) -> Tensor:
    return _noise(_samples(pixels))


def _samples(pixels: Tensor) -> Tensor:
    """Three pixels apart, beyond the reach of resampling's correlations."""
    grid = pixels[..., (pixels.shape[-2] - 1) // 2 % 3 :: 3, (pixels.shape[-1] - 1) // 2 % 3 :: 3]
    return grid.contiguous()


def _noise(grid: Tensor) -> Tensor:
    """From second differences along both axes, to which a smooth galaxy adds little."""
    rows = (grid[..., :-2, :] + grid[..., 2:, :]).sub_(grid[..., 1:-1, :], alpha=2)
    both = (rows[..., :-2] + rows[..., 2:]).sub_(rows[..., 1:-1], alpha=2).abs_()
    # 0/0 is NaN: constant padding has no noise, and must not count as quiet sky.
    return quantile(both.mul_(both / both), 0.5) / (6 * HALF_NORMAL_MEDIAN)


def sigmas(pixels: Tensor) -> Tensor:
    """Each band in units of its noise above its sky; 0 where invalid."""
    if pixels.ndim != 4 or pixels.shape[-2:] != (STAMP_PX, STAMP_PX):
        raise ValueError(f"expected stamps of shape (N, B, 101, 101), got {tuple(pixels.shape)}")
    return in_sigmas(pixels)


def in_sigmas(pixels: Tensor) -> Tensor:
    """`sigmas` of images of any size."""
    sky, noise = measure_background(pixels)
    scaled = (pixels - sky[..., None, None]).div_(noise[..., None, None])
    return scaled.nan_to_num_(0.0, 0.0, 0.0).clamp_(-_BRIGHTEST_SIGMA, _BRIGHTEST_SIGMA)


def quantile(values: Tensor, fraction: float, fewest: int = FEWEST_SAMPLES) -> Tensor:
    """Over the last two axes, ignoring NaN; NaN if that leaves under `fewest` values."""
    flat = values.flatten(-2)
    if flat.is_cpu:
        # NumPy's selection is vectorised, and over ten times faster.
        return torch.from_numpy(quantile_in_numpy(flat.numpy(), fraction, fewest))
    ordered = flat.sort().values
    count = (flat * 0 + 1).nansum(-1, keepdim=True)
    chosen = ordered.gather(-1, (count * fraction).long().clamp_(max=flat.shape[-1] - 1))
    return chosen.masked_fill_(count < fewest, torch.nan).squeeze(-1)
