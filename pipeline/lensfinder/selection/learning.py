"""Reorder the best few percent of a run by what its grades teach.

The places keep their scores and their rates, and the objects change places. With the survey null a
rate is the share of the objects down to a place, so it holds for any order.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.flags import Flag
from lensfinder.selection.features import best_systems, features_of
from lensfinder.selection.lens_counts import LensCounts
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import Selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import IS_LENS, Verdicts
from lensfinder_core.cutting import Floats
from lensfinder_core.purity.learning import FOLDS, learn


def reordered(
    run: RunFolder, selection: Selection, verdicts: Verdicts, counts: LensCounts
) -> Selection:
    """`selection` in the learned order if that is the better on held-out grades, with a note."""
    ranking = selection.ranking
    if ranking.null.kind != "survey":
        raise InputError(
            f"The rates of the {ranking.null.label} null hold only for the committee's order. "
            "Give --learn with --null survey, or give --clear learn."
        )
    pool = best_systems(run, ranking)
    letters = verdicts.with_systems(selection.pieces).added_to(pool)["grade"].to_pylist()
    is_lens = np.array([IS_LENS.get(letter) for letter in letters], float)
    lenses, others = (int((is_lens == label).sum()) for label in (1, 0))
    if min(lenses, others) < FOLDS:
        note = (
            f"--learn needs {FOLDS} graded lenses and {FOLDS} graded non-lenses among the best "
            f"{len(pool):,}, and there are {lenses:,} and {others:,}. The order is the committee's."
        )
    else:
        logits, before, after = learn(features_of(run, ranking, pool), is_lens)
        note = (
            f"On held-out grades the learned order has an AUC of {after:.3f}, against {before:.3f}"
        )
        if after > before:
            merit = np.select([is_lens == 1, is_lens == 0], [np.inf, -np.inf], logits)
            selection = replace(selection, rows=_moved(selection, pool, merit, counts))
            note += (
                f", so the best {len(pool):,} are in that order. The counts of lenses are still "
                "for the committee's order, so the list may hold more."
            )
        else:
            note += ", so it is not used."
    return replace(selection, ranking=ranking.model_copy(update={"notes": [*ranking.notes, note]}))


def _moved(selection: Selection, pool: pa.Table, merit: Floats, counts: LensCounts) -> pa.Table:
    """Known lenses stay where they are, so that they remain a fair test."""
    rows, ids = selection.rows, pool["id"].cast(pa.string()).to_pylist()
    taken = [*rows["id"].cast(pa.string()).to_pylist(), *selection.pieces["id"].to_pylist()]
    below = counts.with_p_lens(pool.filter(id_positions(pool["id"], taken).is_null()))
    objects = pa.concat_tables([rows.select(below.column_names), below])
    where = id_positions(objects["id"], ids).fill_null(-1).to_numpy()
    free = np.flatnonzero((where >= 0) & (objects["flags"].to_numpy() & Flag.KNOWN == 0))
    order = np.arange(len(objects))
    order[free] = free[np.argsort(-merit[where[free]], kind="stable")]
    moved = objects.take(order[: len(rows)]).append_column("learned_score", rows["score"])
    for name in ("rank", "fpr", "null"):
        moved = moved.append_column(name, rows[name])
    return moved
