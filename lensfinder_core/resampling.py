"""Cut stamps from an image on any device: by copying where the grids agree, else by resampling.

Positions are 0-based pixel coordinates. NaN marks a pixel without data, in and out, and whatever
lies beyond the image is NaN. Resampling keeps flux, and no stamp depends on the rest of its batch.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Floats, Indices, Pixels, Placement, near_gaps, nearest, reach_px
from lensfinder_core.devices import rows_worth_work

# Sub-pixel shifts are rounded to this many steps, so that their weights can be tabulated.
_PHASES = 32
# A resampled pixel needs this share of its weight to come from valid pixels.
_MIN_COVERAGE = 0.6
# A rotation that moves the rim of a stamp by less than this is ignored.
_ALIGNED_PX = 0.1
# The windows of one pass hold about this many pixels.
_CPU_PASS_PX, _GPU_PASS_PX = 250_000, 25_000_000
# Any other method is a warp, with that many sub-samples along each axis.
_COPY, _RESCALE = -1, 0
# A stamp's method and reach are one number, so that stamps are quickly grouped by both.
_REACHES = 2**20


class Cutter:
    """Holds on `device` the part of an image that its stamps show, and where each of them lies.

    No stamp has a NaN unless it is `near_gap`.
    """

    def __init__(self, placement: Placement, device: torch.device) -> None:
        image, x, y, matrices, self._step = placement
        methods, reaches = _methods(placement)
        self._groups = methods * _REACHES + reaches
        self.near_gap = near_gaps(image, x=nearest(x), y=nearest(y), reaches=reaches)
        part, left, bottom = _padded_part(image, nearest(x), nearest(y), reaches, device)
        self._image, centres = part, (bottom + reaches) * part.shape[1] + left + reaches
        columns = [centres, x - nearest(x), y - nearest(y), matrices.reshape(-1, 4)]
        self._places = torch.from_numpy(np.column_stack(columns)).to(device)

    def cut(self, rows: Indices, sent_rows: Tensor, out: Tensor) -> None:
        """Fill `out` (N, 101, 101) with the stamps at `rows`, which `sent_rows` holds too.

        A smaller `out` gets their middles.
        """
        groups, places = self._groups[rows], self._places[sent_rows]
        for group in np.unique(groups).tolist():
            method, reach = divmod(group, _REACHES)
            if (alike := groups == group).all():
                self._fill(out, places, method, reach)
            else:
                where = torch.from_numpy(np.flatnonzero(alike)).to(out.device)
                some = out.new_empty(len(where), *out.shape[1:])
                self._fill(some, places[where], method, reach)
                out[where] = some

    def _fill(self, out: Tensor, places: Tensor, method: int, reach: int) -> None:
        size, width = out.shape[1], self._image.shape[1]
        if method == _COPY:
            reach = size // 2
        elif method == _RESCALE:
            reach = max(reach_px(step, size) for step in self._step)
        side = 2 * reach + 1
        # Every run of `side` pixels, of which a window is `side` that lie above one another.
        runs = self._image.view(-1).unfold(0, side, 1)
        above = torch.arange(-reach * (width + 1), reach * width + 1, width, device=out.device)
        pass_px = _CPU_PASS_PX if out.is_cpu else _GPU_PASS_PX
        count = max(pass_px // max(side, method * size) ** 2, 1)
        for stamps, some in zip(out.split(count), places.split(count), strict=True):
            starts = (some[:, :1].long() + above).view(-1)
            if method == _COPY and stamps.is_contiguous():
                torch.index_select(runs, 0, starts, out=stamps.view(-1, side))
                continue
            windows = runs.index_select(0, starts).view(-1, side, side)
            if method == _RESCALE:
                windows = _over_valid_pixels(partial(self._rescaled, size), windows, some)
                windows *= abs(self._step[0] * self._step[1])
            elif method != _COPY:
                windows = _over_valid_pixels(partial(_warped, size, method), windows, some)
                area = some[:, 3] * some[:, 6] - some[:, 4] * some[:, 5]
                windows *= area.abs().float()[:, None, None]
            stamps.copy_(windows)

    def _rescaled(self, size: int, windows: Tensor, places: Tensor) -> Tensor:
        """Shift and scale along y, then along x. Each new row is a weighted sum of a few rows."""
        count, side = windows.shape[:2]
        phases = (places[:, 1:3] * _PHASES + (_PHASES + 1) / 2).long()
        firsts = torch.arange(0, count * side, side, device=windows.device)[:, None, None]
        for axis in (1, 0):
            taps, weights = (
                table.index_select(0, phases[:, axis])
                for table in _kernels(self._step[axis], size, side // 2, windows.device)
            )
            rows = functional.embedding_bag(
                taps.add_(firsts).flatten(0, 1),
                windows.contiguous().flatten(0, 1),
                per_sample_weights=weights.flatten(0, 1),
                mode="sum",
            )
            windows = rows.view(count, size, -1).mT
        return windows


def cut(placement: Placement) -> Pixels:
    """All the (N, 101, 101) stamps at once, on the CPU."""
    rows, stamps = np.arange(len(placement.x)), torch.empty(len(placement.x), STAMP_PX, STAMP_PX)
    Cutter(placement, stamps.device).cut(rows, torch.from_numpy(rows), stamps)
    return stamps.numpy()


def _methods(placement: Placement) -> tuple[Indices, Indices]:
    """For each stamp the cheapest method that is exact enough, and how far that reads."""
    _, x, y, matrices, step = placement
    drift = np.abs(matrices - np.diag(step)).max(axis=(1, 2)) * (STAMP_PX // 2)
    turned = drift > _ALIGNED_PX * max(map(abs, step))
    on_pixel = (np.abs(x - nearest(x)) < 1 / _PHASES) & (np.abs(y - nearest(y)) < 1 / _PHASES)
    copied = on_pixel & (step == (1.0, 1.0))
    methods = np.where(copied, _COPY, _RESCALE)
    reaches = np.where(copied, STAMP_PX // 2, max(map(reach_px, step)))
    methods[turned] = np.ceil(np.abs(np.linalg.det(matrices[turned])) ** 0.5 - 0.05).clip(min=1)
    reaches[turned] = list(map(reach_px, np.abs(matrices[turned]).sum(axis=2).max(axis=1).tolist()))
    return methods, reaches


def _padded_part(
    image: Pixels, x: Indices, y: Indices, reaches: Indices, device: torch.device
) -> tuple[Tensor, Indices, Indices]:
    """The box that holds all the windows, and the first column and row of each within it."""
    held, pads, firsts = [], [], []
    for centres, length in zip((x, y), image.shape[::-1], strict=True):
        # A window that misses the image is as blank just beside it as far away.
        first = centres.clip(-reaches - 1, length + reaches) - reaches
        low, high = (first.min(), (first + 2 * reaches).max() + 1) if len(first) else (0, 0)
        start, stop = np.clip([low, high], 0, length).tolist()
        held.append(slice(start, stop))
        pads += [int(start - low), int(high - stop)]
        firsts.append(first - low)
    part = torch.from_numpy(image[held[1], held[0]]).to(device)
    part = functional.pad(part, pads, value=torch.nan) if any(pads) else part
    return part.contiguous(), firsts[0], firsts[1]


@lru_cache(maxsize=16)
def _kernels(step: float, size: int, reach: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The (phase, size, tap) rows and weights of a cubic kernel, widened where it must average."""
    phases, widening = np.arange(_PHASES + 1)[:, None] / _PHASES - 0.5, max(abs(step), 1)
    centres: Floats = ((np.arange(size) - size // 2) * step + phases)[..., None]
    taps = np.floor(centres - 2 * widening).astype(int) + 1 + np.arange(np.ceil(4 * widening))
    t = np.abs(taps - centres) / widening
    kernel = np.where(t < 1, (1.5 * t - 2.5) * t**2 + 1, -0.5 * (t - 1) * (t - 2) ** 2) * (t < 2)
    weights = (kernel / kernel.sum(axis=2, keepdims=True)).astype(np.float32)
    rows = (taps + reach).clip(0, 2 * reach).astype(np.int64)
    return torch.from_numpy(rows).to(device), torch.from_numpy(weights).to(device)


def _warped(size: int, fine: int, windows: Tensor, places: Tensor) -> Tensor:
    """Resample through any linear map, averaging `fine` squared samples in each pixel."""
    steps = (torch.arange(size * fine, device=windows.device) - (size * fine - 1) / 2) / fine
    terms = (places[:, 1:] / (windows.shape[1] // 2)).float()[:, None]
    across = terms[..., :2] + terms[..., 2::2] * steps[:, None]
    grid = across[:, None] + (terms[..., 3::2] * steps[:, None])[:, :, None]
    samples = functional.grid_sample(windows[:, None], grid, align_corners=True)
    return functional.avg_pool2d(samples, fine).view(-1, size, size)


def _over_valid_pixels(
    resample: Callable[[Tensor, Tensor], Tensor], windows: Tensor, places: Tensor
) -> Tensor:
    """Means of the valid pixels alone, so that a hole neither spreads nor darkens its rim."""
    holed = windows.sum((1, 2)).isnan()
    if (rows := rows_worth_work(holed)) is None:
        return resample(windows, places)
    valid = (windows[rows] * 0).add_(1).nan_to_num_(0.0)
    stamps, coverage = resample(windows.nan_to_num_(0.0), places), resample(valid, places[rows])
    stamps[rows] /= functional.threshold(coverage, _MIN_COVERAGE, torch.nan)
    return stamps
