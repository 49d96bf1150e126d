"""The user's own columns in a run. They lie apart, so that to keep others rescores nothing."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.io.astropy_tables import unit_of
from lensfinder.io.files import Folder, from_parquet, safe_name, to_parquet
from lensfinder.storage.catalogs import CATALOG_COLUMNS, own_columns
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.catalogs.kept import KEPT, conformed, widened

_FOLDER, _SCHEMA = "catalog/columns", "schema.parquet"


class KeptWriter:
    def __init__(self, run: Folder) -> None:
        run.remove(_FOLDER)
        self._folder, self._schema = run / _FOLDER, pa.schema([])

    def take(self, tile: str, part: int, rows: pa.Table) -> pa.Table:
        """Store the kept columns of some of a tile's rows, and return the others."""
        kept = [name for name in rows.column_names if name.startswith(KEPT)]
        if kept and len(rows):
            self._folder.write(
                f"{safe_name(tile)}/{part}.parquet", to_parquet(rows.select(["id", *kept]))
            )
            self._schema = widened(self._schema, rows.select(kept).schema)
        return rows.drop_columns(kept)

    def close(self) -> None:
        if self._schema:
            fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in self._schema]
            self._folder.write(_SCHEMA, to_parquet(pa.schema(fields).empty_table()))


def with_kept_columns(run: RunFolder, table: pa.Table) -> pa.Table:
    """`table`, which has `id` and `tile`, with the user's columns and their units at its end."""
    folder = run.folder / _FOLDER
    if run.record.listed is None or not (data := folder.read_if_present(_SCHEMA)):
        return table
    schema, ids = from_parquet(data).schema, table["id"].cast(pa.string())
    stored = schema.insert(0, pa.field("id", pa.string()))
    parts = [stored.empty_table()]
    by_tile = pa.table({"tile": table["tile"], "id": ids}).group_by("tile", use_threads=False)
    for tile, own in zip(
        *by_tile.aggregate([("id", "list")]).select(["tile", "id_list"]).columns, strict=True
    ):
        for name in (files := folder / safe_name(tile.as_py())).names():
            rows = conformed(from_parquet(files.read(name)), stored)
            parts.append(rows.filter(pc.is_in(rows["id"], own.values)))
    found = pa.concat_tables(parts)
    found = found.take(pc.index_in(ids, found["id"]))
    for field in schema:
        taken = {name.lower() for name in (*CATALOG_COLUMNS, *table.column_names)}
        # Only such names are safe in every format.
        name = re.sub(r"\W+", "_", field.name.removeprefix(KEPT), flags=re.ASCII).strip("_")
        while not name or name.lower() in taken:
            name = f"catalog_{name}"
        table = table.append_column(field.with_name(name), found[field.name])
    return table


def kept_facts(run: RunFolder, identifier: str, tile: str) -> dict[str, str]:
    """The user's columns of one object, as text with units. Missing values are left out."""
    table, facts = with_kept_columns(run, pa.table({"id": [identifier], "tile": [tile]})), {}
    for name in own_columns(table):
        if not table[name].is_null(nan_is_null=True)[0].as_py():
            value = table[name][0].as_py()
            text = f"{value:.6g}" if isinstance(value, float) else str(value)
            facts[name] = f"{text} {unit_of(table.field(name))}".strip()
    return facts
