"""The scores of a model's simulated non-lenses, also once the model is gone."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.storage.rankings import Distributions, Ranking, current_ranking, read_selection
from lensfinder.storage.run import Run
from lensfinder_core.thresholds import ScoreChunks, count_at_least

LEVELS = 241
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


def distributions(run: Run, survey: ScoreChunks, null: ScoreChunks) -> Distributions:
    samples, bundle = {"survey": survey, "null": null, "simulated": []}, run.find_bundle()
    if not bundle and (earlier := current_ranking(run)):
        # Its counts are all that is left of the model's simulated non-lenses.
        levels = earlier.distributions.levels
        counts = {key: count_at_least(samples[key], levels).tolist() for key in ("survey", "null")}
        return earlier.distributions.model_copy(update=counts)
    if bundle:
        with suppress(InputError):
            samples["simulated"] = [bundle.null_scores(run.record.bands)]
    ends = [(c.min(), c.max()) for chunks in samples.values() for c in chunks if len(c)]
    levels = np.linspace(np.min(ends), np.max(ends) + 1, LEVELS).astype(np.float32).tolist()
    counts = {name: count_at_least(chunks, levels).tolist() for name, chunks in samples.items()}
    return Distributions(levels=levels, **counts)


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
