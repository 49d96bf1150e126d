"""A block of sky on the device that scores it: its pixels are sent once, and cut there."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Indices, Pixels, Placement
from lensfinder_core.devices import chosen
from lensfinder_core.preprocessing.background import measure_noise
from lensfinder_core.preprocessing.middle import MIDDLE_PX, middle_of
from lensfinder_core.quality import missing_pixels, signal_to_noise
from lensfinder_core.resampling import Cutter

CPU_BATCH = 256
# The bands of one stamp count as an image each.
_GPU_BATCH_IMAGES = 8192
type Choice = NDArray[np.bool_]


class Measured(NamedTuple):
    """A batch of stamps, which stay on their device, and on the host what they show."""

    pixels: Tensor  # (N, band, 101, 101), or only their middles
    whole: Callable[[Choice], Tensor]
    """The chosen stamps, in full."""
    noise: Pixels  # (N, band); rough, if it is that of a middle
    signal_to_noise: Pixels
    valid_fraction: Pixels
    masked: Choice


class DeviceBlock:
    """The stamps of a block's objects, in each band's `placements`.

    `inner` (N, 2, 101) tells the columns and rows of each stamp in which a NaN counts as `masked`.
    """

    def __init__(self, placements: Sequence[Placement], inner: Choice, device: str = "cpu") -> None:
        self.device = torch.device(device)
        self._cutters = [Cutter(placement, self.device) for placement in placements]
        self._near_gap = np.any([cutter.near_gap for cutter in self._cutters], axis=0)
        self._inner = inner

    @property
    def batch_size(self) -> int:
        """`CPU_BATCH` times a power of two."""
        most = CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH_IMAGES // len(self._cutters)
        return max(CPU_BATCH, 1 << most.bit_length() - 1)

    def measured(self, rows: Indices) -> Measured:
        """Cut the stamps of the objects at `rows`. The host waits for the device once."""
        pixels, near_gap = self._cut(rows), self._near_gap[rows]
        facts = [signal_to_noise(pixels)[0], measure_noise(pixels)]
        if near_gap.any():
            inner = torch.from_numpy(self._inner[rows[near_gap]]).to(self.device)
            facts.append(missing_pixels(chosen(pixels, near_gap), inner))
        values = torch.cat([fact.flatten() for fact in facts]).cpu().numpy()
        ratio, noise, counts = np.split(values, [len(rows), len(rows) * (1 + pixels.shape[1])])
        missing = np.zeros((len(rows), 2))
        missing[near_gap] = counts.reshape(-1, 2)
        valid_fraction = (1 - missing[:, 0] / pixels.shape[1:].numel()).astype(np.float32)
        noise, masked = noise.reshape(pixels.shape[:2]), missing[:, 1] > 0
        return Measured(pixels, partial(chosen, pixels), noise, ratio, valid_fraction, masked)

    def skimmed(self, rows: Indices) -> Measured:
        """What `measured` finds, from the middles alone wherever those are enough to tell."""
        middles = self._cut(rows, MIDDLE_PX)
        table = torch.cat(signal_to_noise(middles), 1).cpu().numpy()
        whole = np.ones(len(rows), np.float32)
        facts = table[:, 1:], table[:, 0], whole, whole < 1
        if (doubtful := self._near_gap[rows] | ~(table[:, 1:] > 0).all(axis=1)).any():
            pixels, _, *found = self.measured(rows[doubtful])
            middles[torch.from_numpy(doubtful.nonzero()[0]).to(self.device)] = middle_of(pixels)
            for fact, own in zip(facts, found, strict=True):
                fact[doubtful] = own
        return Measured(middles, lambda choice: self._cut(rows[choice]), *facts)

    def _cut(self, rows: Indices, side: int = STAMP_PX) -> Tensor:
        sent_rows = torch.from_numpy(rows).to(self.device)
        pixels = torch.empty(len(rows), len(self._cutters), side, side, device=self.device)
        for band, cutter in enumerate(self._cutters):
            cutter.cut(rows, sent_rows, pixels[:, band])
        return pixels
