"""What a threshold states: its score in few digits, its candidates, and the false among them."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from lensfinder.flags import Flag
from lensfinder.selection.score_spool import RunScores
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import Threshold
from lensfinder_core.thresholds import OperatingPoint, count_at_least, rate_of_count


def threshold_row(
    point: OperatingPoint,
    systems: pa.Table,
    spooled: RunScores,
    graded: Sequence[str],
    area_deg2: float,
) -> Threshold:
    """`graded` are the ids of graded lenses. Those and known ones cannot be false candidates."""
    passing = systems.filter(systems["score"].to_numpy() >= np.float32(point.threshold))
    unsure = passing["flags"].to_numpy() & Flag.KNOWN == 0
    unsure &= id_positions(passing["id"], graded).is_null().to_numpy()
    rates = [rate_of_count(point.null_passing, point.null_size), point.rate_low, point.rate_high]
    searched = spooled.size - spooled.lenses.size
    false, low, high = np.minimum(searched * np.array(rates), unsure.sum()).tolist()
    return Threshold(
        **asdict(point),
        threshold_text=_shortest(point.threshold, spooled),
        candidates=len(passing),
        expected_false=false,
        expected_false_low=low,
        expected_false_high=high,
        expected_false_per_deg2=false / area_deg2 if area_deg2 > 0 else None,
    )


def _shortest(threshold: float, spooled: RunScores) -> str:
    """A decimal that selects the same objects, whether scores are compared in 32 bits or in 64."""
    texts = [
        f"{threshold + nudge * 10.0**-digits:.{digits}f}"
        for digits in range(2, 8)
        for nudge in (0, 0.5, -0.5)
    ]
    levels = np.array(texts, float).astype(np.float32)
    beside = np.nextafter(levels, np.float32(np.inf))
    exact, *counts = count_at_least(spooled, [threshold, *levels, *beside])
    same = (np.reshape(counts, (2, -1)) == exact).all(axis=0)
    return texts[same.argmax()] if same.any() else repr(threshold)
