"""Score the held-out regions with the old committee and the new, and judge the difference."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lensfinder.adaptation.examples import choose_hosts, painted
from lensfinder.adaptation.sample import Sample, SampledUnit
from lensfinder_core.committee import Committee
from lensfinder_core.cutting import Pixels
from lensfinder_core.thresholds import null_size_needed, points_at_rates, supported_rates
from lensfinder_core.training.samplers import Rows

Verdict = Literal["better", "no better", "worse"]
Pairs = NDArray[np.float32]
"""(object, 2) scores before and after."""

PAINTED = "arcs painted on held-out galaxies"
WHOLE = "whole lenses on held-out sky"
GRADED = "held-out graded lenses"
KNOWN = "known lenses"
# Graded lenses are the old model's own finds, so any other model misses some of them.
GRADED_LEEWAY = 0.25
RATES = (1e-2, 1e-3)
RESAMPLES = 400
ASIDE_PX = 40


@dataclass(frozen=True)
class BandedCommittee:
    committee: Committee
    bands: tuple[str, ...]


@dataclass(frozen=True)
class ScoredLenses:
    scores: Pairs
    galaxies: Rows
    """Lenses on the same galaxy are not independent, and are resampled together."""


def validate(
    sample: Sample, old: BandedCommittee, new: BandedCommittee, count: int, seed: int
) -> list[dict[str, Any]]:
    """A row for each sample of lenses and each rate that the held-out null supports."""

    def scored(rows: Rows, batches: Iterable[tuple[SampledUnit, Rows, Pixels]]) -> Pairs:
        scores = np.empty((len(rows), 2), np.float32)
        for part, places, pixels in batches:
            for column, (model, used) in enumerate(((old, part.old), (new, part.new))):
                arranged = part.arranged(pixels, used, model.bands)
                scores[places, column] = model.committee.score(arranged).score
        return scores

    def as_they_are(rows: Rows) -> Pairs:
        return scored(rows, sample.stamps(rows))

    null = np.flatnonzero(sample.column("null"))
    hosts = choose_hosts(sample, "null", count, seed)
    sites = np.random.default_rng(seed).choice(null, count // 2)
    arcs = (batch[:3] for batch in painted(sample, hosts, seed, stream=3))
    whole = (batch[:3] for batch in painted(sample, sites, seed, stream=4, aside_px=ASIDE_PX))
    lenses = {
        PAINTED: ScoredLenses(scored(hosts, arcs), hosts),
        WHOLE: ScoredLenses(scored(sites, whole), sites),
    }
    grade = sample.column("grade")
    real = {
        GRADED: sample.column("held_out") & (grade == 1),
        KNOWN: sample.column("known") & np.isnan(grade),
    }
    for name, chosen in real.items():
        if len(rows := np.flatnonzero(chosen)):
            lenses[name] = ScoredLenses(as_they_are(rows), rows)
    return compare(as_they_are(null), lenses, seed)


def compare(null: Pairs, lenses: dict[str, ScoredLenses], seed: int) -> list[dict[str, Any]]:
    """The share missed at each model's own threshold, with a 95% interval on its change."""
    supported = supported_rates(RATES, len(null))
    rates = supported or [float(np.ceil(100 * null_size_needed(1) / len(null)) / 100)]
    random = np.random.default_rng(seed)
    resampled = [null, *(random.choice(null, len(null)) for _ in range(RESAMPLES))]
    thresholds = np.array([[_thresholds(scores, rates) for scores in r.T] for r in resampled])
    rows = []
    for name, sample in lenses.items():
        _, galaxy = np.unique(sample.galaxies, return_inverse=True)
        weights = random.poisson(size=(len(resampled), galaxy.max() + 1))[:, galaxy]
        weights[0] = 1
        for index, rate in enumerate(rates):
            missed = sample.scores < thresholds[:, None, :, index]
            shares = (missed * weights[..., None]).sum(1) / weights.sum(1, keepdims=True).clip(1)
            low, high = np.quantile(shares[1:, 1] - shares[1:, 0], [0.025, 0.975]).tolist()
            rows.append(
                {"lenses": name, "count": len(galaxy), "rate": rate, "null_size": len(null)}
                | dict(zip(("missed_before", "missed_after"), shares[0].tolist(), strict=True))
                | {"change_low": low, "change_high": high}
            )
    return rows


def verdict(rows: list[dict[str, Any]]) -> Verdict:
    """Worse if clearly more lenses of any kind are missed.

    Painted lenses are what it trained on, and gain even where no others do. So to be better it
    must miss clearly fewer of those and of one other kind.
    """
    if any(row["change_low"] > GRADED_LEEWAY * (row["lenses"] == GRADED) for row in rows):
        return "worse"
    fewer = {row["lenses"] for row in rows if row["change_high"] < 0}
    return "better" if fewer > {PAINTED} else "no better"


def _thresholds(null: NDArray[np.float32], rates: list[float]) -> list[float]:
    return [cut.threshold for cut in points_at_rates([null], len(null), rates)]
