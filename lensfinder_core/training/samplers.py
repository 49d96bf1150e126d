"""Which stamps make each batch. That depends on the seed, the step and `state()` alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from lensfinder_core.schemes import Scheme
from lensfinder_core.training.pool import DataSource, Pool
from lensfinder_core.training.recipes import Recipe

Rows = NDArray[np.int64]
Load = Callable[[int, Pool | None], Pool]
"""The pool of a round, given its number and any stamps to put first."""

# A stamp is drawn in proportion to its last error, kept within these limits: easy ones are not
# forgotten, and hopeless ones do not take over.
_EASIEST, _HARDEST = 0.04, 0.35
_CARRIED_FRACTION = 0.1


class Sampler(ABC):
    """Holds the pool of one round at a time."""

    def __init__(self, load: Load, round_steps: int, batch_size: int, seed: Sequence[int]) -> None:
        self._load, self._round_steps, self._batch_size = load, round_steps, batch_size
        self._seed = seed
        self._pool: Pool | None = None

    @abstractmethod
    def batch(self, step: int) -> Pool: ...

    def observe(self, step: int, errors: Tensor) -> None:
        """Be told |probability - label| for the stamps of this step's batch."""
        if (step + 1) % self._round_steps == 0:
            self._pool = None

    def state(self) -> dict[str, Tensor]:
        return {}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._pool = None

    def _random(self, number: int) -> Generator:
        return np.random.default_rng([*self._seed, number])


class BalancedEpochs(Sampler):
    """Half of a batch are lenses, and no stamp comes twice before all of its class have come."""

    def batch(self, step: int) -> Pool:
        round_, place = divmod(step, self._round_steps)
        if self._pool is None:
            self._pool, random = self._load(round_, None), self._random(round_)
            classes = (np.flatnonzero(self._pool.labels == label) for label in (1, 0))
            self._rows = torch.from_numpy(np.hstack([self._dealt(c, random) for c in classes]))
        return self._pool[self._rows[place]]

    def _dealt(self, rows: Rows, random: Generator) -> Rows:
        count = self._round_steps * (self._batch_size // 2)
        epochs = [random.permutation(rows) for _ in range(-(-count // len(rows)))]
        return np.concatenate(epochs)[:count].reshape(self._round_steps, -1)


class HardExamples(Sampler):
    """Dwells on the stamps that the network gets wrong, and keeps the hardest non-lenses."""

    carried: Pool | None = None
    _errors: Tensor | None = None

    def batch(self, step: int) -> Pool:
        if self._pool is None:
            self._pool = self._load(step // self._round_steps, self.carried)
        if self._errors is None:
            self._errors = torch.full((len(self._pool),), _HARDEST)
        ends = self._errors.clamp(_EASIEST, _HARDEST).double().cumsum(0)
        darts = torch.from_numpy(self._random(step).random(self._batch_size))
        self._rows = torch.searchsorted(ends, darts * ends[-1])
        return self._pool[self._rows]

    def observe(self, step: int, errors: Tensor) -> None:
        assert self._pool is not None
        assert self._errors is not None
        self._errors[self._rows] = errors
        if (step + 1) % self._round_steps == 0:
            rows = (self._pool.labels == 0).nonzero().flatten()
            count = min(int(_CARRIED_FRACTION * len(self._pool)), len(rows))
            self.carried = self._pool[rows[self._errors[rows].topk(count).indices]]
            self._pool = self._errors = None

    def state(self) -> dict[str, Tensor]:
        errors = {} if self._errors is None else {"errors": self._errors}
        return errors | (vars(self.carried) if self.carried else {})

    def restore(self, state: dict[str, Tensor]) -> None:
        self._pool, self._errors = None, state.pop("errors", None)
        self.carried = Pool(**state) if state else None


def sampler_for(
    recipe: Recipe, source: DataSource, scheme: Scheme, round_steps: int, member: int = 0
) -> Sampler:
    def load(round_: int, first: Pool | None) -> Pool:
        return Pool.collect(source(round_, recipe.stamps), recipe.stamps, scheme, first=first)

    kind = HardExamples if recipe.epochs is None else BalancedEpochs
    return kind(load, round_steps, recipe.batch_size, (recipe.seed, member))


def window(
    classes: Sequence[Rows], round_: int, count: int, *, seed: Sequence[int], block: int
) -> Rows:
    """The rows, at most `count`, that a round takes from a stored set of lenses and non-lenses.

    An epoch's windows cover the set. Each is a random choice of whole blocks of neighbouring rows,
    which are quick to read, and has its share of each class.
    """
    windows = -(-sum(map(len, classes)) // count)
    epoch, number = divmod(round_, windows)
    blocks = max(rows.max() for rows in classes) // block + 1
    rank = np.random.default_rng([*seed, epoch]).permutation(blocks)
    chosen = []
    for rows in sorted(classes, key=len):
        shuffled = rows[np.argsort(rank[rows // block], kind="stable")]
        parts = np.array_split(shuffled, min(windows, len(rows)))
        chosen.append(parts[number % len(parts)])
    return np.sort(np.concatenate(chosen)[:count])
