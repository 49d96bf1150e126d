"""HATS catalogs: folders of Parquet files, each of which holds one HEALPix cell."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from astropy import units as u

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder, checksum
from lensfinder.io.globbing import list_files
from lensfinder.io.tables import read_table
from lensfinder.records import Record
from lensfinder.surveys.images.grids import Grid

_PROPERTIES = ("hats.properties", "properties", "collection.properties")
# The cells by which tiles are matched to partitions are 1.7 arcmin wide.
_ORDER = 11


class HatsCatalog(Record):
    url: str
    properties: dict[str, str]
    fingerprint: str

    @classmethod
    def find(cls, url: str) -> Self | None:
        """The catalog in this folder, or the main one of this collection."""
        folder = Folder(url)
        if re.search(r"[*?\[]", url):
            return None
        data = next(filter(None, map(folder.read_if_present, _PROPERTIES)), b"")
        lines = re.findall(r"(?m)^\s*(\w+)\s*[=:]\s*(.*?)\s*$", data.decode(errors="replace"))
        found = {key: value.replace("\\", "") for key, value in lines}
        kind = found.get("dataproduct_type")
        if not any(key.startswith("hats_") for key in found):
            return None
        if kind is None and (main := found.get("hats_primary_table_url", "").strip("./")):
            return cls.find(f"{folder.url}/{main.rpartition('/')[2]}")
        if kind not in ("object", "source"):
            raise InputError(f"{folder} is a HATS {kind} table. Give the catalog of objects.")
        return cls(url=folder.url, properties=found, fingerprint=checksum(data))

    @property
    def rows(self) -> int:
        return int(self.properties.get("hats_nrows") or 0)

    def partitions(self, grids: Sequence[Grid]) -> list[str]:
        """The files that may have rows on these images."""
        from mocpy import MOC

        ra, dec, radius = np.transpose([(*g.centre, 1.01 * g.radius_deg) for g in grids]) * u.deg
        cones = MOC.from_cones(ra, dec, radius=radius, max_depth=_ORDER)
        starts, stops = MOC.new_empty(_ORDER).union(*cones).to_depth29_ranges.astype(np.int64).T
        suffix, urls = self.properties.get("hats_npix_suffix", ".parquet"), []
        for order, cell in self._cells():
            first, last = (number << 2 * (29 - order) for number in (cell, cell + 1))
            if np.searchsorted(stops, first, "right") < np.searchsorted(starts, last):
                url = f"{self.url}/dataset/Norder={order}/Dir={cell // 10_000 * 10_000}/Npix={cell}"
                urls += [f.url for f in list_files(url)] if suffix == "/" else [url + suffix]
        if not urls:
            raise InputError(f"{redact(self.url)}: none of its partitions overlaps the images.")
        return urls

    def _cells(self) -> list[tuple[int, int]]:
        if Folder(self.url).exists("partition_info.csv"):
            table = read_table(f"{self.url}/partition_info.csv", expect=["Norder", "Npix"])
            return sorted(zip(table["norder"].to_pylist(), table["npix"].to_pylist(), strict=True))
        urls = "\n".join(file.url for file in list_files(f"{self.url}/dataset"))
        return sorted({(int(k), int(n)) for k, n in re.findall(r"Norder=(\d+).*Npix=(\d+)", urls)})
