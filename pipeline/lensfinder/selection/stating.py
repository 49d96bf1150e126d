"""What a threshold states: its score in few digits, its candidates, and the false among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from lensfinder.flags import Flag
from lensfinder.selection.census import Census
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import Threshold
from lensfinder_core.thresholds import Cut, count_at_least, rate_of_count


def state(
    cut: Cut, systems: pa.Table, census: Census, graded: Sequence[str], area_deg2: float
) -> Threshold:
    """`graded` are the ids of graded lenses. Those and known ones cannot be false candidates."""
    passing = systems.filter(systems["score"].to_numpy() >= np.float32(cut.threshold))
    unsure = passing["flags"].to_numpy() & Flag.KNOWN == 0
    unsure &= id_positions(passing["id"], graded).is_null().to_numpy()
    rates = [rate_of_count(cut.null_passing, cut.null_size), cut.rate_low, cut.rate_high]
    searched = census.size - census.lenses.size
    false, low, high = np.minimum(searched * np.array(rates), unsure.sum()).tolist()
    return Threshold(
        **asdict(cut),
        threshold_text=_shortest(cut.threshold, census),
        candidates=len(passing),
        expected_false=false,
        expected_false_low=low,
        expected_false_high=high,
        expected_false_per_deg2=false / area_deg2 if area_deg2 > 0 else None,
    )


def _shortest(threshold: float, census: Census) -> str:
    """A decimal that selects the same objects, whether scores are compared in 32 bits or in 64."""
    texts = [
        f"{threshold + nudge * 10.0**-digits:.{digits}f}"
        for digits in range(2, 8)
        for nudge in (0, 0.5, -0.5)
    ]
    levels = np.array(texts, float).astype(np.float32)
    beside = np.nextafter(levels, np.float32(np.inf))
    exact, *counts = count_at_least(census, [threshold, *levels, *beside])
    same = (np.reshape(counts, (2, -1)) == exact).all(axis=0)
    return texts[same.argmax()] if same.any() else repr(threshold)
