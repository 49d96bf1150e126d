"""A run's mass models: one table of their columns, and each one's parameters and picture."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from lensfinder.errors import DamagedRunError
from lensfinder.io.files import fingerprint, from_parquet, to_parquet
from lensfinder.storage.catalogs import FIT_COLUMNS
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.fetching import sources
from lensfinder.storage.model_records import ModelRecord
from lensfinder.storage.run_folder import RunFolder

FOLDER = "mass_models"
_TABLE = "columns.parquet"
_TYPES = {"fit_ok": pa.bool_()} | dict.fromkeys(["fit_note", "fit_band", "fit_psf"], pa.string())
FIT_SCHEMA = pa.schema({name: _TYPES.get(name, pa.float64()) for name in FIT_COLUMNS})


class MassModels:
    """A model is known by a key, which changes with its object's place and tile."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self.folder = run, run.folder / FOLDER
        try:
            self._stored = (data := self.folder.read_if_present(_TABLE)) and from_parquet(data)
        except (pa.ArrowInvalid, OSError) as error:
            raise DamagedRunError(
                f"{self.folder}/{_TABLE} is damaged. Delete it, and run `lensfinder fit` again."
            ) from error

    def keys(self, rows: pa.Table) -> list[str]:
        """For rows with `unit`, `row`, `x` and `y`."""
        places = rows.select(["unit", "row", "x", "y"]).to_pylist()
        keys: dict[int, str] = {}
        for source, where in sources(self._run, rows):
            keys |= {i: fingerprint(source.tile.units[source.name], places[i]) for i in where}
        return [keys[index] for index in range(len(rows))]

    def of(self, rows: pa.Table) -> pa.Table:
        """`key` and the columns of each row's model; null where it has none."""
        if not self._stored:
            return pa.table({"key": pa.nulls(len(rows), pa.string())})
        fitted = id_positions(rows["id"], self._stored["id"].combine_chunks()).is_valid()
        keys = iter(self.keys(rows.filter(fitted)) if pc.any(fitted).as_py() else ())
        wanted = pa.array([next(keys) if each else None for each in fitted.to_pylist()], "string")
        return self._stored.drop_columns("id").take(pc.index_in(wanted, self._stored["key"]))

    def added_to(self, rows: pa.Table) -> pa.Table:
        """`rows` with the columns of `fit`, once the run has any model."""
        found = self.of(rows).drop_columns("key")
        for name in found.column_names:
            rows = rows.append_column(name, found[name])
        return rows

    def pictures(self, rows: pa.Table) -> list[bytes | None]:
        keys = self.of(rows)["key"].to_pylist()
        return [self.folder.read_if_present(f"{key}.png") if key else None for key in keys]

    def records(self, rows: pa.Table) -> list[ModelRecord | None]:
        """With the columns as they are today."""
        found: list[ModelRecord | None] = []
        for columns in self.of(rows).to_pylist():
            record = self.record(key) if (key := columns.pop("key")) else None
            found.append(record and record.model_copy(update={"columns": columns}))
        return found

    def record(self, key: str) -> ModelRecord | None:
        """None if it is missing or damaged."""
        with suppress(ValidationError):
            return ModelRecord.model_validate_json(self.folder.read_if_present(f"{key}.json") or "")
        return None

    def save(self, rows: pa.Table, keys: list[str], columns: pa.Table) -> None:
        """The models of other objects stay."""
        new = columns.append_column("id", rows["id"].cast(pa.string()))
        parts = [new.append_column("key", pa.array(keys, pa.string()))]
        if self._stored:
            parts.append(self._stored.filter(~pc.field("key").isin(parts[0]["key"])))
        self._stored = pa.concat_tables(parts, promote_options="default")
        self.folder.write(_TABLE, to_parquet(self._stored))
