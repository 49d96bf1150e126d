"""Teach a screen's networks to tell which stamps a committee would give a fair score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import nn

from lensfinder_core import nets
from lensfinder_core.committee import Committee
from lensfinder_core.preprocessing.middle import CELLS
from lensfinder_core.preprocessing.screen_input import CHANNELS
from lensfinder_core.schemes import Scheme
from lensfinder_core.screening import INPUTS, Screen
from lensfinder_core.training.pool import Batch, DataSource
from lensfinder_core.training.recipes import Recipe
from lensfinder_core.training.samplers import sampler_for
from lensfinder_core.training.trainer import Trainer, in_half_precision, seed_globally


class Design(NamedTuple):
    architecture: str
    options: dict[str, Any]
    most_lost: float
    """The share of the guarded simulated lenses that it stops. Real ones are lost more often."""


DESIGNS = (
    Design("polar", {"channels": CHANNELS, "widths": [32, 48, 96]}, 0.001),
    # It sees neither colours nor wide arcs, so it can lose a clear lens, and is cheap to loosen.
    Design("screen-dense", {"inputs": CELLS**2, "widths": [192, 96, 48]}, 0.0003),
)
# The screen is for scores above those of all but this share of simulated non-lenses. Impostors are
# so common among those that a real survey's best 1% begins about there.
GUARDED_RATE = 0.1
# The chance that the committee's first half stops a lens whose score would be just the guarded one.
MOST_LOST_EARLY = 0.005
FEWEST_LENSES = 1000

_STAMPS_IN_ROUNDS = 3.0
_CALIBRATION_IN_ROUNDS = 0.4
# The longer the members train, the longer the screen does.
_MEMBER_ROUNDS_FOR_ONE, _FEWEST_EPOCHS, _MOST_STEPS = 8, 4, 5000
# In logits. A label between 0 and 1 tells a network how near a stamp came.
_SOFTNESS = 0.6


@dataclass(frozen=True)
class Distilled:
    """`guards_above` is the committee's score from which the cuts stop few lenses."""

    networks: list[nn.Module]
    cuts: list[float]
    guards_above: float


def distil(
    committee: Committee,
    source: DataSource,
    recipe: Recipe,
    null: NDArray[np.float32],
    *,
    device: str = "cpu",
) -> Distilled | None:
    """Train on the first rounds of `source`. None if a round holds too few lenses to fix a cut."""
    guarded = guarded_score(null)
    calibration = int(_CALIBRATION_IN_ROUNDS * recipe.stamps)
    if calibration < 2 * FEWEST_LENSES:
        return None

    def taught(round_: int, count: int) -> Iterator[Batch]:
        for pixels, truth in source(round_, count):
            above = committee.score(pixels).score - guarded
            yield pixels, {**truth, "is_lens": expit(above / _SOFTNESS)}

    networks = [
        _trained(design, scheme, taught, recipe, device)
        for design, scheme in zip(DESIGNS, INPUTS, strict=True)
    ]
    fresh = source(_rounds(recipe), calibration)
    lenses = (pixels.cpu().numpy()[truth["is_lens"]] for pixels, truth in fresh)
    cuts = safe_cuts(networks, committee, lenses, guarded)
    return Distilled(networks, cuts, guarded) if cuts else None


def _rounds(recipe: Recipe) -> int:
    return max(1, recipe.member_rounds // _MEMBER_ROUNDS_FOR_ONE)


def _trained(
    design: Design, scheme: Scheme, taught: DataSource, recipe: Recipe, device: str
) -> nn.Module:
    with torch.random.fork_rng([]):
        seed_globally(recipe.seed)
        network = nets.build(design.architecture, **design.options)
    stamps, batch_size = int(_STAMPS_IN_ROUNDS * recipe.stamps), max(128, recipe.batch_size)
    own = Recipe(stamps=stamps, batch_size=batch_size, seed=recipe.seed)
    steps = max(2 * recipe.member_rounds * recipe.steps, _FEWEST_EPOCHS * stamps // batch_size)
    round_steps = min(steps, _MOST_STEPS) // _rounds(recipe)
    sampler = sampler_for(own, taught, scheme, round_steps)
    trainer = Trainer(network, own, sampler, steps=_rounds(recipe) * round_steps, device=device)
    return in_half_precision(trainer.finish())


def guarded_score(null: NDArray[np.float32]) -> float:
    return float(np.quantile(null, 1 - GUARDED_RATE))


def safe_cuts(
    networks: Sequence[nn.Module],
    committee: Committee,
    lenses: Iterable[NDArray[np.float32]],
    guarded: float,
) -> list[float] | None:
    """The cuts of a `Screen` with these networks, for the lenses that score `guarded` or more.

    None if there are too few of those.
    """
    screen = Screen(networks, [0.0] * len(networks), device=str(committee.device))
    logits: list[list[float]] = []
    for pixels in lenses:
        scores = committee.score(pixels)
        found = scores.score >= guarded
        own = [screen.margins(pixels[found], place) for place in range(len(networks))]
        logits += np.column_stack([*own, (guarded + scores.early - scores.score)[found]]).tolist()
    if len(logits) < FEWEST_LENSES:
        return None
    lost = [*(design.most_lost for design in DESIGNS[: len(networks)]), MOST_LOST_EARLY]
    return np.quantile(logits, lost, axis=0).diagonal().tolist()  # type: ignore[no-any-return]
