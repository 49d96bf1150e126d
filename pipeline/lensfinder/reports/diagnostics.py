"""Signs that a candidate list should not be taken at face value."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import pdtrc

from lensfinder.flags import Flag
from lensfinder.storage.rankings import Distributions, Selection
from lensfinder_core.merging import sky_points
from lensfinder_core.thresholds import clopper_pearson

# A rate among simulated non-lenses, and the share of the survey above the same score that is
# more than real lenses could explain.
TAIL_LIMITS = ((0.1, 0.25), (0.01, 0.05))
LEAST_FLAGGED = 5
MAPPED = 20_000
"""The best candidates that the sky map and the search for clumps take in."""
CLUMP_ARCSEC = 30.0
CLUMP_LEAST = 4
CLUMP_CHANCE = 0.01
MOST_CLUMPS = 100


def unlike_training(selection: Selection) -> list[str]:
    """Each reason to think that the survey is unlike what the model was trained on."""
    reasons = _heavy_tail(selection.ranking.distributions)
    flags = selection.rows["flags"].to_numpy()
    flagged = int(np.count_nonzero(flags & Flag.UNLIKE_TRAINING))
    if flagged >= LEAST_FLAGGED and 2 * flagged > len(flags):
        reasons.append(
            f"{flagged:,} of the {len(flags):,} candidates are unlike the stamps that the "
            "Einstein-radius networks were trained on."
        )
    return reasons


def _heavy_tail(spread: Distributions) -> list[str]:
    if not (spread.survey[0] and spread.simulated[0]):
        return []
    simulated = np.array(spread.simulated) / spread.simulated[0]
    for rate, limit in TAIL_LIMITS:
        level = int(np.argmax(simulated <= rate))
        passing, total = spread.survey[level], spread.survey[0]
        if passing >= LEAST_FLAGGED and clopper_pearson(passing, total)[0] > limit:
            return [
                f"{passing / total:.0%} of its objects reach a score that only "
                f"{simulated[level]:.1%} of the model's simulated non-lenses reach."
            ]
    return []


def clumps(selection: Selection) -> list[dict[str, Any]]:
    """Places with more candidates than chance allows, densest first: ghosts, spikes, trails."""
    rows = selection.rows.select(["ra", "dec", "tile"]).slice(0, MAPPED)
    rows = rows.filter(np.isfinite(rows["ra"].to_numpy()))
    if len(rows) < CLUMP_LEAST or selection.ranking.area_deg2 <= 0:
        return []
    points = sky_points(ra=rows["ra"].to_numpy(), dec=rows["dec"].to_numpy())
    tree = cKDTree(points)
    counts = tree.query_ball_point(points, CLUMP_ARCSEC, return_length=True)
    expected = len(rows) * np.pi * (CLUMP_ARCSEC / 3600) ** 2 / selection.ranking.area_deg2
    # Each count includes the candidate itself.
    chance = pdtrc(np.maximum(counts - 2, 0), expected) * len(rows)
    waiting = (counts >= CLUMP_LEAST) & (chance < CLUMP_CHANCE)
    found: list[dict[str, Any]] = []
    while waiting.any() and len(found) < MOST_CLUMPS:
        index = int(np.argmax(counts * waiting))
        found.append(rows.slice(index, 1).to_pylist()[0] | {"candidates": int(counts[index])})
        waiting[tree.query_ball_point(points[index], 2 * CLUMP_ARCSEC)] = False
    return found
