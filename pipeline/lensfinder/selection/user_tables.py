"""The tables that users bring: their grades, their known lenses, and the objects that they mean."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import FALSE_WORDS, as_words, refuse
from lensfinder.io.tables import read_column, read_positions, texts
from lensfinder.storage.catalogs import NAME_PREFIX, iau_names
from lensfinder.storage.crossmatch import MATCH, MATCH_ARCSEC, id_positions, nearest_objects
from lensfinder.storage.grades import LETTERS, VALUES, Letter, letter_of
from lensfinder.storage.run_folder import RunFolder

# F is left out, since as a grade it could as well be the worst of A to F.
_GRADE_WORDS: dict[str, Letter] = {word: "N" for word in FALSE_WORDS if word != "f"}
_GRADE_WORDS |= {letter.lower(): letter for letter in LETTERS}


def read_grades(table: pa.Table, url: str) -> list[Letter | None] | None:
    values = read_grade_values(table, url)
    return None if values is None else [None if v is None else letter_of(v) for v in values]


def read_grade_values(table: pa.Table, url: str) -> list[float | None] | None:
    """From 3 for A to 0 for N."""
    return read_column(table, ("grade",), url, _as_values)


def _as_values(cells: pa.Array, where: str) -> list[float | None]:
    words = as_words(cells).to_pylist()
    values = [None if word is None else _value(word) for word in words]
    unknown = pa.array([value is not None and not 0 <= value <= 3 for value in values], pa.bool_())
    expected = "a grade of A, B, C, or N for not a lens, or a number from 3 for A to 0 for N"
    refuse(cells, unknown, where, expected)
    return values


def _value(word: str) -> float:
    if word in _GRADE_WORDS:
        return VALUES[_GRADE_WORDS[word]]
    return float(word.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", word, re.ASCII) else -1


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


def locate(run: RunFolder, table: pa.Table, match_arcsec: float = MATCH_ARCSEC) -> pa.Table:
    """For each row, the `MATCH` columns of its object; the score is null if there is none.

    A position decides wherever there is one: the table may use ids of its own, or a spreadsheet
    may have rounded them. Other rows go by their id or name.
    """
    absent = pa.nulls(len(table), pa.float64())
    columns = {n: table[n] if n in table.column_names else absent for n in ("id", "ra", "dec")}
    placed = np.isfinite(columns["ra"].to_numpy(zero_copy_only=False))
    rows = pa.table(columns)
    by_place = nearest_objects(run, rows.filter(placed), match_arcsec).select(MATCH.names)
    by_id = _named(run, rows["id"].filter(~placed).cast(pa.string()))
    order = np.argsort(np.argsort(~placed, kind="stable"))
    return pa.concat_tables([by_place, by_id]).take(order)


def _named(run: RunFolder, keys: pa.ChunkedArray) -> pa.Table:
    # The apostrophe is what keeps an exported id from being run as a formula.
    spellings = [keys, pc.replace_substring_regex(keys, "^'", "")]
    # A name may have been exported with the survey's own prefix.
    spellings.append(
        pc.replace_substring_regex(keys, r"^.*J(\d{6}\.\d\d[-+])", rf"{NAME_PREFIX}\1")
    )
    wanted = sorted({key for each in spellings for key in each.drop_null().to_pylist()})
    by_name = any(key.startswith(NAME_PREFIX) for key in wanted)
    found, labels = [MATCH.empty_table()], [pa.array([], pa.string())]
    for objects in run.scored(MATCH.names) if wanted else ():
        names = [iau_names(objects["ra"].to_numpy(), objects["dec"].to_numpy())] if by_name else []
        for label in (objects["id"].combine_chunks().cast(pa.string()), *names):
            hit = id_positions(label, wanted).is_valid()
            found.append(objects.filter(hit).cast(MATCH))
            labels.append(label.filter(hit))
    rows = (pc.index_in(each, pa.concat_arrays(labels)) for each in spellings)
    return pa.concat_tables(found).take(pc.coalesce(*rows))
