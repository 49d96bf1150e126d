"""The simulated stamps that a committee is trained on, round by round."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.preprocessing import measure_background
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import Instrument
from lensfinder_core.sim.populations import MEMBER_POPULATIONS, Population
from lensfinder_core.sim.stamps import BATCH, Simulator, Stamps

# Held-out stamps have indices below this, and every round's lie above it.
FIRST_TRAINING_INDEX = 2**40
_POPULATIONS = (*MEMBER_POPULATIONS, Population())
_CENTRE = slice(35, 66)
_ROUGHEST = 0.06
_LUMPS_ACROSS = 15


def lessons(
    instrument: Instrument,
    round_: int,
    count: int,
    *,
    seed: int,
    faint_sigma: float = 0.0,
    device: str = "cpu",
) -> Iterator[Stamps]:
    """Up to `count` stamps from all the populations, whose number is the column `population`.

    With `faint_sigma`, there are more faint clumps, and fewer lenses fainter than that.
    """
    start = FIRST_TRAINING_INDEX * (round_ + 1)
    for turn, first in enumerate(range(0, count, BATCH)):
        number = turn % len(_POPULATIONS)
        population = _POPULATIONS[number]
        if faint_sigma:
            population = population.with_more("faint").with_more("faint", "star")
            population = replace(population, lens_fraction=0.5)
        indices = start + np.arange(first, min(first + BATCH, count))
        stamps = Simulator(instrument, population, seed, device).draw(indices)
        kept = np.ones(len(indices), bool)
        if faint_sigma:
            kept = ~stamps.truth["is_lens"] | _survives(stamps, faint_sigma, seed).numpy()
        truth = stamps.truth | {"population": np.full(len(indices), number)}
        pixels = _roughened(stamps.pixels, seed + int(indices[0]))
        yield Stamps(pixels[kept], {name: column[kept] for name, column in truth.items()})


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
