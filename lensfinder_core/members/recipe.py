"""The recipe of Schaefer et al. (2018), and a faster one."""

from dataclasses import dataclass
from typing import Literal

from lensfinder_core.preprocessing import FULL_FIELD, LINEAR

_LONGEST_INTERVAL = 1000
_FEWEST_CHECKS = 4


@dataclass(frozen=True)
class MemberRecipe:
    """`paper` is Adam at a constant rate with the paper's dropout, batch norm and phases.

    `fast` is Muon, warmed up and annealed, with ordinary batch norm and no dropout.
    """

    name: Literal["fast", "paper"]
    epochs: float
    # Half of a batch are lenses.
    batch_size: int
    learning_rate: float
    # The input of networks that see the whole stamp. Each is multiplied by up to 1 +- `gain`, and
    # then up to +- `offset` is added.
    preprocessing: str
    gain: float
    offset: float
    # Members take these in turn.
    architectures: tuple[str, ...] = ("baseline",)
    members: int = 5
    # Orientations that a prediction combines, where the network is not invariant.
    passes: int = 8
    # The most training stamps in memory at once.
    stamps: int = 17_000
    held_out: int = 3000
    seed: int = 1000

    def architecture(self, member: int) -> str:
        return self.architectures[member % len(self.architectures)]

    def steps(self, training_stamps: int) -> int:
        return max(1, round(self.epochs * training_stamps / self.batch_size))


def check_interval(steps: int) -> int:
    """The steps between validations, each of which is also a checkpoint."""
    return min(_LONGEST_INTERVAL, -(-steps // _FEWEST_CHECKS))


MEMBER_RECIPES = {
    "paper": MemberRecipe(
        "paper", epochs=250, batch_size=30, learning_rate=1e-4,
        preprocessing=LINEAR, gain=0.2, offset=0.1,
    ),
    "fast": MemberRecipe(
        "fast", epochs=12, batch_size=32, learning_rate=0.04,
        preprocessing=FULL_FIELD, gain=0.1, offset=0.02,
    ),
}  # fmt: skip
