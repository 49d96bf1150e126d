"""The columns of the tables that users bring: grades, labels and known lenses."""

from __future__ import annotations

from collections.abc import Container

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import as_text, find_column, plain_name
from lensfinder.io.tables import read_positions
from lensfinder.storage.catalogs import iau_names
from lensfinder.storage.grades import LETTERS, Letter

_NOT_A_LENS = ("x", "no", "nonlens", "notalens", "notlens")
GRADE_WORDS: dict[str, Letter] = {letter.lower(): letter for letter in LETTERS}
GRADE_WORDS |= dict.fromkeys(_NOT_A_LENS, "N")
LABEL_WORDS = dict.fromkeys(["1", "true", "t", "yes", "y", "lens"], True)
LABEL_WORDS |= dict.fromkeys(["0", "false", "f", "n", *_NOT_A_LENS], False)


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


def read_labels(table: pa.Table, url: str) -> list[bool | None] | None:
    cells = texts(table, ("is_lens", "label", "lens"), url)
    if cells is None:
        return None
    words = _words(cells, LABEL_WORDS, url, "a label of 1 for a lens or 0 for a non-lens")
    return [LABEL_WORDS[word] if word else None for word in words]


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
