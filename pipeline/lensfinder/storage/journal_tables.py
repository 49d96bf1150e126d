"""A table for a journal: in LaTeX to be printed, or in the AAS's machine-readable format."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from astropy import units as u

from lensfinder.storage.catalogs import CATALOG_COLUMNS, about, own_columns, printable

_DECIMALS = {"ra": 6, "dec": 6, "probability": 3} | dict.fromkeys(
    ["score", "score_spread", "theta_e_arcsec", "theta_e_err_arcsec", "x", "y", "mag", "p_lens"], 2
)
_HEADINGS = {name: name.capitalize() for name in ("name", "dec", "rank", "score", "grade")} | {
    **{name: name.capitalize() for name in ("cut", "removed", "remaining")},
    "id": "ID",
    "ra": "RA",
    "fpr": "FPR",
    "p_lens": r"$p_\mathrm{lens}$",
    "theta_e_arcsec": r"$\theta_\mathrm{E}$",
    "theta_e_err_arcsec": r"$\sigma(\theta_\mathrm{E})$",
}
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "{}$&#%_"}
    | {sign: f"${sign}$" for sign in "<>|"}
    # At the start of a row, these would be arguments of the line break before it.
    | {sign: f"{{{sign}}}" for sign in "[*"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"$\sim$"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
_TITLES = {"cuts": "The cuts of the lens search", "candidates": "Strong lens candidates"}
_RULE = "-" * 80


def printed_columns(catalog: pa.Table) -> pa.Table:
    """As much of a catalog as suits a page."""
    placed = all(catalog["name"].to_pylist())
    place = ("name", "ra", "dec") if placed else ("id", "tile", "x", "y")
    measured = "score", "theta_e_arcsec", "theta_e_err_arcsec", "grade"
    return catalog.select([*place, *own_columns(catalog), *measured])


def to_latex(table: pa.Table, meta: dict[str, Any]) -> bytes:
    """A float that needs no package, so that it suits any journal's class."""
    headings = [_HEADINGS.get(name) or _latex_text(name) for name in table.column_names]
    units = [f"({_latex_text(unit)})" if unit else "" for unit, _ in map(about, table.schema)]
    rows = zip(*(_latex_cells(*column) for column in table.to_pydict().items()), strict=True)
    align = "".join("l" if pa.types.is_string(kind) else "r" for kind in table.schema.types)

    def ruled(rows: Iterable[Sequence[str]]) -> list[str]:
        return [*(" & ".join(row) + r" \\" for row in rows), r"\hline"]

    lines = [
        *(f"% {key}: {printable(str(value))}" for key, value in meta.items()),
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_TITLES[_kind(table)]}.}}",
        rf"\label{{tab:{_kind(table)}}}",
        rf"\begin{{tabular}}{{{align}}}",
        r"\hline",
        *ruled([headings, units] if any(units) else [headings]),
        *ruled(rows),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join([*lines, ""]).encode()


def _latex_text(text: str) -> str:
    text = re.sub(r"(?<=J\d{6}\.\d\d)([-+])", r"$\1$", text.translate(_ESCAPES))
    return re.sub("-(?=-)", "-{}", text)


def _latex_cells(name: str, values: list[Any]) -> list[str]:
    """A column of the user's gets the decimals that its numbers have, up to three."""
    real = [value for value in values if isinstance(value, float) and math.isfinite(value)]
    exact = (n for n in range(3) if all(math.isclose(round(v, n), v, rel_tol=1e-7) for v in real))
    plain = name != "fpr" and 0.1 <= (max(map(abs, real), default=0) or 1) < 1e6
    spec = f".{_DECIMALS.get(name, next(exact, 3))}f" if plain or name in _DECIMALS else ".2e"
    return [_latex_cell(value, spec) for value in values]


def _latex_cell(value: Any, spec: str) -> str:
    if _is_missing(value):
        return r"\dots"
    if isinstance(value, str | bool):
        return _latex_text(str(value))
    text = format(value, spec if isinstance(value, float) else "").replace("inf", r"\infty")
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text)
    return f"${text}$" if re.search(r"[-\\]", text) else text


def to_mrt(table: pa.Table, meta: dict[str, Any]) -> bytes:
    """astropy's writer takes float32 for text, and fails on a column with no values."""
    described, columns, start = [], [], 1
    for field, column in zip(table.schema, table.columns, strict=True):
        kind, decimals, cells = _mrt_cells(field, column.to_pylist())
        width = max([int(decimals[1:] or -1) + 2, *map(len, cells)])
        columns.append([cell.ljust(width) if kind == "A" else cell.rjust(width) for cell in cells])
        unit, text = _cds_unit(*about(field))
        blanks = "? " if kind != "A" and "" in cells else ""
        head = f"{start:4}-{start + width - 1:4} {f'{kind}{width}{decimals}':6} {unit:6}"
        # A reader would take a leading bracket for limits, and a leading ? or * for a mark.
        text = re.sub(r"^\s*(?=[^\w\s])", f"{field.name} ", printable(text)) or field.name
        described += _wrapped(f"{head} {field.name:18} ", blanks + text)
        start += width + 1
    made = "; ".join(f"{key} = {printable(str(value))}" for key, value in meta.items())
    lines = [
        *("Title:", "Authors:", f"Table: {_TITLES[_kind(table)]}", "=" * 80),
        *("Byte-by-byte Description of file: table.txt", _RULE),
        *("    Bytes Format Units  Label              Explanations", _RULE, *described, _RULE),
        *_wrapped("Note (G1): ", made or "Made by lensfinder.", 4),
        _RULE,
        *map(" ".join, zip(*columns, strict=True)),
    ]
    return "\n".join([*lines, ""]).encode()


def _mrt_cells(field: pa.Field, values: list[Any]) -> tuple[str, str, list[str]]:
    """The Fortran format's letter and decimals, and the cells."""
    kind, decimals, spec = "A" if pa.types.is_string(field.type) else "I", "", ""
    if field.type == pa.bool_():
        spec = "d"
    elif pa.types.is_floating(field.type):
        values = [v if v is not None and math.isfinite(v) else None for v in values]
        digits = 4 if field.name in CATALOG_COLUMNS else 7 if field.type == pa.float32() else 15
        kind = "F" if field.name in _DECIMALS else "E"
        decimals = f".{max(_DECIMALS[field.name] + 1, 3) if kind == 'F' else digits}"
        spec = decimals + kind
    return kind, decimals, ["" if _is_missing(v) else printable(format(v, spec)) for v in values]


def _cds_unit(unit: str | None, text: str) -> tuple[str, str]:
    """A unit that the CDS standard lacks is named in the explanation."""
    try:
        return u.Unit(unit or "").to_string("cds"), text
    except ValueError:
        return "---", f"{text} (in {unit})".strip()


def _wrapped(head: str, text: str, indent: int | None = None) -> list[str]:
    rest = " " * (indent or len(head) + 1)
    width = max(80, len(head) + 20)
    return textwrap.wrap(text, width, initial_indent=head, subsequent_indent=rest)


def _kind(table: pa.Table) -> str:
    return "cuts" if table.column_names[:2] == ["cut", "removed"] else "candidates"


def _is_missing(value: Any) -> bool:
    return value is None or value != value or value == ""
