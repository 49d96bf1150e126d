"""Score thresholds at false-positive rates, from a sample of non-lenses of any size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

CONFIDENCE = 0.95
LEAST_EXPECTED = 3
"""A null of N objects supports no rate under this many in N."""

ScoreChunks = Iterable[NDArray[np.float32]]
"""Scores in pieces, so that they need not fit in memory. It can be iterated more than once."""


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold and what the null says of it. An object passes if ``score >= threshold``."""

    rate: float
    threshold: float
    null_size: int
    null_passing: int
    rate_low: float
    rate_high: float


def clopper_pearson(
    passing: ArrayLike, total: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The exact binomial interval on ``passing / total``; (0, 1) where the total is zero."""
    hits = np.asarray(passing, dtype=np.float64)
    misses = np.asarray(total, dtype=np.float64) - hits
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(np.maximum(hits, 1), misses + 1, tail)
    high = betaincinv(hits + 1, np.maximum(misses, 1), 1 - tail)
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


def null_size_needed(rate: float) -> int:
    """The fewest non-lenses that support ``rate``."""
    # Rounding first keeps 3 / 1e-5 from becoming 300,001.
    return math.ceil(round(LEAST_EXPECTED / rate, 6))


def supported_rates(rates: Iterable[float], size: int) -> list[float]:
    """Those of ``rates`` that a null of ``size`` non-lenses supports."""
    return [rate for rate in rates if rate > 0 and size >= null_size_needed(rate)]


def points_at_rates(null: ScoreChunks, size: int, rates: Sequence[float]) -> list[OperatingPoint]:
    """For each rate in (0, 1), the lowest threshold that at most that share of the null passes.

    Tied scores pass or fail together. Memory goes as ``max(rates) * size``.
    """
    allowed = [min(math.floor(round(rate * size, 6)), size - 1) for rate in rates]
    best = highest(null, max(allowed, default=0) + 1)
    points = []
    for rate, count in zip(rates, allowed, strict=True):
        threshold = np.nextafter(best[count], np.float32(np.inf))
        passing = int(np.count_nonzero(best >= threshold))
        # Where ties leave fewer passing than were allowed, the sample has chosen between tied
        # groups, and an upper limit from the smaller count would cover too rarely.
        low, high = clopper_pearson([passing, count], size)
        points.append(
            OperatingPoint(rate, float(threshold), size, passing, float(low[0]), float(high[1]))
        )
    return points


def point_at_score(null: ScoreChunks, size: int, threshold: float) -> OperatingPoint:
    """The rate of a threshold that was chosen some other way."""
    passing = int(count_at_least(null, [threshold])[0])
    low, high = clopper_pearson(passing, size)
    rate = float(rate_of_count(passing, size))
    return OperatingPoint(rate, threshold, size, passing, float(low), float(high))


def rate_of_count(passing: ArrayLike, size: int) -> NDArray[np.float64]:
    """``passing / size``, but never under the least rate that the null supports."""
    floored = np.maximum(np.asarray(passing, dtype=np.float64), LEAST_EXPECTED)
    return np.asarray(np.minimum(floored / size, 1.0))


def highest(chunks: ScoreChunks, count: int) -> NDArray[np.float32]:
    """The ``count`` highest scores, best first."""
    best = np.empty(0, dtype=np.float32)
    for chunk in chunks:
        entering = chunk if len(best) < count else chunk[chunk > best[0]]
        best = np.sort(np.concatenate([best, entering], dtype=np.float32))[-count:]
    return best[::-1]


def count_at_least(chunks: ScoreChunks, levels: ArrayLike) -> NDArray[np.int64]:
    """How many scores are at or above each level."""
    wanted = np.asarray(levels, dtype=np.float32)
    counts = np.zeros(wanted.shape, dtype=np.int64)
    lowest, top = wanted.min(initial=np.inf), wanted.max(initial=-np.inf)
    between = [np.empty(0, np.float32)]

    def count_between() -> None:
        ordered = np.sort(np.concatenate(between))
        counts[...] += len(ordered) - np.searchsorted(ordered, wanted)
        del between[1:]

    for chunk in chunks:
        above = chunk >= top
        counts += np.count_nonzero(above)
        between.append(chunk[(chunk >= lowest) & ~above])
        # Each count costs as much as there are levels, so small pieces wait for others.
        if sum(map(len, between)) >= wanted.size:
            count_between()
    count_between()
    return counts


def expected_purity(*, completeness: float, rate: float, prevalence: float) -> float | None:
    """The share of lenses among candidates, if ``prevalence`` of all objects are lenses."""
    lenses = prevalence * completeness
    passing = lenses + (1 - prevalence) * rate
    return lenses / passing if passing else None
