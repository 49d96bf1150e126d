"""Where a path really leads, through links, `..` and other spellings of the same place."""

import glob
import os
import posixpath
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from fsspec.core import split_protocol

from lensfinder.errors import InputError
from lensfinder.io.files import Folder, Location, absolute, resolve, writable


def real_folder(url: Location) -> Folder:
    """Without links and `..`, behind which a file could hide until a missing folder is made."""
    folder = Folder(url)
    return Folder(os.path.realpath(folder.path)) if folder.is_local else folder


def folder_and_name(url: Location) -> tuple[str, str]:
    """The folder of a file, and its name."""
    folder, _, name = absolute(url).rpartition("/")
    return folder or "/", name


def require_writable(folder: Folder) -> None:
    writable(folder.url)
    if folder.is_local:
        path = Path(folder.path)
        nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, where a folder is needed. Write elsewhere.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} cannot be written: permission was refused.")


def find_input(
    folder: Folder, names: Sequence[str], inputs: Iterable[Location | None]
) -> str | None:
    """The first of `names` in `folder` that is one of `inputs`, or holds one.

    An input may be a pattern. One that ends in a slash stands for everything in that folder.
    """
    own: dict[Hashable, str] = {}
    above: dict[Hashable, str] = {}
    for name in names:
        itself, *parents = _lineage(f"{folder.path}/{name}", folder.is_local)
        own[itself] = name
        above |= dict.fromkeys(parents, name)
    for url in (os.fspath(given) for given in inputs if given):
        for path in _paths_beside(folder, url):
            lineage = _lineage(path, folder.is_local)
            if url.endswith("/") and lineage[0] in above:
                return above[lineage[0]]
            if found := next((own[place] for place in lineage if place in own), None):
                return found
    return None


def _paths_beside(folder: Folder, url: str) -> list[str]:
    """The paths that `url` stands for, if it is on the same kind of storage as `folder`."""
    protocols = [folder.fs.protocol] if isinstance(folder.fs.protocol, str) else folder.fs.protocol
    # In a chain such as simplecache::s3://..., the last part says where the file is.
    url = url.rpartition("::")[2]
    if (split_protocol(url)[0] or "file") not in protocols:
        return []
    path = resolve(url)[1]
    return [path, *(folder.fs.glob(path) if glob.has_magic(path) else ())]


def _lineage(path: str, local: bool) -> list[Hashable]:
    """What identifies `path`, and each folder above it."""
    real = PurePosixPath(os.path.realpath(path) if local else posixpath.normpath(path))
    return [_inode(place) if local else place for place in (real, *real.parents)]


def _inode(path: PurePosixPath) -> Hashable:
    """It is the same through a hard link, a second mount, or another letter case on a Mac."""
    with suppress(OSError):
        found = os.stat(path)
        return (found.st_dev, found.st_ino) if found.st_ino else path
    return path
