"""`--keep-columns`: which of a catalog's columns travel with its objects, and under what names."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io import columns
from lensfinder.io.astropy_tables import described
from lensfinder.io.positions import column_in
from lensfinder.io.table_files import TableFile

KEPT = "kept."
"""Before the name of a kept column, while it lies among a search's own."""


def named_column(file: TableFile, name: str, option: str) -> str:
    """As the table spells it."""
    if found := name if name in file.names else file.find([name]):
        return found
    by_case = {own.lower(): own for own in file.names}
    close = difflib.get_close_matches(name.lower(), by_case, n=1)
    hint = (
        f"Did you mean {by_case[close[0]]!r}?"
        if close
        else f"It has {', '.join(file.names)[:400]}."
    )
    raise InputError(f"{redact(file.url)} has no column {name!r}, which {option} names. {hint}")


def kept_names(file: TableFile, wanted: Sequence[str]) -> list[str]:
    """Each of `wanted` is a name, or a pattern such as MAG_*."""
    names = []
    for pattern in filter(None, (part.strip() for each in wanted for part in each.split(","))):
        alike = [name for name in file.names if fnmatchcase(name.lower(), pattern.lower())]
        names += (
            alike if alike and "*" in pattern else [named_column(file, pattern, "--keep-columns")]
        )
    return list(dict.fromkeys(names))


def require_single_values(file: TableFile, name: str, cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type) or (cells.type == pa.null() and len(cells)):
        raise InputError(
            f"{column_in(file.url, name)} does not hold one value a row. Leave it out."
        )
    return cells


def kept_column(file: TableFile, name: str, cells: pa.Array) -> tuple[pa.Field, pa.Array]:
    """With its unit, and of a type that every format can hold."""
    cells = require_single_values(file, name, cells)
    if file.separator:
        cells = columns.inferred(cells, decimal_comma=file.separator != ",")
    elif pa.types.is_integer(cells.type):
        cells = columns.as_ids(cells, "")
    elif cells.type not in (pa.float32(), pa.float64(), pa.bool_()):
        real = pa.types.is_decimal(cells.type) or pa.types.is_floating(cells.type)
        cells = cells.cast(pa.float64() if real else pa.string())
    cells = pa.nulls(len(cells)) if cells.null_count == len(cells) else cells
    unit = file.units.get(name) or columns.unit_in_name(name)
    return described(KEPT + name, cells.type, unit, file.descriptions.get(name)), cells


def widened(*schemas: pa.Schema) -> pa.Schema:
    """One in which the values of all of them fit. Files, and parts of a text file, may differ."""
    fields: dict[str, pa.Field] = {}
    for field in (field for schema in schemas for field in schema):
        pair = [pa.schema([each]) for each in (fields.setdefault(field.name, field), field)]
        try:
            kind = pa.unify_schemas(pair, promote_options="permissive").types[0]
        except pa.ArrowException:
            kind = pa.string()
        fields[field.name] = fields[field.name].with_type(kind)
    return pa.schema(fields.values())


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    cells = (
        table[f.name] if f.name in table.column_names else pa.nulls(len(table)) for f in schema
    )
    return pa.table(
        [c.cast(t, safe=False) for c, t in zip(cells, schema.types, strict=True)], schema=schema
    )


def joined(parts: Sequence[pa.Table]) -> pa.Table:
    if any(part.schema != parts[0].schema for part in parts):
        schema = widened(*(part.schema for part in parts))
        parts = [conformed(part, schema) for part in parts]
    return pa.concat_tables(parts).combine_chunks()
