"""Train a committee in rounds, each on fresh stamps and the hardest non-lenses found so far.

The first rounds teach one network. It is then copied, and in the later rounds each copy makes its
own draws, mostly from a population of its own. Simulating costs as much as training, so the
members share the stamps of a round.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from lensfinder_core import nets
from lensfinder_core.schemes import SCHEMES, channels_of, scheme_name
from lensfinder_core.sim.populations import MEMBER_POPULATIONS
from lensfinder_core.training import Batch, Pool, fit

# The batches of a round, given its number and the most stamps wanted.
Source = Callable[[int, int], Iterable[Batch]]

_HARD_SHARE = 0.12
_OWN_POPULATION_EMPHASIS = 3.0


@dataclass(frozen=True)
class Recipe:
    """Every round takes `steps` batches of 64 from `stamps` stamps. Members divide the steps."""

    architecture: str = "polar"
    shared_rounds: int = 3
    member_rounds: int = 7
    members: int = 5
    stamps: int = 40_000
    steps: int = 3500
    learning_rate: float = 0.02
    # Faint clumps that mimic lenses outnumber them hugely on the sky. So members see more of them,
    # and fewer lenses whose central 31 x 31 pixels sum to less than this many sigmas.
    faint_sigma: float = 0.0
    held_out: int = 36_000
    seed: int = 1000

    @property
    def rounds(self) -> int:
        return self.shared_rounds + self.member_rounds

    @property
    def preprocessing(self) -> str:
        return scheme_name(self.architecture)

    def options(self, bands: int) -> dict[str, Any]:
        return {"channels": channels_of(self.preprocessing, bands)}

    def network(self, bands: int) -> nn.Module:
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            return nets.build(self.architecture, **self.options(bands))

    def learning_rates(self, round_: int) -> tuple[float, float]:
        """At a round's start and end: level while shared, then falling to zero."""
        start, end = (min((self.rounds - r) / self.member_rounds, 1) for r in (round_, round_ + 1))
        return start * self.learning_rate, end * self.learning_rate


@dataclass
class State:
    """All that the next round needs. `network` is the shared one."""

    network: nn.Module
    rounds_done: int = 0
    members: list[nn.Module] = field(default_factory=list)
    hard: Pool | None = None


def train_rounds(
    recipe: Recipe,
    source: Source,
    state: State,
    *,
    bands: int,
    device: str = "cpu",
    on_step: Callable[[float], None] | None = None,
) -> Iterator[State]:
    """Run the rounds that `state` has not had, yielding it after each for a checkpoint."""
    scheme = SCHEMES[recipe.preprocessing]
    for round_ in range(state.rounds_done, recipe.rounds):
        batches = source(round_, recipe.stamps)
        pool = Pool.collect(batches, recipe.stamps, bands, scheme, first=state.hard)
        if round_ == recipe.shared_rounds:
            state.members = [copy.deepcopy(state.network) for _ in range(recipe.members)]
        learners = state.members or [state.network]
        # Whoever goes first finds the hard stamps for the others, so they take turns.
        for turn in range(len(learners)):
            index = (round_ + turn) % len(learners)
            own = (pool.populations == index % len(MEMBER_POPULATIONS)) & bool(state.members)
            fit(
                learners[index],
                pool,
                steps=len(range(turn, recipe.steps, len(learners))),
                learning_rates=recipe.learning_rates(round_),
                emphasis=torch.where(own, _OWN_POPULATION_EMPHASIS, 1.0),
                seed=recipe.seed + round_ * recipe.members + index,
                device=device,
                on_step=on_step,
            )
        state.hard = pool.hardest_non_lenses(int(_HARD_SHARE * min(len(pool), recipe.stamps)))
        state.rounds_done = round_ + 1
        if state.rounds_done == recipe.rounds:
            state.members = [in_half_precision(member) for member in state.members]
        del pool
        yield state


def in_half_precision(network: nn.Module) -> nn.Module:
    """With its weights rounded, a bundle is half the size, and no score moves noticeably."""
    for weight in network.parameters():
        weight.data = weight.data.half().float()
    return network
