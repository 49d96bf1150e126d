"""A run folder: the one way to read what a search found."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import ValidationError

from lensfinder.bundles.bundle import Bundle, Part
from lensfinder.errors import DamagedRunError, InputError
from lensfinder.io.files import Folder, Location, fingerprint
from lensfinder.storage.model_copies import find_model, model_is_gone
from lensfinder.storage.records import RUN_RECORD, GroupRecord, RunRecord, TileRecord
from lensfinder.storage.units import FAILURE, Receipt, UnitFolder

State = Literal["done", "failed", "pending"]
COLUMN_TYPES = {
    **dict.fromkeys(["ra", "dec", "x", "y", "flux", "mag", "size_arcsec"], pa.float64()),
    **dict.fromkeys(["edge_px", "valid_fraction"], pa.float64()),
    **dict.fromkeys(["score", "probability", "score_spread"], pa.float32()),
    "members": pa.list_(pa.float32()),
    **dict.fromkeys(["dropped", "tile", "unit", "bands"], pa.string()),
    "flags": pa.int32(),
    "row": pa.int64(),
}
# With the columns that are given only when asked for by name.
_TYPES = COLUMN_TYPES | {"audit": pa.float32()}


@dataclass(frozen=True)
class UnitState:
    name: str
    receipt: Receipt | None
    """None unless its objects are up to date."""
    scored: bool
    error: str | None = None


@dataclass(frozen=True)
class TileState:
    record: TileRecord
    units: list[UnitState]

    @property
    def error(self) -> str | None:
        return self.record.error or next((unit.error for unit in self.units if unit.error), None)

    @property
    def state(self) -> State:
        if self.error:
            return "failed"
        return "done" if self.units and all(unit.scored for unit in self.units) else "pending"


@dataclass(frozen=True, repr=False)
class RunFolder:
    """The records, units and objects of a run. `lensfinder.Run` adds what is made from them."""

    folder: Folder
    record: RunRecord

    @classmethod
    def open(cls, run: Location) -> Self:
        """The run in the folder that a search wrote, which may be at any URL."""
        folder = Folder(run)
        data = folder.read_if_present(RUN_RECORD)
        if data is None:
            raise InputError(
                f"{folder} is not a run: it has no {RUN_RECORD}. "
                "Give the folder that `lensfinder search --out` wrote."
            )
        try:
            return cls(folder, RunRecord.model_validate_json(data))
        except ValidationError as error:
            source = f"{folder}/{RUN_RECORD} is damaged or from a newer lensfinder"
            raise InputError.from_validation(error, source) from error

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    def __fspath__(self) -> str:
        """A run serves wherever its folder does."""
        return self.folder.url

    def save(self, **changes: Any) -> Self:
        record = self.record.model_copy(update=changes)
        self.folder.write(RUN_RECORD, record.model_dump_json(indent=1))
        return type(self)(self.folder, record)

    def bundle(self) -> Bundle:
        """The model that scored this run."""
        if (bundle := self.find_bundle()) is None:
            raise InputError(model_is_gone(self.folder, self.record.model))
        return bundle

    def find_bundle(self, part: Part = "committee") -> Bundle | None:
        return find_model(self.folder, self.record.model, part)

    def unit(self, name: str) -> UnitFolder:
        return UnitFolder(self.folder / f"units/{name}")

    def tiles(self) -> Iterator[TileState]:
        """Every tile and how far it has come."""
        for tile in self.tile_records():
            yield TileState(tile, [self._unit_state(*unit) for unit in tile.units.items()])

    def tile_records(self) -> Iterator[TileRecord]:
        """Every tile. A group of files whose headers are not yet read counts as one."""
        for key, expected in self.record.groups.items():
            try:
                group = GroupRecord.model_validate_json(self.folder.read(f"tiles/{key}.json"))
            except FileNotFoundError, ValidationError:
                group = None
            yield from (
                group.tiles if group and group.fingerprint == expected else [TileRecord(name=key)]
            )

    def _unit_state(self, name: str, expected: str) -> UnitState:
        unit = self.unit(name)
        receipt = unit.receipt()
        if receipt and not receipt.holds("objects", expected):
            receipt = None
        if receipt and receipt.holds("scores", fingerprint(expected, self.record.scoring)):
            return UnitState(name, receipt, scored=True)
        failure = unit.folder.read_if_present(FAILURE)
        return UnitState(name, receipt, scored=False, error=failure.decode() if failure else None)

    def objects(
        self, columns: Sequence[str] | None = None, *, only: Callable[[Receipt], bool] = bool
    ) -> Iterator[pa.Table]:
        """Every object once, scored or dropped, a unit at a time: `id` and `COLUMN_TYPES`."""
        wanted = list(columns or ["id", *COLUMN_TYPES])
        # Release 0.1.0 stored the bands of each tile, and not those of each object.
        tiles = self.tile_records() if "bands" in wanted else ()
        bands: dict[str | None, str] = {tile.name: ",".join(tile.bands.values()) for tile in tiles}
        for tile, name, receipt in (unit for unit in self.finished_units() if only(unit[2])):
            table = self.unit(name).objects(receipt, wanted)
            constants = {"tile": tile, "unit": name, "bands": bands.get(tile)}
            yield pa.table({c: _column(table, c, constants.get(c)) for c in wanted})

    def scored(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Like `objects`, without those that were dropped."""
        wanted = list(columns or ["id", *(c for c in COLUMN_TYPES if c != "dropped")])
        for table in self.objects([*wanted, "dropped"]):
            if table["dropped"].null_count:
                yield table.filter(table["dropped"].is_null()).select(wanted)

    def finished_units(self) -> Iterator[tuple[str | None, str, Receipt]]:
        """Tile, name and receipt of each unit of a finished search; failed units are left out."""
        unfinished = f"The search in {self.folder} is not finished. Run it again to finish it."
        if not self.record.merged:
            raise InputError(unfinished)
        for tile in self.tiles():
            if tile.state == "pending":
                raise DamagedRunError(unfinished)
            for unit in tile.units:
                if unit.receipt and unit.scored:
                    yield tile.record.name, unit.name, unit.receipt
        for name in self.record.unmatched:
            yield None, name, self.unit(name).required_receipt()

    def failures(self) -> dict[str, str]:
        """Why each failed tile failed."""
        return {tile.record.name: tile.error for tile in self.tiles() if tile.error}

    def status(self) -> dict[str, Any]:
        """Counts of objects and tiles, and the area searched."""
        tiles = dict.fromkeys(["done", "failed", "pending"], 0)
        units = [UnitState(n, self.unit(n).receipt(), True) for n in self.record.unmatched]
        totals = _Totals(units)
        for tile in self.tiles():
            tiles[tile.state] += 1
            totals.add(tile.units)
        objects = totals.cut + totals.dropped.total()
        if self.record.listed is not None:
            if self.record.merged and tiles["failed"]:
                totals.dropped["tile_failed"] = self.record.listed - objects
            objects = self.record.listed
        return {
            "objects": objects,
            "scored": totals.scored,
            "dropped": dict(sorted((+totals.dropped).items())),
            "tiles": tiles,
            "area_deg2": totals.area_deg2,
        }


def status_lines(totals: dict[str, Any]) -> list[str]:
    """`RunFolder.status` in words."""
    tiles = ", ".join(f"{count:,} {state}" for state, count in totals["tiles"].items() if count)
    return [
        f"Tiles: {tiles}; {totals['area_deg2']:.4g} deg2 searched.",
        f"Objects: {totals['objects']:,}, of which {totals['scored']:,} are scored.",
        *(f"  {count:,} dropped: {reason}" for reason, count in totals["dropped"].items()),
    ]


class _Totals:
    def __init__(self, units: list[UnitState]) -> None:
        self.cut = self.scored = 0
        self.dropped: Counter[str] = Counter()
        self.area_deg2 = 0.0
        self.add(units)

    def add(self, units: list[UnitState]) -> None:
        for unit in units:
            if (receipt := unit.receipt) and not unit.error:
                cut = receipt.counts.cut - receipt.copies.cut
                self.cut += cut
                self.scored += cut * unit.scored
                self.dropped.update(receipt.counts.dropped)
                self.dropped.subtract(receipt.copies.dropped)
                self.area_deg2 += receipt.area_deg2 * (1 - receipt.shared_area) * unit.scored


def _column(table: pa.Table, name: str, constant: str | None) -> Any:
    if name not in table.column_names:
        return pa.repeat(pa.scalar(constant, _TYPES[name]), len(table))
    return table[name].cast(_TYPES[name]) if name in _TYPES else table[name]
