"""The named arrays in an npy, HDF5 or Zarr file, read only where they are sliced."""

import mmap
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.faults import is_storage_fault
from lensfinder.io.files import Folder, Location
from lensfinder.io.globbing import base_name
from lensfinder.io.streams import local_path, open_bytes

ARRAY_SUFFIX = re.compile(r"\.(npy|h5|hdf5?|zarr)$", re.IGNORECASE)
_FORMATS = {"npy": "npy", "h5": "HDF5", "hdf": "HDF5", "hdf5": "HDF5"}

Contents = tuple[dict[str, Any], dict[str, Any]]


@contextmanager
def open_arrays(url: str) -> Iterator[Contents]:
    """The arrays by name, and the file's attributes. A lone array is named `pixels`."""
    kind = _FORMATS.get(base_name(url).rpartition(".")[2].lower(), "Zarr")
    with ExitStack() as stack:
        try:
            contents = _contents(url, kind, stack)
        except (ValueError, OSError) as error:
            if is_storage_fault(error):
                raise
            raise InputError(f"{redact(url)}: cannot be read as {kind} ({error}).") from error
        yield contents


def read_rows(array: Any, rows: slice) -> NDArray[Any]:
    """A copy of `array[rows]`. Of a memory-mapped file, no page stays resident."""
    values = np.array(array[rows])
    if isinstance(mapped := getattr(array, "base", None), mmap.mmap):
        mapped.madvise(mmap.MADV_DONTNEED)
    return values


def _contents(url: str, kind: str, stack: ExitStack) -> Contents:
    if kind == "npy":
        path = stack.enter_context(local_path(url))
        return {"pixels": np.lib.format.open_memmap(path, "r")}, {}
    if kind == "HDF5":
        import h5py

        file = stack.enter_context(h5py.File(stack.enter_context(open_bytes(url))))
        names: list[str] = []
        file.visit(names.append)
        return {n: file[n] for n in names if isinstance(file[n], h5py.Dataset)}, dict(file.attrs)
    import zarr

    node = zarr.open(zarr_store(url), mode="r")
    arrays = dict(node.arrays()) if isinstance(node, zarr.Group) else {"pixels": node}
    return arrays, dict(node.attrs)


def zarr_store(url: Location, *, read_only: bool = True) -> Any:
    """Give Zarr the connections that all else uses. It would open its own, and never close them."""
    if (folder := Folder(url)).is_local:
        return folder.path
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore

    wrapped = AsyncFileSystemWrapper(folder.fs, asynchronous=True)
    return FsspecStore(wrapped, read_only=read_only, path=folder.path)
