"""A block of sky on the device that scores it: its pixels are sent once, and cut there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Indices, Pixels, Placement
from lensfinder_core.preprocessing.background import measure_noise
from lensfinder_core.quality import missing_pixels, signal_to_noise
from lensfinder_core.resampling import Cutter

CPU_BATCH = 256
# The bands of one stamp count as an image each.
_GPU_BATCH_IMAGES = 8192


class Measured(NamedTuple):
    """A batch of stamps, which stay on their device, and on the host what they show."""

    pixels: Tensor  # (N, band, 101, 101)
    noise: Pixels  # (N, band)
    signal_to_noise: Pixels
    brightness: Pixels  # as `quality.signal_to_noise` gives it
    valid_fraction: Pixels
    masked: NDArray[np.bool_]


class DeviceBlock:
    """The stamps of a block's objects, in each band's `placements`.

    `inner` (N, 2, 101) tells the columns and rows of each stamp in which a NaN counts as `masked`.
    """

    def __init__(
        self, placements: Sequence[Placement], inner: NDArray[np.bool_], device: str = "cpu"
    ) -> None:
        self.device = torch.device(device)
        self._cutters = [Cutter(placement, self.device) for placement in placements]
        self._inner = torch.from_numpy(inner).to(self.device)

    @property
    def batch_size(self) -> int:
        """`CPU_BATCH` times a power of two."""
        most = CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH_IMAGES // len(self._cutters)
        return max(CPU_BATCH, 1 << most.bit_length() - 1)

    def measured(self, rows: Indices) -> Measured:
        """Cut the stamps of the objects at `rows`. The host waits for the device once."""
        sent_rows = torch.from_numpy(rows).to(self.device)
        pixels = torch.empty(len(rows), len(self._cutters), STAMP_PX, STAMP_PX, device=self.device)
        for band, cutter in enumerate(self._cutters):
            cutter.cut(rows, sent_rows, pixels[:, band])
        facts = [missing_pixels(pixels, self._inner[sent_rows]), signal_to_noise(pixels)]
        table = torch.cat([*facts, measure_noise(pixels)], 1).cpu().numpy()
        missing, masked, ratio, brightness = table[:, :4].T
        valid_fraction = (1 - missing.astype(float) / pixels.shape[1:].numel()).astype(np.float32)
        return Measured(pixels, table[:, 4:], ratio, brightness, valid_fraction, masked > 0)
