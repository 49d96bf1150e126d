"""The scores of a model's simulated non-lenses, also once the model is gone."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lensfinder.storage.rankings import Ranking, current_ranking, read_selection
from lensfinder.storage.run import Run

FROM_RANKING = (
    "The model is gone, so its simulated rates are read off the run's earlier ranking. They are "
    "the same for the earlier thresholds and candidates, and slightly high between them."
)


def simulated_null(run: Run) -> tuple[NDArray[np.float32], str | None]:
    """The scores, and a note if they are not the model's own."""
    ranking = None if run.find_bundle() else current_ranking(run)
    if ranking and ranking.distributions.simulated[0]:
        return _rebuilt(run, ranking), FROM_RANKING
    return run.bundle().null_scores(run.record.bands), None


def _rebuilt(run: Run, ranking: Ranking) -> NDArray[np.float32]:
    """Scores as high as the stored counts allow, so that no rate is understated."""
    levels, counts = [*ranking.distributions.levels], [*ranking.distributions.simulated]
    if ranking.null.kind == "simulated":
        rows = read_selection(run).rows
        levels += [cut.threshold for cut in ranking.thresholds] + rows["score"].to_pylist()
        counts += [cut.null_passing for cut in ranking.thresholds]
        counts += [round(rate * ranking.null.size) for rate in rows["fpr"].to_pylist()]
    order = np.lexsort((counts, levels))
    above = np.minimum.accumulate(np.array(counts)[order])
    just_under = np.nextafter(np.array(levels, np.float32)[order], np.float32(-np.inf))
    return np.repeat(just_under, -np.diff(above, prepend=ranking.distributions.simulated[0]))
