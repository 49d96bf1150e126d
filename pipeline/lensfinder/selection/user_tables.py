"""The tables that users bring to a ranking: known lenses, and labelled non-lenses."""

from __future__ import annotations

from collections.abc import Container

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import as_floats, as_text, find_column, plain_name
from lensfinder.io.tables import read_positions
from lensfinder.selection.locating import locate
from lensfinder.storage.catalogs import iau_names
from lensfinder.storage.grades import LETTERS, Letter
from lensfinder.storage.records import ModelRecord
from lensfinder.storage.run import Run
from lensfinder.storage.verdicts import IS_LENS, SAME_PLACE_ARCSEC

_NOT_A_LENS = ("x", "no", "nonlens", "notalens", "notlens")
GRADE_WORDS: dict[str, Letter] = {letter.lower(): letter for letter in LETTERS}
GRADE_WORDS |= dict.fromkeys(_NOT_A_LENS, "N")
LABEL_WORDS = dict.fromkeys(["1", "true", "t", "yes", "y", "lens"], True)
LABEL_WORDS |= dict.fromkeys(["0", "false", "f", "n", *_NOT_A_LENS], False)
# `score` of release 0.1.0 only named its model, and later weights have the same names.
_RELEASED = {"space": "036ab02b65b07a5a1992", "ground": "bffaf64346b970f60b4c"}


def texts(table: pa.Table, names: tuple[str, ...], url: str) -> list[str | None] | None:
    """The cells of the first of `names` that the table has."""
    name = find_column(table.column_names, names, redact(url))
    return None if name is None else list(as_text(table[name].combine_chunks()).to_pylist())


def read_grades(table: pa.Table, url: str) -> list[Letter | None] | None:
    cells = texts(table, ("grade",), url)
    if cells is None:
        return None
    words = _words(cells, GRADE_WORDS, url, "a grade of A, B, C, or N for not a lens")
    return [GRADE_WORDS[word] if word else None for word in words]


def _words(
    cells: list[str | None], allowed: Container[str], url: str, expected: str
) -> list[str | None]:
    # Only spaces and hyphens within a word are let go: "A-", "B?" and "-1" mean something else.
    words = {c: plain_name(c) if c[0].isalnum() and c[-1].isalnum() else c for c in cells if c}
    for cell, word in words.items():
        if word not in allowed:
            raise InputError(f"{redact(url)} holds {cell!r}; expected {expected}.")
    return [words[cell] if cell else None for cell in cells]


def read_named_positions(url: str) -> list[tuple[str, float, float]]:
    """Name, RA and Dec of each known lens. One with no name is named by its position."""
    table = read_positions(url)
    ra, dec = table["ra"].to_numpy(), table["dec"].to_numpy()
    names = texts(table, ("name", "id"), url) or [None] * len(table)
    if len(unplaced := np.flatnonzero(np.isnan(ra))):
        which = names[unplaced[0]] or f"in data row {unplaced[0] + 1}"
        raise InputError(
            f"{redact(url)}: the lens {which} has no valid position (rows like it: "
            f"{len(unplaced)}). Give ra and dec in degrees, or remove those rows."
        )
    if not len(table):
        raise InputError(f"{redact(url)} lists no lenses. Expected rows with ra and dec.")
    by_position = (name.partition(" ")[2] for name in iau_names(ra, dec).to_pylist())
    named = (name or fallback for name, fallback in zip(names, by_position, strict=True))
    return list(zip(named, ra.tolist(), dec.tolist(), strict=True))


def read_null_scores(
    url: str, run: Run, match_arcsec: float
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
    weights = set(texts(table, ("model_fingerprint",), url) or ()) - {None}
    names = {name for name in texts(table, ("model",), url) or () if name}
    if not weights and names != {model.manifest.name} - _RELEASED.keys():
        weights = {_RELEASED.get(name, name) for name in names}
    if others := weights - {model.fingerprint}:
        raise _other_model(url, f"{', '.join(sorted(names))} {others.pop()}".strip(), model)
    return bool(weights)


def _compare_scores(scores: NDArray[np.float64], table: pa.Table, url: str, run: Run) -> str | None:
    """A catalog that does not name its weights must agree with the run, if it is an export."""
    if not {"null", "fpr"} <= set(table.column_names):
        return f"{redact(url)} does not say which weights scored it. Its rates hold only for those."
    own = locate(run, table, SAME_PLACE_ARCSEC)["score"].to_numpy()
    gaps = np.abs(own - scores)[np.isfinite(own + scores)]
    if not len(gaps) or np.median(gaps) > 0.01:
        raise _other_model(url, "an export with no model_fingerprint", run.record.model)
    return None


def _other_model(url: str, which: str, model: ModelRecord) -> InputError:
    return InputError(
        f"{redact(url)} holds scores that are not known to be of this run's model, "
        f"{model.manifest.name} {model.fingerprint}, but of another ({which}). Score or export "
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
    if (labels := texts(table, ("is_lens", "label", "lens"), url)) is not None:
        words = _words(labels, LABEL_WORDS, url, "a label of 1 for a lens or 0 for a non-lens")
        kept &= np.array([word is not None and not LABEL_WORDS[word] for word in words], bool)
    if (grades := read_grades(table, url)) is not None:
        kept &= np.array([not (grade and IS_LENS[grade]) for grade in grades], bool)
    return table.filter(kept)
