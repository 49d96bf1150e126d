"""Find the places of the grades that release 0.1.0 stored by id alone."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from lensfinder.errors import DamagedRunError
from lensfinder.storage.crossmatch import Place, id_positions
from lensfinder.storage.files import from_parquet
from lensfinder.storage.rankings import ROWS
from lensfinder.storage.run import Run


def places_of_ids(run: Run, ids: set[str]) -> dict[str, Place]:
    found: dict[str, Place] = {}
    for table in _tables_of_objects(run):
        for row in table.filter(id_positions(table["id"], list(ids)).is_valid()).to_pylist():
            found.setdefault(str(row["id"]), Place.of(row))
        if len(found) == len(ids):
            break
    return {key: found.get(key) or _spelled_place(key) for key in ids}


def _tables_of_objects(run: Run) -> Iterator[pa.Table]:
    """What graders were last shown, then the tiles' objects. The search may be unfinished."""
    columns = ["id", *Place.model_fields]
    with suppress(FileNotFoundError, pa.ArrowInvalid):
        yield from_parquet(run.folder.read(ROWS), columns)
    tiles = {unit: tile.name for tile in run.tile_records() for unit in tile.units}
    # Units of tiles that the latest command left out come last.
    for name in [*tiles, *sorted({*(run.folder / "units").names()} - {*tiles})]:
        unit = run.unit(name)
        with suppress(DamagedRunError):
            table = unit.read_table(unit.required_receipt(), "objects", columns)
            tile = pa.repeat(pa.scalar(tiles.get(name), pa.string()), len(table))
            yield table.append_column("tile", tile)


def _spelled_place(identifier: str) -> Place:
    """The id that release 0.1.0 gave a detection spells its position, to 0.0001 degrees."""
    ra, dec = divmod(int(identifier), 10**7) if identifier.isdecimal() else (0, 0)
    spelled = 0 < ra < 3_600_000 and dec <= 1_800_000
    return Place(ra=ra / 1e4, dec=dec / 1e4 - 90) if spelled else Place()
