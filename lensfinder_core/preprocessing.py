"""From stamps in any flux unit to a network's input: one function for training and scoring."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.arithmetic import asinh, on_both_axes

VERSION = "foveated-asinh-1"
INPUT_PX = 65
FULL_FIELD = "full-field-asinh-1"
LINEAR = "full-field-linear-1"
Scheme = Callable[[Tensor], Tensor]

_FEWEST_SAMPLES = 8
_HALF_NORMAL_MEDIAN = 0.6745
_FIFTH_PERCENTILE_SIGMA = 1.645
# Fits float16, in which training keeps its stamps.
_BRIGHTEST_SIGMA = 6e4


def preprocess(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps, NaN where invalid, to (N, `input_channels(B)`, 65, 65)."""
    return stretch(normalise(pixels))


def full_field(pixels: Tensor) -> Tensor:
    """(N, B, 101, 101) stamps to the same shape: each band's `sigmas`, compressed by asinh."""
    return _asinh(sigmas(pixels))


def linear(pixels: Tensor) -> Tensor:
    """As `full_field`, with no stretch. Eight sigmas is about the scatter of a set's pixels."""
    return sigmas(pixels).div_(8)


def input_shape(scheme: Scheme, bands: int) -> torch.Size:
    """Of what `scheme` makes of one stamp."""
    return scheme(torch.zeros(1, bands, STAMP_PX, STAMP_PX)).shape[1:]


@cache
def for_some_bands(scheme: Scheme, present: tuple[bool, ...]) -> Scheme:
    """`scheme` for stamps that hold just the `present` bands, as if the others were all NaN.

    A scheme's last channels are one for each band: 0 if it is absent, and perhaps none if alone.
    """
    if all(present):
        return scheme
    channels = input_shape(scheme, len(present))[0]
    places = np.flatnonzero([True] * (channels - len(present)) + list(present)).tolist()

    def widened(pixels: Tensor) -> Tensor:
        images = scheme(pixels)
        wide = images.new_zeros(len(images), channels, *images.shape[2:])
        wide[:, places[: images.shape[1]]] = images
        return wide

    return widened


def input_channels(bands: int) -> int:
    """The stack of all bands, its fine detail, and a colour for each band if there are several."""
    return 2 if bands == 1 else 2 + bands


def measure_background(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The sky level and the noise of each band, both (N, B); NaN where there is none to measure.

    Samples are three pixels apart, beyond the reach of resampling's correlations. The noise comes
    from their second differences along both axes, to which a smooth galaxy adds little.
    """
    grid = pixels[..., (pixels.shape[-2] - 1) // 2 % 3 :: 3, (pixels.shape[-1] - 1) // 2 % 3 :: 3]
    grid = grid.contiguous()
    rows = (grid[..., :-2, :] + grid[..., 2:, :]).sub_(grid[..., 1:-1, :], alpha=2)
    both = (rows[..., :-2] + rows[..., 2:]).sub_(rows[..., 1:-1], alpha=2).abs_()
    # 0/0 is NaN: constant padding has no noise, and must not count as quiet sky.
    noise = _quantile(both.mul_(both / both), 0.5) / (6 * _HALF_NORMAL_MEDIAN)
    # The faintest pixels still show the sky where a galaxy fills most of a small field.
    sky = _quantile(grid * (grid / grid), 0.05) + _FIFTH_PERCENTILE_SIGMA * noise
    return sky, noise


def sigmas(pixels: Tensor) -> Tensor:
    """Each band in units of its noise above its sky; 0 where invalid."""
    if pixels.ndim != 4 or pixels.shape[-2:] != (STAMP_PX, STAMP_PX):
        raise ValueError(f"expected stamps of shape (N, B, 101, 101), got {tuple(pixels.shape)}")
    sky, noise = measure_background(pixels)
    scaled = (pixels - sky[..., None, None]).div_(noise[..., None, None])
    return scaled.nan_to_num_(0.0, 0.0, 0.0).clamp_(-_BRIGHTEST_SIGMA, _BRIGHTEST_SIGMA)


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


def _asinh(in_sigmas: Tensor) -> Tensor:
    """asinh(sigmas / 2), linear within the noise."""
    return asinh(in_sigmas.clamp(min=-12.0).mul_(0.5))


def _quantile(values: Tensor, fraction: float) -> Tensor:
    flat = values.flatten(-2)
    # Both sorts put NaN last. NumPy's is vectorised, and over ten times faster on a CPU.
    ordered = torch.from_numpy(np.sort(flat.numpy())) if flat.is_cpu else flat.sort().values
    count = (flat * 0 + 1).nansum(-1, keepdim=True)
    chosen = ordered.gather(-1, (count * fraction).long().clamp_(max=flat.shape[-1] - 1))
    return chosen.masked_fill_(count < _FEWEST_SAMPLES, torch.nan).squeeze(-1)


@cache
def _fovea(device: torch.device) -> Tensor:
    """(65, 101) binning: single pixels at the centre, where arcs are small, three at the rim."""
    steps = np.arange(INPUT_PX + 1) - INPUT_PX / 2
    edges = steps * (1 + (STAMP_PX / INPUT_PX - 1) * np.abs(steps / steps[-1]) ** 3)
    centres = np.arange(STAMP_PX) - STAMP_PX // 2
    overlap = np.minimum(edges[1:, None], centres + 0.5) - np.maximum(
        edges[:-1, None], centres - 0.5
    )
    return _as_averages(overlap.clip(min=0), device)


@cache
def _blur(device: torch.device) -> Tensor:
    apart = np.subtract.outer(np.arange(INPUT_PX), np.arange(INPUT_PX))
    return _as_averages(np.exp(-0.5 * (apart / 2.0) ** 2) * (np.abs(apart) <= 7), device)


def fovea_centres_px() -> np.ndarray:
    """How far each row or column of the foveated grid is from the stamp's centre."""
    return np.asarray(_fovea(torch.device("cpu")).numpy() @ (np.arange(STAMP_PX) - STAMP_PX // 2))


def _as_averages(weights: np.ndarray, device: torch.device) -> Tensor:
    return constant(weights / weights.sum(1, keepdims=True), device)


def constant(values: np.ndarray, device: torch.device) -> Tensor:
    """A tensor to cache: training can use it even if scoring was the first to ask."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)
