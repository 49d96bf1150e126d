"""The simulated stamps that a committee is trained on, round by round."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import Instrument
from lensfinder_core.sim.populations import MEMBER_POPULATIONS
from lensfinder_core.sim.stamps import Simulator, Stamps
from lensfinder_core.training.pool import Batch

# Held-out stamps have indices below this, and every round's lie above it.
FIRST_TRAINING_INDEX = 2**40
_INDICES_OF_A_MEMBER = 2**32
# From the ground, faint clumps that mimic lenses outnumber them hugely. So members see more of
# them, and fewer lenses whose central 31 x 31 pixels sum to less than this many sigmas.
_FAINT_SIGMA = 3500.0
_CENTRE = slice(35, 66)
_ROUGHEST = 0.06
_LUMPS_ACROSS = 15


def simulated_round(
    instrument: Instrument, member: int, round_: int, count: int, *, seed: int, device: str = "cpu"
) -> Iterator[Batch]:
    """Up to `count` fresh stamps from this member's own population."""
    population = MEMBER_POPULATIONS[member % len(MEMBER_POPULATIONS)]
    if instrument.compact_disk_share:
        population = population.with_more("faint").with_more("faint", "star")
    start = FIRST_TRAINING_INDEX * (round_ + 1) + _INDICES_OF_A_MEMBER * member
    for stamps in Simulator(instrument, population, seed, device).batches(count, start=start):
        kept = np.ones(len(stamps.pixels), bool)
        if instrument.compact_disk_share:
            kept = ~stamps.truth["is_lens"] | _survives(stamps, _FAINT_SIGMA, seed).numpy()
        pixels = _roughened(stamps.pixels, seed + int(stamps.truth["index"][0]))
        yield pixels[kept], {name: column[kept] for name, column in stamps.truth.items()}


def _survives(stamps: Stamps, faint_sigma: float, seed: int) -> Tensor:
    """A random choice that keeps all bright stamps, and as few as a tenth of the faint ones."""
    sky, noise = measure_background(stamps.pixels)
    centre = stamps.pixels[..., _CENTRE, _CENTRE] - sky[..., None, None]
    sigmas = (centre.nansum((2, 3)) / noise).nan_to_num().amax(1).cpu()
    chance = (sigmas.clamp(min=0) / faint_sigma).square().clamp(min=0.1)
    return Draws(seed + 1, stamps.truth["index"]).uniform().flatten() < chance


def _roughened(pixels: Tensor, seed: int) -> Tensor:
    """Lumps of a few percent, as dust and shells give real galaxies. They are no sign of a lens."""
    generator = torch.Generator().manual_seed(seed)
    lumps = torch.randn((len(pixels), 1, _LUMPS_ACROSS, _LUMPS_ACROSS), generator=generator)
    lumps *= torch.rand((len(pixels), 1, 1, 1), generator=generator).square_() * _ROUGHEST
    lumps = functional.interpolate(lumps.to(pixels.device), pixels.shape[-2:], mode="bicubic")
    return pixels.mul_(lumps.add_(1))
