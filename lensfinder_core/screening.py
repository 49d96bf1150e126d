"""Spare the committee the obvious non-lenses: the faintest, and what a small network stops."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lensfinder_core.blocks import Measured
from lensfinder_core.committee import Committee, Scores
from lensfinder_core.cutting import Pixels
from lensfinder_core.devices import chosen, pooled
from lensfinder_core.preprocessing.screen_input import screen_input
from lensfinder_core.quality import signal_to_noise

FLOOR = -20.0
"""Objects that are stopped score below this, in the screen's own order; all others do not."""
# A prime, because the low bits of a difference are often zeros.
AUDIT_ONE_IN = 101

_GAP = 0.01
# The margins of stamps that are too faint begin here, about where the network's end.
_FAINT_MARGIN = -10.0
# For a CPU and for a GPU: the network's batch, and how many images wait to fill the next ones.
_BATCHES, _WAITING = (256, 4096), (512, 4096)


class Screened(NamedTuple):
    """`audit` is the committee's score for a random few of those stopped, and NaN for the rest."""

    scores: Scores
    stopped: NDArray[np.bool_]
    audit: NDArray[np.float32]


class Screen:
    """Stops stamps with a brightness below `faintest`, or else a logit below `cut`."""

    def __init__(
        self, network: nn.Module, cut: float, faintest: float = 0.0, *, device: str = "cpu"
    ) -> None:
        self.cut, self.faintest = cut, faintest
        self._scorer = Committee([network], screen_input, device=device, batches=_BATCHES)

    def margins(self, pixels: Pixels | Tensor) -> NDArray[np.float32]:
        """Of the network alone: negative for the stamps that it stops."""
        return self._scorer.score(pixels).score - np.float32(self.cut)

    def sift(
        self, batches: Iterable[Pixels | Measured], committee: Callable[[Tensor], Scores]
    ) -> Screened:
        """Score at least one batch, asking `committee` of the stamps that pass or are audited.

        Stamps stay on the device throughout.
        """
        first: list[NDArray[np.float32]] = []
        second: list[NDArray[np.float32]] = []
        waiting = np.empty(0, np.float32)

        def bright() -> Iterator[Tensor]:
            nonlocal waiting
            for pixels, brightness in map(self._on_device, batches):
                first.append(self._brightness_margins(brightness))
                asked = _is_asked(first[-1])
                waiting = np.concatenate([waiting, first[-1][asked]])
                yield chosen(pixels, asked)

        def passed() -> Iterator[Tensor]:
            nonlocal waiting
            for pixels in pooled(bright(), least):
                second.append(np.where(waiting < 0, waiting, self.margins(pixels)))
                waiting = waiting[:0]
                yield chosen(pixels, _is_asked(second[-1]))

        least = _WAITING[self._scorer.device.type != "cpu"]
        verdicts = Scores.joined([committee(pixels) for pixels in pooled(passed(), least // 2)])
        margins = np.concatenate(first)
        margins[_is_asked(margins)] = np.concatenate(second)
        return _combined(margins, verdicts)

    def _on_device(self, batch: Pixels | Measured) -> tuple[Tensor, Pixels]:
        if isinstance(batch, Measured):
            return batch.pixels, batch.brightness
        pixels = torch.from_numpy(batch).to(self._scorer.device)
        return pixels, brightness_of(pixels)

    def _brightness_margins(self, brightness: Pixels) -> NDArray[np.float32]:
        faint = _FAINT_MARGIN + np.log1p(brightness) - math.log1p(self.faintest)
        # Stamps with no light at all would share one margin, and be audited all or none.
        return np.where((brightness > 0) & (brightness < self.faintest), faint, np.float32(0))


def brightness_of(pixels: Tensor) -> Pixels:
    """The signal-to-noise ratio of the galaxy or, if that is higher, of it with any arcs."""
    return signal_to_noise(pixels)[:, 1].cpu().numpy()


def _is_asked(margins: NDArray[np.float32]) -> NDArray[np.bool_]:
    """A logit's last bits are a random number that depends on nothing but its stamp."""
    return np.asarray((margins >= 0) | (margins.view(np.uint32) % AUDIT_ONE_IN == 0))


def _combined(margins: NDArray[np.float32], verdicts: Scores) -> Screened:
    asked, stopped = _is_asked(margins), margins < 0
    members = np.empty((len(margins), verdicts.members.shape[1]), np.float32)
    members[asked] = verdicts.members.clip(min=FLOOR)
    members[stopped] = margins[stopped, None] + (FLOOR - _GAP)
    audit = np.full(len(margins), np.nan, np.float32)
    audit[asked & stopped] = verdicts.score[stopped[asked]]
    return Screened(Scores(members, verdicts.weights), stopped, audit)
