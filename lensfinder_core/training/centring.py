"""Train the network that centres detections, in about ten minutes of one core.

python -m lensfinder_core.training.centring
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Floats, Pixels
from lensfinder_core.detection import centring
from lensfinder_core.detection.centring import FURTHEST_PX, LEAST_PX, UNIT_PX, Places
from lensfinder_core.detection.peaks import Peaks, find_peaks, refine, smooth
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

# Rich in what hides a deflector: small rings, bright sources and quasars.
POPULATION = Population(
    lens_fraction=0.75,
    quasar_fraction=0.15,
    bright_quasar_share=0.1,
    theta_e_median_arcsec=1.15,
    wide_fraction=0.03,
    source_mag=24.2,
)
GROUND = replace(
    INSTRUMENTS["ground"],
    bands=("r",),
    shallower_mag=(0.0,),
    drops_bands=False,
    least_radius_fwhm=1.0,
    small_field_chance=0.02,
)
SPACE = replace(INSTRUMENTS["space"], small_field_chance=0.02)
_NEAR_PX = 20
_WIDTH, _BATCH = 128, 256
# Each lensed image is also shown along this many slightly wrong axes.
_TURNS = 2

Examples = tuple[Floats, Places]
"""The network's inputs, and the steps that it should give: 0 for a peak that should stay."""


def simulated(simulator: Simulator, count: int) -> Iterator[Examples]:
    for stamps in simulator.batches(count):
        # One above another, the stamps are one image to search.
        image = stamps.pixels[:, 0].numpy().reshape(-1, STAMP_PX)
        smoothed, at_holes = smooth(image)
        peaks = find_peaks(image, smoothed, at_holes, threshold_sigma=7)
        x, y = refine(smoothed, x=peaks.x, y=peaks.y)
        stamp = peaks.y // STAMP_PX
        offsets = np.asarray(stamps.offsets_px)[stamp] @ [1, 1j]
        centres = offsets + STAMP_PX // 2 * (1 + 1j) + 1j * STAMP_PX * stamp
        theta_e = np.where(stamps.truth["is_lens"], stamps.truth["theta_e_arcsec"], np.nan)
        theta_e_px = theta_e[stamp] / simulator.instrument.pixel_scale_arcsec
        yield from examples(image, smoothed, peaks, x + 1j * y, centres, theta_e_px)


def examples(
    image: Pixels, smoothed: Pixels, peaks: Peaks, places: Places, centres: Places, theta_e: Floats
) -> Iterator[Examples]:
    """`theta_e` is in pixels, and NaN where the object at `centres` is no lens."""
    random, apart = np.random.default_rng(len(places)), np.abs(centres - places)
    is_image = (apart > LEAST_PX) & (apart < 2 * theta_e + 1)
    usable = apart < np.where(is_image, FURTHEST_PX, _NEAR_PX)
    for turn in range(1 + _TURNS):
        rows = np.flatnonzero(usable & is_image if turn else usable)
        axes = centring.lopsidedness(smoothed, peaks[rows], places[rows])
        axes *= np.exp(1j * random.normal(0, 0.25 * bool(turn), len(rows)))
        seen = centring.inputs(image, smoothed, peaks[rows], places[rows], axes)
        yield seen, ((centres - places) * is_image)[rows] / (axes * UNIT_PX)


def train(parts: list[Examples], steps: int) -> list[Pixels]:
    """The layers, as `centring` reads them."""
    seen, wanted = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    layers = [nn.Linear(size, _WIDTH) for size in (seen[0].size, _WIDTH, _WIDTH)]
    network = nn.Sequential(*(part for layer in layers for part in (layer, nn.SiLU())))
    layers.append(nn.Linear(_WIDTH, 4))
    optimiser = torch.optim.AdamW(network.append(layers[-1]).parameters(), weight_decay=0.2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for step in range(steps):
        rows = random.integers(len(seen), size=_BATCH)
        batch, moves = seen[rows], wanted[rows]
        if step % 2:
            batch, moves = centring.mirrored(batch), moves.conj()
        given = torch.tensor(batch, dtype=torch.float32).flatten(1)
        optimiser.zero_grad()
        _loss(network(given + 0.08 * torch.randn_like(given)), torch.tensor(moves)).backward()
        optimiser.step()
        schedule.step()
    return [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in layers]


def _loss(outputs: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Cross-entropy on whether to move, and a Laplace likelihood of where to."""
    logit, along, across, log_error = outputs.T
    moves = (wanted != 0).float()
    # The turned copies of an image count as one.
    weight = 1 - moves * _TURNS / (1 + _TURNS)
    miss = ((along - wanted.real) ** 2 + (across - wanted.imag) ** 2 + 1e-3).sqrt()
    where: torch.Tensor = (moves * (miss / log_error.exp() + log_error)).mean()
    return 4 * functional.binary_cross_entropy_with_logits(logit, moves, weight) + where


def main() -> None:
    parts = [*simulated(Simulator(GROUND, POPULATION, seed=103), 70_000)]
    parts += simulated(Simulator(SPACE, POPULATION, seed=115), 8_000)
    np.savez(centring.WEIGHTS, *(layer.astype(np.float16) for layer in train(parts, 8000)))


if __name__ == "__main__":
    main()
