"""Tables in delimited text, as people and spreadsheets save them. Every cell is read as text.

pyarrow parses the rows. No library finds a header below a title, or knows a row of units or totals.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import (
    DEC_NAMES,
    FILE_NAMES,
    ID_NAMES,
    LABEL_NAMES,
    RA_NAMES,
    as_degrees,
    plain_name,
)
from lensfinder.io.streams import open_bytes

# The header and a row below it must lie within this much of the start.
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 2000
_BATCH_BYTES = 16 << 20
_SEPARATORS = (",", "\t", ";", "|", " ")
_UNIT = re.compile(
    r"-*|[\[(]\D*[\])]|deg(rees?)?|rad(ians?)?|h(ours?)?|[hd]+:m+:s+|mag|arc(sec|min)|pix(els?)?",
    re.IGNORECASE,
)
# A row of totals says so in its first cell, or where the others have their names.
_LABELS = {plain_name(name) for name in ID_NAMES}
_FOOTERS = pa.array(
    case(word) + colon
    for word in ("total", "totals", "grand total", "subtotal", "sum")
    for case in (str.lower, str.upper, str.capitalize, str.title)
    for colon in ("", ":")
)
_USUAL_NAMES = (
    *ID_NAMES,
    *RA_NAMES,
    *DEC_NAMES,
    *FILE_NAMES,
    *LABEL_NAMES,
    "score",
    "grade",
    "grader",
    "mag",
)
_NUMBER = re.compile(r"[-+]?[.\d][-+.,:\deE ]*")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    separator: str
    header_line: int  # from 1
    body_offset: int
    units: dict[str, str]


def find_layout(url: str, expect: Iterable[str]) -> Layout:
    """Find the header below any title or comments. Known names tell it from a title."""
    expected = {plain_name(name) for name in (*_USUAL_NAMES, *expect)}
    with open_bytes(url) as stream:
        head = stream.read(_HEAD_BYTES)
    raw = head.splitlines(keepends=True)[: -1 if len(head) == _HEAD_BYTES else None][:_HEAD_LINES]
    lines = _lines(raw, url)
    body = [n for n, line in enumerate(lines) if line.strip(' \t,;|"') and line[0] != "#"]
    options = []
    for number, line in enumerate(lines[: body[min(20, len(body) - 1)] + 1] if body else []):
        below = next((lines[n] for n in body if n > number), None)
        for separator in _SEPARATORS:
            names = [name.strip() for name in _cells(line.lstrip("# "), separator)]
            known = sum(plain_name(name) in expected for name in names)
            fits = below is not None and len(_cells(below, separator)) == len(names)
            numeric = any(_NUMBER.fullmatch(name) for name in names)
            if any(names) and (known or not numeric) and (fits or line[0] != "#"):
                full = fits and len(names) > 1 and 2 * sum(map(bool, names)) > len(names)
                options.append(((known > 1, fits and known, full, known), number, separator, names))
    if not options:
        raise InputError(
            f"{redact(url)}: found no header. The table needs a row of column names, such as "
            "id,ra,dec, above its rows."
        )
    _, number, separator, names = max(options, key=lambda option: option[0])
    units: dict[str, str] = {}
    end = number + 1
    # Archives put a row of units, or of dashes, or both, under the header.
    while end < min(len(lines), number + 3) and _only_units(row := _cells(lines[end], separator)):
        units = dict(zip(names, (cell.strip("[]() ") for cell in row), strict=False)) | units
        end += 1
    return Layout(names, separator, number + 1, sum(map(len, raw[:end])), units)


def _only_units(cells: list[str]) -> bool:
    return any(cells) and all(_UNIT.fullmatch(cell.strip()) for cell in cells)


def text_batches(
    url: str, layout: Layout, position: Sequence[str], wanted: list[int]
) -> Iterator[list[pa.Array]]:
    """The columns at the indices `wanted`, without empty rows, comments and totals."""
    labels = {0} | {n for n, name in enumerate(layout.names) if plain_name(name) in _LABELS}
    plain = [plain_name(name) for name in layout.names]
    place = [
        next((plain.index(name) for name in map(plain_name, names) if name in plain), -1)
        for names in ((*position[:1], *RA_NAMES), (*position[1:], *DEC_NAMES))
    ]
    place = place if min(place) >= 0 else []
    read = _spaced if layout.separator == " " else _delimited
    with open_bytes(url) as stream:
        stream.seek(layout.body_offset)
        if not stream.read(1):
            return
        stream.seek(layout.body_offset)
        for batch in read(stream, url, layout, sorted({0, *wanted, *place})):
            cells = {n: pc.utf8_trim_whitespace(column) for n, column in batch.items()}
            filled = footer = pa.repeat(False, len(cells[0]))
            for column in cells.values():
                filled = pc.or_(filled, pc.not_equal(column, ""))
            for n in labels.intersection(cells):
                footer = pc.or_(footer, pc.is_in(cells[n], _FOOTERS))
            if place and pc.any(footer).as_py():
                footer = _totals(footer, *(cells[n] for n in place))
            kept = pc.and_not(filled, pc.or_(footer, pc.starts_with(cells[0], "# ")))
            yield [cells[n].filter(kept) for n in wanted]


def _totals(labelled: pa.Array, ra: pa.Array, dec: pa.Array) -> pa.Array:
    """Of the rows named like totals, those whose position is missing or adds up the rows above."""
    totals = labelled.to_numpy(zero_copy_only=False).copy()
    places = np.column_stack([_angles(ra, hours=True), _angles(dec, hours=False)])
    start = 0
    for row in np.flatnonzero(totals).tolist():
        # A total is often shown with fewer decimals than its terms.
        slack = [0.51 / 10 ** len(re.sub(r"^[^.,]*.?", "", c[row].as_py())) for c in (ra, dec)]
        above = [places[first:row][~totals[first:row]] for first in (0, start)]
        summed = (
            len(a) and (abs(np.nansum(a, axis=0) - places[row]) <= slack).all() for a in above
        )
        totals[row] = any(summed) or not (abs(places[row]) <= (360, 90)).all()
        start = row if totals[row] else start
    return pa.array(totals)


def _angles(cells: pa.Array, *, hours: bool) -> Any:
    """NaN for words. A cell that is no angle otherwise is reported when its column is read."""
    numeric = pc.if_else(pc.match_substring_regex(cells, r"\d"), cells, None)
    try:
        return as_degrees(numeric, "", hours=hours)
    except InputError:
        return np.full(len(cells), np.nan)


def _delimited(
    stream: Any, url: str, layout: Layout, indices: list[int]
) -> Iterator[dict[int, pa.Array]]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f" \t\x1a{layout.separator}")[:1] in ("", "#"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(index) for index in range(len(layout.names))]
    try:
        for batch in arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(column_names=names, block_size=_BATCH_BYTES, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                include_columns=[names[index] for index in indices],
            ),
        ):
            yield {n: _decoded(batch[names[n]], url) for n in indices}
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(url, layout, ragged[0].text, ragged[0].actual_columns) from error
        raise InputError(f"{redact(url)}: cannot be read as a table ({error}).") from error


def _spaced(
    stream: Any, url: str, layout: Layout, indices: list[int]
) -> Iterator[dict[int, pa.Array]]:
    while raw := stream.readlines(_BATCH_BYTES // 4):
        lines = _lines(b"".join(raw).splitlines(), url)
        rows = [_cells(line, " ") for line in lines if line.strip()[:1] not in ("", "#")]
        if odd := next((row for row in rows if len(row) != len(layout.names)), None):
            raise _ragged(url, layout, " ".join(odd), len(odd))
        yield {n: pa.array([row[n] for row in rows], pa.string()) for n in indices}


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        if '"' not in line:
            return line.split()
        line = line.strip()
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])
    except csv.Error:
        return []


def _lines(raw: list[bytes], url: str) -> list[str]:
    return [
        line.strip("\ufeff\r\n") for line in _decoded(pa.array(raw, pa.binary()), url).to_pylist()
    ]


def _decoded(cells: pa.Array, url: str) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{redact(url)}: it is not UTF-8 text, nor FITS, VOTable or Parquet. Save it as CSV in "
            "the UTF-8 encoding."
        ) from error


def _ragged(url: str, layout: Layout, text: str, count: int) -> InputError:
    return InputError(
        f"{redact(url)}: the row {text[:80]!r} has {count} cells, but the header on line "
        f"{layout.header_line} has {len(layout.names)}. Mend or remove that row."
    )
