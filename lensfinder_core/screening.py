"""A small network that spares the committee the obvious non-lenses."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from lensfinder_core.committee import Committee, Scores
from lensfinder_core.cutting import Pixels
from lensfinder_core.preprocessing.screen_input import screen_input

FLOOR = -20.0
"""Objects that are stopped score below this, in the screen's own order; all others do not."""
# A prime, because the low bits of a difference are often zeros.
AUDIT_ONE_IN = 101

_GAP = 0.01
_CPU_BATCH = 256
# The committee is called once this many stamps wait for it, so that its batches are full.
_WAITING = 256


class Screened(NamedTuple):
    """`audit` is the committee's score for a random few of those stopped, and NaN for the rest."""

    scores: Scores
    stopped: NDArray[np.bool_]
    audit: NDArray[np.float32]


class Screen:
    """Stops the stamps to which `network` gives a logit below `cut`."""

    def __init__(self, network: nn.Module, cut: float, *, device: str = "cpu") -> None:
        self.cut = cut
        self._scorer = Committee([network], screen_input, device=device, cpu_batch=_CPU_BATCH)

    def margins(self, pixels: Pixels) -> NDArray[np.float32]:
        """Negative for the stamps that it stops."""
        return self._scorer.score(pixels).score - np.float32(self.cut)

    def sift(self, batches: Iterable[Pixels], committee: Callable[[Pixels], Scores]) -> Screened:
        """Score at least one batch, asking `committee` of the stamps that pass or are audited."""
        margins, verdicts, waiting = [], [], []
        for pixels in batches:
            margins.append(self.margins(pixels))
            waiting.append(pixels[_is_asked(margins[-1])])
            if sum(map(len, waiting)) >= _WAITING:
                verdicts.append(committee(np.concatenate(waiting)))
                waiting = []
        if waiting:
            verdicts.append(committee(np.concatenate(waiting)))
        return _combined(np.concatenate(margins), Scores.joined(verdicts))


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
