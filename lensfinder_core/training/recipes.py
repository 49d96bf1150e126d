"""How a committee is trained: our recipe, that of Schaefer et al. (2018), and a faster one."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lensfinder_core.schemes import FULL_FIELD, LINEAR

RecipeName = Literal["rounds", "fast", "paper"]
# A GPU takes a step of this size about as quickly as one of 64.
GPU_BATCH = 1024


class Schedule(NamedTuple):
    """A member's `steps`, of which each round takes `round_steps` from one pool of stamps."""

    steps: int
    round_steps: int


@dataclass(frozen=True)
class Recipe:
    """`rounds` draws the stamps that the network gets wrong most often, and has no `epochs`.

    `fast` and `paper` take balanced batches. `paper` is Adam at a constant rate with the paper's
    dropout, batch norm and phases. The other two are Muon, warmed up and annealed.
    """

    name: RecipeName = "rounds"
    # Members take these in turn.
    architectures: tuple[str, ...] = ("polar",)
    members: int = 5
    # The most training stamps in memory at once.
    stamps: int = 40_000
    batch_size: int = 64
    learning_rate: float = 0.02
    # Shared rounds teach one network, from which all members start. `steps` is for each round.
    shared_rounds: int = 0
    member_rounds: int = 4
    steps: int = 2500
    epochs: float | None = None
    # Only the first layer's weights for colours learn, so scores in a single band stay as they are.
    colours_only: bool = False
    # The input of networks that see the whole stamp. Each is multiplied by up to 1 +- `gain`, and
    # then up to +- `offset` is added.
    preprocessing: str = FULL_FIELD
    gain: float = 0.0
    offset: float = 0.0
    # Orientations that a prediction combines, where the network is not invariant.
    passes: int = 8
    held_out: int = 36_000
    seed: int = 1000

    def architecture(self, member: int) -> str:
        return self.architectures[member % len(self.architectures)]

    def schedule(self, training_stamps: int) -> Schedule:
        if self.epochs is None:
            return Schedule(self.member_rounds * self.steps, self.steps)
        steps = max(1, round(self.epochs * training_stamps / self.batch_size))
        windows = -(-training_stamps // self.stamps)
        each = -(-training_stamps // (windows * self.batch_size))
        return Schedule(steps, each if windows > 1 else steps)

    def in_batches_of(self, batch_size: int) -> Recipe:
        """Larger batches take as many steps in all, in shorter rounds, and so see more stamps."""
        factor = max(1, batch_size // self.batch_size) if self.epochs is None else 1
        rounds, steps = self.member_rounds * factor, max(1, self.steps // factor)
        return replace(self, batch_size=batch_size, member_rounds=rounds, steps=steps)


_BALANCED = Recipe(architectures=("baseline",), stamps=17_000, held_out=3000)
RECIPES: dict[RecipeName, Recipe] = {
    "rounds": Recipe(),
    "fast": replace(
        _BALANCED, name="fast", epochs=12, batch_size=32, learning_rate=0.04, gain=0.1, offset=0.02
    ),
    "paper": replace(
        _BALANCED, name="paper", epochs=250, batch_size=30, learning_rate=1e-4,
        preprocessing=LINEAR, gain=0.2, offset=0.1,
    ),
}  # fmt: skip
