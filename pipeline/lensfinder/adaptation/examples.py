"""What the committee is fine-tuned on: the survey's objects, with arcs and without."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from lensfinder.adaptation.sample import Sample, SampledUnit
from lensfinder.bundles.bundle import Bundle
from lensfinder.errors import InputError
from lensfinder.simulation.observing import background_noise, like_survey
from lensfinder.surveys.measuring import arrange_bands
from lensfinder_core.cutting import Pixels
from lensfinder_core.nets.polar import Polar
from lensfinder_core.schemes import Scheme
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.hosts import paint
from lensfinder_core.sim.injection import UNSEEN_SEED
from lensfinder_core.sim.populations import KINDS, LENS_KINDS, MEMBER_POPULATIONS, Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.pool import Columns, Pool
from lensfinder_core.training.samplers import Rows

FEWEST_HOSTS = 10
MOST_PER_HOST = 25
MOST_PER_GRADE = 8
# Objects that score above this share of the rest may show arcs or their like already.
PLAIN_QUANTILE = 0.98
LEAST_EARLY = 0.02
# The numbers of the lenses for each purpose start this far apart.
STREAM = 2**40
_PAINTED_AT_ONCE = 64


def favour_early_types(sample: Sample, base: Bundle) -> Sample:
    """Nearly all lenses are early types. Arcs on a spiral would teach that its arms are arcs."""
    network, bands = base.networks()[0], base.manifest.bands
    if not isinstance(network, Polar):
        return sample
    rows, hosts = np.flatnonzero(sample.hosts), sample.hosts.copy()
    for part, places, pixels in sample.stamps(rows):
        inputs = base.scheme()(torch.from_numpy(part.arranged(pixels, part.old, bands)))
        kinds = [KINDS.index(kind) for kind in ("elliptical", "companions", *LENS_KINDS)]
        early = network.kind_probabilities(inputs)[:, kinds].sum(1).numpy()
        hosts[rows[places]] *= np.maximum(early, LEAST_EARLY)
    return replace(sample, hosts=hosts)


def choose_hosts(sample: Sample, among: str, count: int, seed: int) -> Rows:
    """`count` galaxies, with repeats, from the objects for which the column `among` is true."""
    scores, sampled = sample.column("score"), sample.column("sampled")
    plain = scores <= np.quantile(scores[sampled], PLAIN_QUANTILE)
    weights = sample.hosts * (sample.column(among) & plain & (sample.column("grade") != 1))
    if (found := np.count_nonzero(weights)) < FEWEST_HOSTS:
        where = "held-out" if among == "null" else "training"
        raise InputError(
            f"The run has too few bright galaxies to paint arcs on: {found} in the {where} "
            f"regions, and adapting needs {FEWEST_HOSTS} on each side. Search a larger area."
        )
    return np.random.default_rng(seed).choice(len(weights), count, p=weights / weights.sum())


def painted(
    sample: Sample, rows: Rows, seed: int, stream: int, *, aside_px: float = 0
) -> Iterator[tuple[SampledUnit, Rows, Pixels, NDArray[np.float32]]]:
    """Arcs on the objects at `rows`, or with `aside_px` whole lenses beside them; and the radii."""
    turn = 0
    for part, places, pixels in sample.stamps(rows, aside_px=aside_px):
        noise, seen = background_noise(pixels), sample.seen[part.unit]
        pixels /= seen.flux_unit[:, None, None]
        for start in range(0, len(places), _PAINTED_AT_ONCE):
            some, turn = slice(start, start + _PAINTED_AT_ONCE), turn + 1
            lenses, truth = paint(
                Draws(UNSEEN_SEED + seed, stream * STREAM + places[some]),
                seen.canvas,
                seen.conditions(noise[some]),
                MEMBER_POPULATIONS[turn % len(MEMBER_POPULATIONS)],
                torch.from_numpy(pixels[some]),
                whole=aside_px > 0,
            )
            yield part, places[some], lenses.numpy(), truth["theta_e_arcsec"]


def simulated(
    sample: Sample, bands: Sequence[str], population: Population, count: int, seed: int, stream: int
) -> Iterator[tuple[Pixels, Columns]]:
    """The simulator's own stamps at the survey's seeing and depth, and their truth."""
    simulator = Simulator(like_survey(sample.observed()), population, UNSEEN_SEED + seed)
    for stamps in simulator.batches(count, start=stream * STREAM):
        yield arrange_bands(stamps.pixels.numpy(), sample.bands, bands), stamps.truth


def gather_examples(
    sample: Sample, bands: Sequence[str], scheme: Scheme, count: int, seed: int
) -> tuple[Pool, dict[str, int]]:
    """Up to `count` painted lenses with other stamps in proportion, and how many of each kind.

    Simulations keep the rare impostors and kinds of lens that a sample this small lacks.
    """
    hosts = choose_hosts(sample, "usable", count, seed)
    hosts = hosts[: MOST_PER_HOST * len(np.unique(hosts))]
    real = _real_objects(sample, hosts, count, seed)
    rows = np.concatenate(list(real.values()))

    def batches() -> Iterator[tuple[Pixels, Columns]]:
        is_lens = sample.column("grade")[rows] == 1
        for part, places, pixels in sample.stamps(rows):
            yield part.arranged(pixels, part.new, bands), {"is_lens": is_lens[places]}
        for part, places, pixels, radii in painted(sample, hosts, seed, stream=1):
            truth = {"is_lens": np.ones(len(places), bool), "theta_e_arcsec": radii}
            yield part.arranged(pixels, part.new, bands), truth
        yield from simulated(sample, bands, Population(), count, seed, stream=2)

    tensors = ((torch.from_numpy(pixels), truth) for pixels, truth in batches())
    pool = Pool.collect(tensors, len(rows) + len(hosts) + count, scheme)
    counts = {name: len(np.unique(part)) for name, part in real.items()}
    return pool, {"painted lenses": len(hosts), **counts, "simulated stamps": count}


def _real_objects(sample: Sample, hosts: Rows, count: int, seed: int) -> dict[str, Rows]:
    """Hosts repeat as they do with arcs, or a network would learn to know the galaxy."""
    usable, grade = sample.column("usable"), sample.column("grade")
    random, ungraded = np.random.default_rng(seed), np.flatnonzero(usable & np.isnan(grade))
    by_score = ungraded[np.argsort(-sample.column("score")[ungraded], kind="stable")]
    hard = by_score[: min(len(by_score) // 20, count // 4)]
    others = np.setdiff1d(ungraded, np.union1d(hard, hosts))
    galaxies, times = np.unique(hosts, return_counts=True)
    lenses, non_lenses = (np.flatnonzero(usable & (grade == label)) for label in (1, 0))
    return {
        "unpainted galaxies": np.repeat(galaxies, (times + 1) // 2),
        "high-scoring objects": np.tile(hard, 2),
        "other objects": random.permutation(others)[:count],
        "graded lenses": _emphasised(lenses, count),
        "graded non-lenses": _emphasised(non_lenses, count),
    }


def _emphasised(graded: Rows, count: int) -> Rows:
    """People's grades are scarce and sure, so each is shown several times."""
    return np.tile(graded, np.clip(count // (8 * len(graded) + 1), 1, MOST_PER_GRADE))
