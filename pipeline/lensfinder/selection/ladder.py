"""Between a score and the number of systems that reach it, from a stored ranking alone."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lensfinder.storage.rankings import Selection


class Ladder:
    """Exact at the listed rows, the thresholds and the levels of the score distribution."""

    def __init__(self, selection: Selection) -> None:
        ranking, rows = selection.ranking, selection.rows
        spread, points = ranking.distributions, ranking.thresholds
        # In a learned order each row holds the score of its place.
        listed = rows["learned_score" if "learned_score" in rows.column_names else "score"]
        scores = np.concatenate(
            [listed.to_numpy(), [point.threshold for point in points], spread.levels]
        ).astype(np.float32)
        counts = np.concatenate(
            [
                np.arange(1, len(rows) + 1),
                [point.candidates for point in points],
                spread.systems or spread.survey,
            ]
        ).astype(np.int64)
        order = np.lexsort((counts, -scores))
        self.scores: NDArray[np.float32] = scores[order]
        self.counts: NDArray[np.int64] = np.maximum.accumulate(counts[order])
        self.size = int(self.counts[-1])

    def ranks(self, scores: ArrayLike) -> NDArray[np.int64]:
        """Tied scores share the last of their ranks."""
        ranks = np.interp(-np.asarray(scores, np.float32), -self.scores, self.counts)
        return np.asarray(np.ceil(ranks).clip(min=1), np.int64)

    def thresholds(self, counts: ArrayLike, *, lowest: bool = False) -> NDArray[np.float64]:
        """The highest scores that about this many systems reach, or the `lowest`."""
        nudged = np.asarray(counts) - (0 if lowest else 1e-6)
        return np.asarray(np.interp(nudged, self.counts, self.scores))
