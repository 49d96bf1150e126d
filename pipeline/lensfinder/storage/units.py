"""The folder of one unit of work, and the receipt that says what it holds."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from lensfinder.errors import DamagedRunError
from lensfinder.io.files import Folder, checksum, from_parquet, to_parquet
from lensfinder.options import Keep
from lensfinder.records import Record
from lensfinder.storage.stamp_store import StampReader, shards

TableName = Literal["objects", "coverage", "scores", "copies", "radii"]
RECEIPT = "receipt.json"
STAMPS = "stamps.zarr"
FAILURE = "failure.txt"
DAMAGE = "damaged.txt"


class Counts(Record):
    cut: int = 0
    dropped: dict[str, int] = {}

    @classmethod
    def of(cls, objects: pa.Table) -> Self:
        reasons = objects["dropped"].drop_null().value_counts().to_pylist()
        dropped = {reason["values"]: reason["counts"] for reason in reasons}
        return cls(cut=objects["dropped"].null_count, dropped=dropped)


class TableEntry(Record):
    """A stored table: the fingerprint of what it was made from, and the checksum of its file."""

    fingerprint: str
    checksum: str


class Receipt(Record):
    """Written last, so that whatever it names is whole. The only state that a resume reads."""

    tables: dict[TableName, TableEntry]
    counts: Counts
    copies: Counts = Counts()
    area_deg2: float = 0.0
    circle_deg: tuple[float, float, float] | None = None
    """RA, Dec and radius of a circle around its objects and its sky."""
    shared_area: float = 0.0
    """The fraction of the area that another tile accounts for."""
    keep: Keep = "all"
    stamp_sizes: dict[str, int] = {}
    origin: str = ""
    """That of the files that were read: see `FileGroup.origin`."""
    pixel_checksum: str | None = None
    """Of the block as it was read. Release 0.1.0 stored none."""

    def holds(self, name: TableName, fingerprint: str) -> bool:
        return name in self.tables and self.tables[name].fingerprint == fingerprint


@dataclass(frozen=True)
class UnitFolder:
    folder: Folder

    def receipt(self) -> Receipt | None:
        """The receipt, or None where the work has to be done again."""
        try:
            return Receipt.model_validate_json(self.folder.read(RECEIPT))
        except FileNotFoundError, ValidationError:
            return None

    def required_receipt(self) -> Receipt:
        if (receipt := self.receipt()) is None:
            raise DamagedRunError(f"{self.folder} has no valid receipt. Run the search again.")
        return receipt

    def commit(
        self, receipt: Receipt, tables: dict[TableName, TableEntry], **changes: Any
    ) -> Receipt:
        """Write `receipt` with these tables added and these fields changed."""
        receipt = receipt.model_copy(update={"tables": receipt.tables | tables, **changes})
        self.folder.write(RECEIPT, receipt.model_dump_json())
        return receipt

    def clear(self) -> None:
        """Withdraw the receipt first, then what would be in the way of new work."""
        for name in (RECEIPT, STAMPS, DAMAGE):
            self.folder.remove(name)

    def write_table(self, name: TableName, table: pa.Table, fingerprint: str) -> TableEntry:
        data = to_parquet(table)
        self.folder.write(f"{name}.parquet", data)
        return TableEntry(fingerprint=fingerprint, checksum=checksum(data))

    def read_table(
        self, receipt: Receipt, name: TableName, columns: list[str] | None = None
    ) -> pa.Table:
        data = self.folder.read_if_present(f"{name}.parquet")
        if data is None or checksum(data) != receipt.tables[name].checksum:
            raise DamagedRunError(
                f"{self.folder}/{name}.parquet is missing or damaged. "
                "Run the search again to restore it."
            )
        return from_parquet(data, columns)

    def is_sound(self, receipt: Receipt, name: TableName, fingerprint: str) -> bool:
        """Whether the table is up to date and its file intact."""
        if not receipt.holds(name, fingerprint):
            return False
        try:
            self.read_table(receipt, name, [])
        except DamagedRunError:
            return False
        return True

    def objects(self, receipt: Receipt, columns: list[str] | None = None) -> pa.Table:
        """The objects with their scores and `row`, less copies that another tile shows better."""
        table = self.read_table(receipt, "objects", columns and [*columns, "dropped"])
        if "scores" in receipt.tables:
            scores = self.read_table(receipt, "scores", columns)
            # The score table's `flags` are the objects' and those that scoring added.
            table = table.select([n for n in table.column_names if n not in scores.column_names])
            for name in scores.column_names:
                table = table.append_column(name, scores[name])
        table = table.append_column("row", pa.array(np.arange(len(table))))
        if "copies" not in receipt.tables:
            return table
        original = np.ones(len(table), bool)
        original[self.read_table(receipt, "copies")["row"].to_numpy()] = False
        return table.filter(original)

    def stamps(self, receipt: Receipt) -> StampReader | None:
        sizes = receipt.stamp_sizes
        return StampReader(self.folder / STAMPS, sizes) if sizes else None

    def verify(self, receipt: Receipt) -> None:
        """Read every byte that the receipt vouches for; raise `DamagedRunError` at a wrong one."""
        for name in receipt.tables:
            self.read_table(receipt, name, [])
        if reader := self.stamps(receipt):
            for rows in shards(reader.rows):
                reader.read(rows)
