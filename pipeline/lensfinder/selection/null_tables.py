"""A table of non-lenses as the null, whose scores must be those of the run's model."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import LABEL_NAMES, as_floats, as_labels, find_column
from lensfinder.io.tables import read_column, read_positions, texts
from lensfinder.selection.user_tables import locate, read_grades
from lensfinder.storage.records import ModelRecord
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import IS_LENS, SAME_PLACE_ARCSEC

# `score` of release 0.1.0 only named its model, and later weights have the same names.
_RELEASED = {"space": "036ab02b65b07a5a1992", "ground": "bffaf64346b970f60b4c"}


def read_null_scores(
    url: str, run: RunFolder, match_arcsec: float
) -> tuple[NDArray[np.float32], str | None]:
    """The table's `score` column, or else the run's scores of its objects; and a note of doubt."""
    table, note = read_non_lenses(url), None
    if name := find_column(table.column_names, ["score"], redact(url)):
        scores = as_floats(table[name].combine_chunks(), f"{redact(url)}: the column {name!r}")
        if not names_the_model(table, url, run.record.model):
            note = _compare_scores(scores, table, url, run)
    else:
        found = locate(run, table, match_arcsec).select(["id", "score"]).drop_null()
        scores = found.group_by("id").aggregate([("score", "max")])["score_max"].to_numpy()
    if not np.isfinite(scores).any():
        raise InputError(f"{redact(url)} has no non-lens with a score, of its own or in this run.")
    return scores[np.isfinite(scores)].astype(np.float32), note


def names_the_model(table: pa.Table, url: str, model: ModelRecord) -> bool:
    """Whether the table says that its scores are this model's. Refuses those of another."""
    if not find_column(table.column_names, ["score"], redact(url)):
        return False
    weights, names = (
        {cell for cell in texts(table, (column,), url) or () if cell}
        for column in ("model_fingerprint", "model")
    )
    weights = weights or {_RELEASED[name] for name in names & _RELEASED.keys()}
    if weights - {model.fingerprint} or (not weights and names - {model.manifest.name}):
        raise _other_model(url, " ".join([*sorted(names), *sorted(weights)])[:200], model)
    return bool(weights)


def _compare_scores(
    scores: NDArray[np.float64], table: pa.Table, url: str, run: RunFolder
) -> str | None:
    """A catalog that does not name its weights must agree with the run, if it is an export."""
    if not {"null", "fpr"} <= set(table.column_names):
        return f"{redact(url)} does not say which weights scored it. Its rates hold only for those."
    own = locate(run, table, SAME_PLACE_ARCSEC)["score"].to_numpy()
    gaps = np.abs(own - scores)[np.isfinite(own + scores)]
    if not len(gaps) or np.median(gaps) > 0.01:
        raise _other_model(url, "or so it seems: it has no model_fingerprint", run.record.model)
    return None


def _other_model(url: str, which: str, model: ModelRecord) -> InputError:
    return InputError(
        f"{redact(url)} holds scores of another model ({which}) than this run's "
        f"({model.manifest.name} {model.fingerprint}). Score or export "
        "its objects again with the run's model, or remove the column score to use the run's own."
    )


def read_non_lenses(url: str) -> pa.Table:
    """Every row of the table, unless a label or a grade says otherwise."""
    table = read_positions(url, required=False)
    if not find_column(table.column_names, ["score", "id", "ra"], redact(url)):
        raise InputError(
            f"{redact(url)} has no column score, id, or ra and dec. A null is a table of "
            "non-lenses: from `lensfinder score`, or a list of this run's objects."
        )
    kept = np.ones(len(table), bool)
    if (labels := read_column(table, LABEL_NAMES, url, as_labels)) is not None:
        kept &= labels == 0
    if (grades := read_grades(table, url)) is not None:
        kept &= np.array([not (grade and IS_LENS[grade]) for grade in grades], bool)
    return table.filter(kept)
