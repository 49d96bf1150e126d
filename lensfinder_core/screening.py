"""Spare the committee the obvious non-lenses.

A tiny network reads the middle of each stamp, and a small one reads the whole of those it passes.
The first half of the committee then spares the second half those that it finds hopeless.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lensfinder_core.blocks import Choice, Measured
from lensfinder_core.committee import Committee, Logits, Scores
from lensfinder_core.cutting import Pixels
from lensfinder_core.devices import chosen, pooled
from lensfinder_core.preprocessing.middle import middle_input
from lensfinder_core.preprocessing.screen_input import screen_input

type Margins = NDArray[np.float32]
type Judge = Callable[[Tensor, Logits | None], Scores]
"""A committee's `score`, given stamps and their early cuts."""

FLOOR = -20.0
"""Objects that are stopped score below this, in the screen's own order; all others do not."""
# A prime, because the low bits of a difference are often zeros.
AUDIT_ONE_IN = 101
WHOLE, MIDDLE = 0, 1
"""The places of a screen's networks. Older screens have only the first."""
INPUTS = screen_input, middle_input

_GAP = 0.01
# The sooner a stamp is stopped, the lower its margin: each network's begin here.
_HIGHEST_MARGINS = -3.0, -10.0
# For a CPU and for a GPU: each network's batch, and how many images wait to fill the next ones.
_BATCHES, _WAITING = ((256, 4096), (256, 8192)), (512, 4096)


class Screened(NamedTuple):
    """`audit` is the committee's score for a random few of those stopped, and NaN for the rest."""

    scores: Scores
    stopped: Choice
    audit: NDArray[np.float32]


class Screen:
    """Stops the stamps to which any of its networks gives a logit below that network's cut.

    If there is one more cut, it is for the committee's `Scores.early`.
    """

    def __init__(
        self, networks: Sequence[nn.Module], cuts: Sequence[float], *, device: str = "cpu"
    ) -> None:
        self._cuts, self._device = np.array(cuts, np.float32), torch.device(device)
        self._early_cut = self._cuts[-1] if len(cuts) > len(networks) else None
        self._scorers = [
            Committee([network], INPUTS[place], device=device, batches=_BATCHES[place])
            for place, network in enumerate(networks)
        ]

    def margins(self, pixels: Pixels | Tensor, place: int = WHOLE) -> Margins:
        """Of one network alone: negative for the stamps that it stops."""
        return np.asarray(self._scorers[place].score(pixels).score - self._cuts[place])

    def sift(self, batches: Iterable[Pixels | Measured], committee: Judge) -> Screened:
        """Score at least one batch, asking `committee` of the stamps that pass or are audited.

        Stamps stay on the device throughout.
        """
        first: list[Margins] = []
        second: list[Margins] = []
        least = _WAITING[self._device.type != "cpu"]
        passed = self._by_whole(pooled(self._by_middle(batches, first), least), second)
        verdicts = Scores.joined(
            [committee(pixels, self._early_cuts(m)) for pixels, m in pooled(passed, least // 2)]
        )
        margins = np.concatenate(first)
        margins[_is_asked(margins)] = np.concatenate(second)
        asked = _is_asked(margins)
        if self._early_cut is not None:
            early, earlier = verdicts.early - self._early_cut, margins[asked]
            margins[asked] = np.where((earlier >= 0) & (early < 0), early, earlier)
        return _combined(margins, asked, verdicts)

    def _early_cuts(self, margins: Margins) -> Logits | None:
        if self._early_cut is None:
            return None
        return np.where(_is_audited(margins), np.float32(-np.inf), self._early_cut)

    def _judged(self, pixels: Tensor, place: int) -> Margins:
        margins = self.margins(pixels, place)
        return np.where(margins < 0, margins + _HIGHEST_MARGINS[place], margins)

    def _by_middle(
        self, batches: Iterable[Pixels | Measured], every: list[Margins]
    ) -> Iterator[tuple[Tensor, Margins]]:
        """The stamps that go on, with their margins. Those of all stamps are added to `every`."""
        for batch in batches:
            if isinstance(batch, Measured):
                pixels, whole = batch.pixels, batch.whole
            else:
                pixels = torch.from_numpy(batch).to(self._device)
                whole = partial(chosen, pixels)
            margins = np.zeros(len(pixels), np.float32)
            if len(self._scorers) > MIDDLE:
                margins = self._judged(pixels, MIDDLE)
            every.append(margins)
            asked = _is_asked(margins)
            yield whole(asked), margins[asked]

    def _by_whole(
        self, batches: Iterable[tuple[Tensor, Margins]], every: list[Margins]
    ) -> Iterator[tuple[Tensor, Margins]]:
        """As `_by_middle`. A stamp that is only here to be audited keeps its margin."""
        for pixels, earlier in batches:
            every.append(margins := np.where(earlier < 0, earlier, self._judged(pixels, WHOLE)))
            asked = _is_asked(margins)
            yield chosen(pixels, asked), margins[asked]


def _is_asked(margins: Margins) -> Choice:
    return (margins >= 0) | _is_audited(margins)


def _is_audited(margins: Margins) -> Choice:
    """A logit's last bits are a random number that depends on nothing but its stamp."""
    return np.asarray(margins.view(np.uint32) % AUDIT_ONE_IN == 0)


def _combined(margins: Margins, asked: Choice, verdicts: Scores) -> Screened:
    stopped, kinds = margins < 0, None
    if verdicts.kinds is not None:
        kinds = np.full((len(margins), verdicts.kinds.shape[1]), np.nan, np.float32)
        kinds[asked] = verdicts.kinds
    members = np.empty((len(margins), verdicts.members.shape[1]), np.float32)
    members[asked] = verdicts.members.clip(min=FLOOR)
    members[stopped] = margins[stopped, None] + (FLOOR - _GAP)
    audit = np.full(len(margins), np.nan, np.float32)
    audit[asked & stopped] = verdicts.score[stopped[asked]]
    return Screened(Scores(members, verdicts.weights, kinds), stopped, audit)
