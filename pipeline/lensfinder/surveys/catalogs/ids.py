"""Give each object of the user's catalogs an id of its own, and find the rows that repeat one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.globbing import base_name
from lensfinder.io.table_files import TABLE_SUFFIX
from lensfinder.surveys.catalogs.rows import CatalogFile
from lensfinder.surveys.objects import sky_ids
from lensfinder_core.cutting import Indices
from lensfinder_core.sky import ARCSEC, vectors

SAME_PLACE_ARCSEC = 2.0
# Ids wait on disk in this many parts, of which memory holds one.
_PARTS = 61
_ENTRY = np.dtype([("key", "i8"), ("row", "i8"), ("ra", "f4"), ("dec", "f4"), ("file", "i4")])


@dataclass(frozen=True)
class Ids:
    """What a first reading of all the ids has settled. Rows count from 0 through all the files."""

    as_text: bool = False
    with_file_names: bool = False
    """Each file numbers its objects afresh, so an id needs the name of its file."""
    repeats: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """The rows with the id and the place of an earlier one."""
    namesakes: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """The rows whose id is also that of an object elsewhere."""

    def batches(
        self, files: Sequence[CatalogFile], *, ids_only: bool = False
    ) -> Iterator[tuple[int, pa.Table]]:
        """The number of a file, and some rows of it with their final `id`, `row` and `repeat`."""
        stems = [TABLE_SUFFIX.sub("", base_name(catalog.file.url)) for catalog in files]
        if len(set(stems)) < len(stems):
            stems = ["/".join(redact(catalog.file.url).split("/")[-2:]) for catalog in files]
        start = 0
        for number, catalog in enumerate(files):
            for rows in filter(len, catalog.batches(ids_only=ids_only)):
                ids = rows["id"].cast(pa.string()) if self.as_text else rows["id"]
                if self.with_file_names:
                    ids = pc.binary_join_element_wise(stems[number], ids, ":")
                if (shared := _among(self.namesakes, start, len(rows))).any():
                    ra, dec = (np.nan_to_num(rows[name].to_numpy()) for name in ("ra", "dec"))
                    places = pa.array(sky_ids(ra=ra, dec=dec, decimals=4)).cast(pa.string())
                    ids = pc.if_else(shared, pc.binary_join_element_wise(ids, places, "_"), ids)
                rows = rows.set_column(0, "id", ids)
                rows = rows.append_column("row", [np.arange(start, start + len(rows))])
                yield number, rows.append_column("repeat", [_among(self.repeats, start, len(rows))])
                start += len(rows)


def settle_ids(files: Sequence[CatalogFile], ids: Ids | None = None) -> Ids:
    """Only rows that are not dropped anyway count. Ids in text are compared by a 64-bit hash."""
    ids, count = ids or Ids(), 0
    with ExitStack() as stack:
        parts = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_PARTS)]
        for number, rows in ids.batches(files, ids_only=True):
            if not ids.as_text and rows["id"].type != pa.int64():
                return settle_ids(files, Ids(as_text=True))
            count += len(rows)
            wanted = pc.coalesce(rows["dropped"], rows["fails"]).is_null()
            entries = _entries(rows.filter(wanted), number)
            part = (entries["key"] % _PARTS).astype(np.uint8)
            ends = np.bincount(part, minlength=_PARTS).cumsum()
            pieces = np.split(entries.take(np.argsort(part, kind="stable")), ends[:-1])
            for file, piece in zip(parts, pieces, strict=True):
                file.write(piece.tobytes())
        if not count:
            raise InputError(f"{redact(files[0].file.url)}: the catalog has no rows.")
        repeats, namesakes = [], []
        for file in parts:
            file.seek(0)
            again, others = _shared(np.frombuffer(file.read(), _ENTRY))
            across = (np.diff(others["key"]) == 0) & (np.diff(others["file"]) != 0)
            if across.any() and not ids.with_file_names:
                return settle_ids(files, Ids(as_text=True, with_file_names=True))
            repeats.append(again["row"].copy())
            namesakes.append(others["row"].copy())
    repeated, shared = (np.sort(np.concatenate(rows)) for rows in (repeats, namesakes))
    return replace(ids, as_text=ids.as_text or len(shared) > 0, repeats=repeated, namesakes=shared)


def _entries(rows: pa.Table, file: int) -> NDArray[Any]:
    entries, ids = np.empty(len(rows), _ENTRY), rows["id"]
    entries["key"] = ids if ids.type == pa.int64() else [*map(hash, ids.to_pylist())]
    entries["file"] = file
    for name in "row", "ra", "dec":
        entries[name] = rows[name].to_numpy()
    return entries


def _shared(entries: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The entries that repeat an earlier one, and of the rest those that share a key, by key."""
    entries = _with_shared_keys(entries)
    if not len(entries):
        return entries, entries
    from scipy.spatial import KDTree

    # A fourth axis keeps different keys apart.
    groups = np.unique(entries["key"], return_inverse=True)[1]
    points = np.column_stack([vectors(entries["ra"], entries["dec"]), groups])
    distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
    pairs = KDTree(points[distinct]).query_pairs(SAME_PLACE_ARCSEC * ARCSEC, output_type="ndarray")
    first = np.delete(distinct, pairs[:, 1])
    return np.delete(entries, first), _with_shared_keys(entries[first])


def _with_shared_keys(entries: NDArray[Any]) -> NDArray[Any]:
    keys = np.sort(entries["key"])
    shared = entries[np.isin(entries["key"], keys[1:][keys[1:] == keys[:-1]])]
    return np.asarray(shared[np.argsort(shared["key"], kind="stable")])


def _among(rows: Indices, start: int, count: int) -> NDArray[np.bool_]:
    found = np.zeros(count, np.bool_)
    low, high = np.searchsorted(rows, [start, start + count])
    found[rows[low:high] - start] = True
    return found
