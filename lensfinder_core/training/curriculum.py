"""The simulated stamps that each member of a committee is trained on, round by round."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import INSTRUMENTS, Instrument
from lensfinder_core.sim.pictures import GalaxyPictures
from lensfinder_core.sim.populations import MEMBER_POPULATIONS, Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training import flaws
from lensfinder_core.training.pool import Batch

# Held-out stamps have indices below this, and every round's lie above it.
FIRST_TRAINING_INDEX = 2**40
_INDICES_OF_A_MEMBER = 2**32
# From the ground, faint clumps that mimic lenses outnumber them hugely. So members see more of
# them, and fewer lenses whose central 31 x 31 pixels sum to less than this many sigmas.
_FAINT_SIGMA = 3500.0
_CENTRE = slice(35, 66)
_BRIGHT_QUASARS, _SINGLE_ARCS = 0.65, 0.5
_GROUND_SETS = {"r": 0.26, "g": 0.08, "i": 0.06, "gri": 0.16, "grz": 0.05, "griz": 0.08}
_GROUND_SETS |= {"grizy": 0.1, "ugri": 0.06, "ugrizy": 0.05}
_BAND_SETS = {tuple(bands): share for bands, share in _GROUND_SETS.items()}
_BAND_SETS |= {("vis",): 0.55, ("vis", "y", "j", "h"): 0.35}

TRAINING_INSTRUMENTS = {
    "space": replace(
        INSTRUMENTS["space"],
        bands=("vis", "y", "j", "h"),
        coarse_bands=("y", "j", "h"),
        shallower_mag=(0.0, 0.1, 0.0, 0.0),
    ),
    "ground": replace(
        INSTRUMENTS["ground"],
        bands=("u", "g", "r", "i", "z", "y"),
        shallower_mag=(1.2, -0.15, 0.0, 0.5, 1.1, 1.9),
        poor_chance=0.25,
    ),
}
"""The simulator's two instruments, with every band that their models read."""
# The terms of each model's `BrightnessPrior`.
PRIORS = {"space": (1000.0, 1.0), "ground": (3000.0, 1.5)}
WIDTHS = (48, 96, 128, 192)


@dataclass(frozen=True)
class Curriculum:
    """What sets one member apart, so that the members make different mistakes."""

    picture_share: float
    quasar_fraction: float
    psf_lopsided: float
    psf_ring: float
    # Multiplies the instrument's share of poor nights.
    poor_nights: float
    roughness: float
    # Multiplies the instrument's smallest Einstein radius.
    least_radius: float
    # Channels of the polar image: 1 is fine detail, and 2 what no ellipse explains.
    ignores: tuple[int, ...] = ()


CURRICULA = (
    Curriculum(0.0, 0.15, 0.05, 0.15, 0.8, 0.06, 1.1),
    Curriculum(0.4, 0.12, 0.15, 0.1, 1.0, 0.04, 1.0),
    Curriculum(0.2, 0.15, 0.0, 0.25, 1.0, 0.06, 1.2, ignores=(1,)),
    Curriculum(0.3, 0.2, 0.1, 0.2, 1.4, 0.05, 1.25),
    Curriculum(0.1, 0.18, 0.1, 0.2, 0.8, 0.07, 1.1, ignores=(2,)),
)


def member_options(member: int) -> dict[str, Any]:
    """Of a polar network that is trained from nothing."""
    return {"widths": list(WIDTHS), "ignores": list(CURRICULA[member % len(CURRICULA)].ignores)}


def simulated_round(
    instrument: Instrument,
    member: int,
    round_: int,
    count: int,
    *,
    seed: int,
    device: str = "cpu",
    pictures: GalaxyPictures | None = None,
    mostly_faint: bool = False,
) -> Iterator[Batch]:
    """Up to `count` fresh stamps from this member's own population and PSFs.

    With `mostly_faint` the non-lenses are more like a survey's, which a screen must learn to stop.
    """
    own, pictures = CURRICULA[member % len(CURRICULA)], pictures and pictures.to(device)
    instrument = replace(
        instrument,
        psf_lopsided=own.psf_lopsided,
        psf_ring=own.psf_ring,
        least_radius_fwhm=own.least_radius * instrument.least_radius_fwhm,
        poor_chance=own.poor_nights * instrument.poor_chance,
    )
    from_the_ground = bool(instrument.compact_disk_share)
    start = _first_index(member, round_)
    for seen, first, share in _band_sets(instrument, count):
        population = _population(member, own, seen, from_the_ground)
        if mostly_faint:
            population = replace(population.with_more("faint", times=6), lens_fraction=0.3)
        simulator = Simulator(seen, population, seed, device, pictures)
        for stamps in simulator.batches(share, start=start + first):
            truth, draws = stamps.truth, Draws(seed + 1, stamps.truth["index"], device)
            sky, noise = flaws.background(stamps.pixels)
            kept = np.ones(len(draws), bool)
            if from_the_ground:
                kept = ~truth["is_lens"] | _survives(draws, stamps.pixels, sky, noise)
            is_star = torch.from_numpy(np.isin(truth["kind"], ("star", "star_pair"))).to(device)
            some = flaws.flawed(draws, stamps.pixels, sky, noise, own.roughness, is_star)[kept]
            pixels = some.new_full((len(some), len(instrument.bands), *some.shape[2:]), torch.nan)
            pixels[:, [instrument.bands.index(band) for band in seen.bands]] = some
            if len(pixels):
                yield pixels, {name: column[kept] for name, column in truth.items()}


def colour_round(
    instrument: Instrument, member: int, round_: int, count: int, *, seed: int, device: str = "cpu"
) -> Iterator[Batch]:
    """For a network that learns only colours: plain stamps in every band.

    Its frozen layers cannot learn a new kind of object, and trying would spoil the colours.
    """
    population = MEMBER_POPULATIONS[member % len(MEMBER_POPULATIONS)]
    simulator = Simulator(replace(instrument, drops_bands=False), population, seed, device)
    for stamps in simulator.batches(count, start=_first_index(member, round_)):
        yield stamps.pixels, stamps.truth


def _first_index(member: int, round_: int) -> int:
    return FIRST_TRAINING_INDEX * (round_ + 1) + _INDICES_OF_A_MEMBER * member


def _band_sets(instrument: Instrument, count: int) -> Iterator[tuple[Instrument, int, int]]:
    """The instrument in each usual set of bands, with its first stamp and their number.

    Leaving a band out is twice as quick as drawing and masking it. The stamps that remain have
    any of the bands.
    """
    shallower, first = dict(zip(instrument.bands, instrument.shallower_mag, strict=True)), 0
    for bands, share in _BAND_SETS.items():
        if set(bands) <= set(instrument.bands):
            depths = tuple(shallower[band] for band in bands)
            seen = replace(instrument, bands=bands, shallower_mag=depths, drops_bands=False)
            yield seen, first, int(share * count)
            first += int(share * count)
    yield instrument, first, count - first


def _population(
    member: int, own: Curriculum, seen: Instrument, from_the_ground: bool
) -> Population:
    population = MEMBER_POPULATIONS[member % len(MEMBER_POPULATIONS)].with_more("faint")
    if from_the_ground:
        population = population.with_more("faint", "star")
    population = replace(
        population,
        picture_share=own.picture_share,
        single_arc_share=_SINGLE_ARCS,
        wide_fraction=population.wide_fraction + 0.12 * from_the_ground,
    )
    shares = population.impostor_shares | {"knot": 0.07, "star_pair": 0.05}
    # Without colours, a quasar's blurred images are a far commoner pair of stars.
    if from_the_ground and (len(seen.bands) < 3 or seen.drops_bands):
        return replace(
            population, impostor_shares=shares | {"star_pair": 0.1}, quasar_fraction=0.01
        )
    population = replace(population, impostor_shares=shares, quasar_fraction=own.quasar_fraction)
    return replace(population, bright_quasar_share=_BRIGHT_QUASARS)


def _survives(draws: Draws, pixels: Tensor, sky: Tensor, noise: Tensor) -> np.ndarray:
    """A random choice that keeps all bright stamps, and as few as a tenth of the faint ones."""
    sigmas = ((pixels[..., _CENTRE, _CENTRE] - sky) / noise).nansum((2, 3)).nan_to_num().amax(1)
    chance = (sigmas.clamp(min=0) / _FAINT_SIGMA).square().clamp(min=0.1)
    return (draws.uniform().flatten() < chance).cpu().numpy()
