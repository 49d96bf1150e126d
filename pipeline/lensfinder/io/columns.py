"""Find a table's columns by their usual names, and turn their cells into values."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units as u

from lensfinder.errors import InputError
from lensfinder_core.cutting import Floats

ID_NAMES = (
    "id", "object_id", "objid", "obj_id", "coadd_object_id", "ls_id", "source_id", "number",
    "seqnr", "name", "object", "designation", "target", "identifier",
)  # fmt: skip
RA_NAMES = (
    "ra", "ra_deg", "right_ascension", "raj2000", "ra_icrs", "alpha_j2000", "alphawin_j2000",
    "coord_ra", "ra2000", "ra_hms", "alpha", "x_world",
)  # fmt: skip
DEC_NAMES = (
    "dec", "dec_deg", "de_deg", "declination", "decj2000", "dej2000", "dec_icrs", "de_icrs",
    "delta_j2000", "deltawin_j2000", "coord_dec", "dec2000", "dec_dms", "decl", "de", "delta",
    "y_world",
)  # fmt: skip
FILE_NAMES = ("file", "filename", "path")
LABEL_NAMES = ("is_lens", "label", "lens")
FALSE_WORDS = ("false", "f", "no", "n", "x", "nonlens", "notalens", "notlens")
TRUE_WORDS = ("true", "t", "yes", "y", "lens")

_MISSING = pa.array(["", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "\\n", "?"])
_FLOAT = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_SEXAGESIMAL = (
    r"^(?P<sign>[-+]?)\s*(?P<whole>\d{1,3})\s*(?P<mark>[:hd° ])\s*(?P<minutes>\d{1,2}(?:\.\d*)?)"
    r"\s*[:m'\x{2032} ]?\s*(?P<seconds>\d{1,2}(?:\.\d*)?)?\s*[s\"\x{2033}]?$"
)
_UNIT_IN_NAME = re.compile(r"\s*[(\[]([^)\]]*)[)\]]$")


def plain_name(name: str) -> str:
    """A name without its case, punctuation or bracketed unit: 'R.A. (deg)' is 'ra'."""
    return re.sub(r"[\W_]+", "", _UNIT_IN_NAME.sub("", name.strip()).lower())


def unit_in_name(name: str) -> str:
    return match[1] if (match := _UNIT_IN_NAME.search(name)) else ""


def find_column(names: Sequence[str], candidates: Iterable[str], where: str = "") -> str | None:
    """The first of `candidates` that the table has, as the table spells it."""
    for candidate in candidates:
        alike = [name for name in names if plain_name(name) == plain_name(candidate)]
        if len(alike) > 1 and names.count(candidate) != 1:
            raise InputError(
                f"{where}: the columns {' and '.join(map(repr, alike))} could each be "
                f"{candidate}. Rename all but one."
            )
        if alike:
            return alike[0] if len(alike) == 1 else candidate
    return None


def has_position(names: Sequence[str]) -> bool:
    plain = set(map(plain_name, names))
    return all(plain.intersection(map(plain_name, usual)) for usual in (RA_NAMES, DEC_NAMES))


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def as_text(column: pa.Array) -> pa.Array:
    """Trimmed strings, null where the cell is empty or a word for "missing"."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _MISSING), None, text)


def as_floats(
    column: pa.Array, where: str, *, decimal_comma: bool = False, expected: str = "a number"
) -> Floats:
    """Numbers, with NaN where a cell is missing."""
    try:
        return _floats(column)
    except pa.ArrowInvalid:
        text = _numeric_text(column, decimal_comma)
    refuse(text, pc.invert(pc.match_substring_regex(text, _FLOAT)), where, expected)
    return _floats(text)


def as_words(column: pa.Array) -> pa.Array:
    """Lower case, without the spaces and hyphens inside a word. "A-" and "-1" keep theirs."""
    words = pc.utf8_lower(as_text(column))
    return pc.replace_substring_regex(words, r"\b[ _-]+\b", "")


def as_truths(
    column: pa.Array, where: str, *, decimal_comma: bool = False, expected: str = "true or false"
) -> Floats:
    """Like `as_floats`, with 1 and 0 for the words for true and false."""
    if is_text(column):
        words = as_words(column)
        column = pc.if_else(pc.is_in(words, pa.array(FALSE_WORDS)), "0", column.cast(pa.string()))
        column = pc.if_else(pc.is_in(words, pa.array(TRUE_WORDS)), "1", column)
    return as_floats(column, where, decimal_comma=decimal_comma, expected=expected)


def as_labels(column: pa.Array, where: str) -> Floats:
    """1 for a lens, 0 for a non-lens, and NaN where a cell is missing."""
    labels = as_truths(column, where)
    wrong = pa.array(~np.isin(labels, (0, 1)) & ~np.isnan(labels))
    refuse(column.cast(pa.string()), wrong, where, "1 or 0, true or false, or yes or no")
    return labels


def degrees_per(unit: str, where: str) -> float | None:
    """None for what is no unit at all, such as "J2000" or "h:m:s"."""
    word = unit.strip().lower()
    if word in ("h", "hr", "hour", "hours"):
        return 15.0
    for spelling in word, word.removesuffix("s"):
        known = u.Unit(spelling, parse_strict="silent")
        if known.is_equivalent(u.deg):
            return float(known.to(u.deg))
    if word.startswith("pix"):
        raise InputError(f"{where} is in pixels; expected an angle.")
    return None


def as_degrees(column: pa.Array, where: str, *, hours: bool, unit: str = "") -> Floats:
    """Angles given as numbers in `unit`, or as sexagesimal text, which counts `hours` if set.

    astropy's `Angle` takes 53 microseconds a cell, and each row's two are read twice: over 20% of
    a whole search.
    """
    scale = degrees_per(unit, where) or 1.0
    try:
        return _floats(column) * scale
    except pa.ArrowInvalid:
        text = pc.utf8_rtrim(_numeric_text(column, decimal_comma=True), "°")
    decimal = pc.match_substring_regex(text, _FLOAT)
    parts = pc.extract_regex(text, _SEXAGESIMAL)
    whole, minutes, seconds = (
        _floats(as_text(pc.struct_field(parts, name))) for name in ("whole", "minutes", "seconds")
    )
    marks = pc.struct_field(parts, "mark")
    in_hours = hours & ~_holds(pc.is_in(marks, pa.array(["d", "°"])))
    angle = (whole + minutes / 60 + np.nan_to_num(seconds) / 3600) * np.where(in_hours, 15, 1)
    # The sign is read as text, or -00:30:00 would lose it.
    angle[_holds(pc.equal(pc.struct_field(parts, "sign"), "-"))] *= -1
    sound = (minutes < 60) & ~(seconds > 60) & (np.abs(angle) <= 360)
    expected = f"degrees or {'hours' if hours else 'degrees'}:minutes:seconds"
    refuse(text, pc.and_not(pc.invert(decimal), pa.array(sound)), where, expected)
    return np.where(sound, angle, _floats(pc.if_else(decimal, text, None)) * scale)


def as_ids(column: pa.Array, where: str) -> pa.Array:
    """int64 where that keeps every id exactly as written, and strings otherwise."""
    if pa.types.is_floating(column.type):
        values = _floats(column)
        inexact = np.abs(values) > 2 ** (53 if column.type == pa.float64() else 24)
        refuse(column, pa.array(inexact), where, "an id that its number type holds exactly")
        column = pa.array(values, mask=np.isnan(values))
    elif is_text(column):
        column = pc.utf8_trim_whitespace(column.cast(pa.string()))
        column = pc.if_else(
            pc.equal(pc.utf8_trim(column, "-?.\N{EN DASH}\N{EM DASH}"), ""), None, column
        )
    try:
        numbers = column.cast(pa.int64())
        if not is_text(column) or numbers.cast(pa.string()).equals(column):
            return numbers
    except pa.ArrowInvalid:
        pass
    text = column.cast(pa.string())
    rounded = pc.match_substring_regex(text, r"^-?\d[.,]\d+[eE]\+\d\d$")
    refuse(text, rounded, where, "an id with all its digits; save the column as text")
    if pc.all(pc.match_substring_regex(text, r"^-?\d+\.0$")).as_py():
        return as_ids(pc.utf8_slice_codeunits(text, 0, -2), where)
    return text


def inferred(column: pa.Array, *, decimal_comma: bool) -> pa.Array:
    """A column of text as integers or floats if all its cells are such, and as text if not."""
    text = _numeric_text(column, decimal_comma)
    if pc.all(pc.match_substring_regex(text, r"^[-+]?\d+$")).as_py():
        return as_ids(pc.utf8_ltrim(text, "+"), "")
    if pc.all(pc.match_substring_regex(text, _FLOAT)).as_py():
        return text.cast(pa.float64())
    return pc.if_else(pc.equal(column, ""), None, column)


def _numeric_text(column: pa.Array, decimal_comma: bool) -> pa.Array:
    text = pc.replace_substring(as_text(column), "\N{MINUS SIGN}", "-")
    return pc.replace_substring(text, ",", ".") if decimal_comma else text


def _floats(column: pa.Array) -> Floats:
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.array(values, np.float64)


def _holds(condition: pa.Array) -> Any:
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def refuse(column: pa.Array, wrong: pa.Array, where: str, expected: str) -> None:
    """Raise an error that quotes the first cell that is `wrong`, if any is."""
    if len(found := column.filter(wrong)):
        raise InputError(f"{where} holds {found[0].as_py()!r}; expected {expected}.")
