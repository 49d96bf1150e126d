"""`--mask` and `--within`. A run keeps each area as a table, which its workers read."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.errors import DamagedRunError
from lensfinder.io.files import Folder, checksum, from_parquet, to_parquet
from lensfinder.records import Record
from lensfinder.surveys.areas.files import read_area
from lensfinder.surveys.areas.shapes import Cells, Shapes, as_area, union
from lensfinder_core.cutting import Floats

AREAS = "areas"
NOT_WITHIN, MASKED = "outside the region", "masked"


class AreaCuts(Record):
    """The names of the run's tables of areas, which are their checksums."""

    mask: tuple[str, ...] = ()
    within: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.mask or self.within)

    @classmethod
    def read(cls, mask: Sequence[str], within: Sequence[str]) -> tuple[Self, dict[str, bytes]]:
        """The cuts from the user's files, and the files that the run needs for them."""
        names: dict[str, set[str]] = {"mask": set(), "within": set()}
        files = {}
        for option, urls in ("mask", mask), ("within", within):
            for table in map(read_area, urls):
                # With nothing to be excluded from, such shapes are what is to be left out.
                holes = "excluded" in table.column_names and pc.all(table["excluded"]).as_py()
                if holes:
                    table = table.set_column(4, "excluded", pc.invert(table["excluded"]))
                data = to_parquet(table)
                files[name := f"{AREAS}/{checksum(data)}.parquet"] = data
                names["mask" if holes else option].add(name)
        return cls(mask=tuple(sorted(names["mask"])), within=tuple(sorted(names["within"]))), files

    def reasons(self, run: Folder, *, ra: Floats, dec: Floats) -> list[tuple[Any, str]]:
        """Which positions each cut leaves out."""

        def inside(names: tuple[str, ...]) -> Any:
            return np.any([_area(run.url, name).contains(ra=ra, dec=dec) for name in names], axis=0)

        cuts = [(~inside(self.within), NOT_WITHIN)] if self.within else []
        return cuts + ([(inside(self.mask), MASKED)] if self.mask else [])

    def keeps(self, run: Folder, *, ra: Floats, dec: Floats) -> NDArray[np.bool_]:
        left_out = [applies for applies, _ in self.reasons(run, ra=ra, dec=dec)]
        return np.asarray(~np.any([np.zeros(len(ra), bool), *left_out], axis=0))

    def applied_to(self, run: Folder, moc: Any, depth: int) -> Any:
        def joined(names: tuple[str, ...]) -> Any:
            return union([_area(run.url, name).moc(depth) for name in names], depth)

        moc = moc & joined(self.within) if self.within else moc
        return moc & joined(self.mask).complement() if self.mask else moc


@lru_cache(maxsize=1024)
def _area(run: str, name: str) -> Shapes | Cells:
    data = Folder(run).read_if_present(name)
    if data is None or checksum(data) not in name:
        raise DamagedRunError(f"{Folder(run)}/{name} is missing or damaged. Run the search again.")
    table: pa.Table = from_parquet(data)
    return as_area(table)
