"""Give Zarr the connections that all else uses. It would open its own, and never close them."""

from typing import Any

from lensfinder.storage.files import Folder, Location


def zarr_store(url: Location, *, read_only: bool = True) -> Any:
    if (folder := Folder(url)).is_local:
        return folder.path
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore

    wrapped = AsyncFileSystemWrapper(folder.fs, asynchronous=True)
    return FsspecStore(wrapped, read_only=read_only, path=folder.path)
