"""The stamps of one round of training, preprocessed and held in memory."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lensfinder_core.schemes import Scheme
from lensfinder_core.sim.populations import KINDS

Columns = Mapping[str, NDArray[Any]]
Batch = tuple[Tensor, Columns]
"""Pixels, and the column `is_lens`. `kind` and `theta_e_arcsec` help if present."""
DataSource = Callable[[int, int], Iterable[Batch]]
"""The batches of a round, given its number and the most stamps wanted. They never change."""

UNKNOWN_KIND = -1


@dataclass(frozen=True)
class Pool:
    """`inputs` is a scheme's output as float16. A label is the chance of being a lens."""

    inputs: Tensor
    labels: Tensor
    kinds: Tensor
    radii_arcsec: Tensor

    @classmethod
    def collect(
        cls, batches: Iterable[Batch], count: int, scheme: Scheme, *, first: Pool | None = None
    ) -> Pool:
        """The stamps of `first`, then batches that hold at most `count`, on the batches' device."""
        pool, done = None, len(first) if first else 0
        for pixels, truth in batches:
            part = cls(scheme(pixels).half(), *_targets(truth))
            if pool is None:
                # Filled in place, since joining the parts would need twice the memory.
                pool = part._blank(done + count)
                pool._put(0, first or part)
            pool._put(done, part)
            done += len(part)
        assert pool is not None
        return pool[:done]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> Pool:
        return Pool(*(column[rows] for column in vars(self).values()))

    def to(self, device: torch.device) -> Pool:
        return Pool(*(column.to(device) for column in vars(self).values()))

    def _blank(self, count: int) -> Pool:
        return Pool(*(c.new_empty(count, *c.shape[1:]) for c in vars(self).values()))

    def _put(self, start: int, part: Pool) -> None:
        for name, column in vars(part).items():
            getattr(self, name)[start : start + len(part)] = column


def _targets(truth: Columns) -> list[Tensor]:
    count = len(truth["is_lens"])
    kinds = [
        KINDS.index(k) if k in KINDS else UNKNOWN_KIND for k in truth.get("kind", [""] * count)
    ]
    return [
        torch.tensor(truth["is_lens"], dtype=torch.float32),
        torch.tensor(kinds, dtype=torch.long),
        torch.tensor(truth.get("theta_e_arcsec", np.full(count, np.nan)), dtype=torch.float32),
    ]
