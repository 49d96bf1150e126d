"""Teach a screening network to tell which stamps a committee would give a fair score."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import nn

from lensfinder_core import nets
from lensfinder_core.committee import Committee
from lensfinder_core.preprocessing.screen_input import CHANNELS, screen_input
from lensfinder_core.screening import Screen, brightness_of
from lensfinder_core.training.pool import Batch, DataSource
from lensfinder_core.training.recipes import Recipe
from lensfinder_core.training.samplers import sampler_for
from lensfinder_core.training.trainer import Trainer, in_half_precision, seed_globally

ARCHITECTURE = "polar"
OPTIONS = {"channels": CHANNELS, "widths": [32, 48, 96]}
# The screen is for scores above those of all but this share of simulated non-lenses. Impostors are
# so common among those that a real survey's best 1% begins about there.
GUARDED_RATE = 0.1
# The share of simulated lenses with such scores that the cut stops. Real ones are lost more often.
MOST_LOST = 0.002
FEWEST_LENSES = 1000

_STAMPS_IN_ROUNDS = 3.0
_CALIBRATION_IN_ROUNDS = 0.4
# The longer the members train, the longer the screen does.
_MEMBER_ROUNDS_FOR_ONE, _FEWEST_EPOCHS, _MOST_STEPS = 8, 4, 5000
# In logits. Softer labels rank doubtful real lenses below the faint galaxies that are surely none.
_SOFTNESS = 0.25


@dataclass(frozen=True)
class Distilled:
    """`guards_above` is the committee's score from which the cut stops few lenses."""

    network: nn.Module
    cut: float
    faintest: float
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

    with torch.random.fork_rng([]):
        seed_globally(recipe.seed)
        network = nets.build(ARCHITECTURE, **OPTIONS)
    stamps, batch_size = int(_STAMPS_IN_ROUNDS * recipe.stamps), max(128, recipe.batch_size)
    own = Recipe(stamps=stamps, batch_size=batch_size, seed=recipe.seed)
    rounds = max(1, recipe.member_rounds // _MEMBER_ROUNDS_FOR_ONE)
    steps = max(2 * recipe.member_rounds * recipe.steps, _FEWEST_EPOCHS * stamps // batch_size)
    round_steps = min(steps, _MOST_STEPS) // rounds
    sampler = sampler_for(own, taught, screen_input, round_steps)
    trainer = Trainer(network, own, sampler, steps=rounds * round_steps, device=device)
    in_half_precision(trainer.finish())
    fresh = source(rounds, calibration)
    lenses = (pixels.cpu().numpy()[truth["is_lens"]] for pixels, truth in fresh)
    cut, faintest = safe_cuts(network, committee, lenses, guarded)
    return Distilled(network, cut, faintest, guarded) if math.isfinite(cut) else None


def guarded_score(null: NDArray[np.float32]) -> float:
    return float(np.quantile(null, 1 - GUARDED_RATE))


def safe_cuts(
    network: nn.Module, committee: Committee, lenses: Iterable[NDArray[np.float32]], guarded: float
) -> tuple[float, float]:
    """A screen's `cut` and `faintest`, for the lenses that score `guarded` or more.

    The first stops `MOST_LOST` of them, and the second none. With too few lenses the cut is -inf.
    """
    screen, logits, faintest = Screen(network, 0.0, device=str(committee.device)), [], math.inf
    for pixels in lenses:
        if len(found := pixels[committee.score(pixels).score >= guarded]):
            logits += screen.margins(found).tolist()
            faintest = min(faintest, float(brightness_of(torch.from_numpy(found)).min()))
    if len(logits) < FEWEST_LENSES:
        return -math.inf, 0.0
    faintest = math.floor(10 * faintest) / 10 if math.isfinite(faintest) else 0.0
    return float(np.quantile(logits, MOST_LOST)), faintest
