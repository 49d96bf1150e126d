"""Balanced, augmented batches from a set that need not fit in memory.

A batch depends on the seed and its step alone, so training resumes exactly.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lensfinder_core.members.recipe import MemberRecipe
from lensfinder_core.nets.dihedral import ORIENTATIONS, orient

Rows = NDArray[np.int64]
Turns = Literal["none", "square", "any angle"]
"""The symmetries that augment an input: those of the square, or a polar image's turns."""


class Feed:
    """An epoch visits the training `rows` in windows of about `recipe.stamps`.

    A window is a random choice of blocks of neighbouring rows, with its share of each class.
    `load` gives the network inputs of sorted rows; it is called again for each window.
    """

    def __init__(
        self,
        rows: Rows,
        is_lens: NDArray[np.bool_],
        load: Callable[[Rows], Tensor],
        recipe: MemberRecipe,
        *,
        member: int,
        block: int,
    ) -> None:
        self._classes = [rows[is_lens[rows] == value] for value in (True, False)]
        self._load, self._recipe, self._block = load, recipe, block
        self._seed = (recipe.seed, member)
        self._windows = -(-len(rows) // recipe.stamps)
        self._steps_each = -(-len(rows) // (self._windows * recipe.batch_size))
        self._visit, self._inputs, self._places = -1, torch.empty(0), torch.empty(0)
        self._labels = torch.tensor([1.0, 0.0]).repeat_interleave(recipe.batch_size // 2)

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Inputs, and labels: first the lenses, then as many non-lenses."""
        visit, place = divmod(step, self._steps_each)
        if visit != self._visit:
            self._open(visit)
        return self._inputs[self._places[place]].float(), self._labels

    def _open(self, visit: int) -> None:
        epoch, window = divmod(visit, self._windows)
        blocks = max(rows.max() for rows in self._classes) // self._block + 1
        rank = np.random.default_rng([*self._seed, 0, epoch]).permutation(blocks)
        chosen = []
        for rows in self._classes:
            shuffled = rows[np.argsort(rank[rows // self._block], kind="stable")]
            parts = np.array_split(shuffled, min(self._windows, len(rows)))
            chosen.append(parts[window % len(parts)])
        held = np.sort(np.concatenate(chosen))
        # Free the last window before reading the next.
        self._inputs = torch.empty(0)
        self._inputs, self._visit = self._load(held), visit
        rng = np.random.default_rng([*self._seed, 1, visit])
        shape = (self._steps_each, self._recipe.batch_size // 2)
        drawn = np.hstack([_deal(rows, shape, rng) for rows in chosen])
        self._places = torch.from_numpy(np.searchsorted(held, drawn))


def _deal(rows: Rows, shape: tuple[int, int], rng: np.random.Generator) -> Rows:
    """No row comes twice before every row has come once."""
    count = shape[0] * shape[1]
    rounds = [rng.permutation(rows) for _ in range(-(-count // len(rows)))]
    return np.concatenate(rounds)[:count].reshape(shape)


def augment(inputs: Tensor, recipe: MemberRecipe, turns: Turns) -> Tensor:
    """For each stamp a flip or a turn, a gain and an offset, from PyTorch's global generator."""
    if turns == "any angle":
        # A polar image's channels are contrasts and positions, which no gain would scale.
        return inputs.roll(int(torch.randint(inputs.shape[2], ())), 2)
    if turns == "square":
        drawn = torch.randint(ORIENTATIONS, (len(inputs),)).tolist()
        inputs = torch.stack([orient(image, g) for image, g in zip(inputs, drawn, strict=True)])
    gain, offset = torch.empty(2, len(inputs), 1, 1, 1).uniform_(-1, 1).to(inputs.device)
    return torch.addcmul(offset * recipe.offset, inputs, 1 + gain * recipe.gain)
