"""The columns of the tables that users bring: grades and known lenses."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import FALSE_WORDS, as_words, refuse
from lensfinder.io.tables import read_column, read_positions, texts
from lensfinder.storage.catalogs import iau_names
from lensfinder.storage.grades import LETTERS, Letter

# F is left out, since as a grade it could as well be the worst of A to F.
_GRADE_WORDS: dict[str, Letter] = {word: "N" for word in FALSE_WORDS if word != "f"}
_GRADE_WORDS |= {letter.lower(): letter for letter in LETTERS}


def read_grades(table: pa.Table, url: str) -> list[Letter | None] | None:
    return read_column(table, ("grade",), url, _as_grades)


def _as_grades(cells: pa.Array, where: str) -> list[Letter | None]:
    words = as_words(cells).to_pylist()
    unknown = [word is not None and word not in _GRADE_WORDS for word in words]
    refuse(cells, pa.array(unknown, pa.bool_()), where, "a grade of A, B, C, or N for not a lens")
    return [_GRADE_WORDS.get(word) for word in words]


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
