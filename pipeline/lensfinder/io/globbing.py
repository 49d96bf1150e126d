"""Expand the paths, folders, globs and URLs that a user gives into files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from fsspec.implementations.local import LocalFileSystem

from lensfinder.errors import InputError, redact
from lensfinder.faults import raise_unless_missing
from lensfinder.io.files import fingerprint, resolve
from lensfinder.options import Locations as Locations

_CHANGE_KEYS = (
    "ETag", "etag", "md5Hash", "mtime", "LastModified", "Last-Modified", "last_modified", "created",
)  # fmt: skip


@dataclass(frozen=True)
class Listed:
    url: str
    # The folder of the file, from the folder or glob in which it was found.
    relative_folder: str
    size_bytes: int
    version: str
    named_outright: bool
    # Changes whenever the file is replaced, even by one of the same size and time; or is empty.
    identity: str

    @property
    def name(self) -> str:
        return base_name(self.url)


def base_name(url: str) -> str:
    return plain_path(url).rpartition("/")[2]


def plain_path(url: str) -> str:
    """A web address without its query and its percent-encoding; any other as it is."""
    return unquote(url.partition("?")[0]) if _on_web(url) else url


def _on_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def files_fingerprint(files: list[Listed]) -> str:
    """Of names, sizes and times. It is stored in runs, so web names stay encoded."""
    paths = [file.url.partition("?")[0] if _on_web(file.url) else file.url for file in files]
    return fingerprint(
        [(p.rpartition("/")[2], f.size_bytes, f.version) for p, f in zip(paths, files, strict=True)]
    )


def files_origin(files: list[Listed]) -> str:
    """The same only for the same files in the same place. Empty if their storage cannot tell."""
    known = all(file.identity for file in files)
    return fingerprint([(redact(file.url), file.identity) for file in files]) if known else ""


def as_list(locations: Locations | None) -> list[str]:
    if isinstance(locations, str | os.PathLike):
        return [os.fspath(locations)]
    return [os.fspath(location) for location in locations or ()]


def list_files(locations: Locations) -> list[Listed]:
    """Every file once, in order of URL. Hidden files and run folders are passed over."""
    found: dict[str, Listed] = {}
    for location in as_list(locations):
        try:
            files = list(_expand(location))
        except PermissionError as error:
            raise InputError(f"{redact(location)}: permission to read it was refused.") from error
        if not files:
            raise InputError(
                f"{redact(location)}: no such file, and no folder or pattern that holds any. "
                "Check the path."
            )
        for file in files:
            if file.named_outright or file.url not in found:
                found[file.url] = file
    return [found[url] for url in sorted(found)]


def _expand(location: str) -> Iterator[Listed]:
    fs, path = resolve(location)
    local = isinstance(fs, LocalFileSystem)

    def listed(found: str, info: dict[str, Any], root: str | None) -> Listed:
        if local and info.get("islink") and os.path.exists(found):
            info = fs.info(os.path.realpath(found))
        elif not local and info.get("size") is None:
            info = fs.info(found)
        url = found if local else location if root is None else fs.unstrip_protocol(found)
        folder = "" if root is None else found[len(root) :].rpartition("/")[0].strip("/")
        version = next((str(info[key]) for key in _CHANGE_KEYS if key in info), "")
        # A web server's time of change counts whole seconds, and survives a copy.
        identity = info.get("ETag", "") if _on_web(url) else version
        identity += f" {info.get('ino')} {info.get('created')}" if local else ""
        folder = unquote(folder) if _on_web(url) else folder
        return Listed(url, folder, info.get("size") or 0, version, root is None, identity)

    try:
        info = fs.info(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise_unless_missing(error)
        info = None
    if info and info.get("mimetype") == "text/html" and "." not in base_name(path)[-5:]:
        # A web server's listing of a folder.
        info, path = None, f"{path.rstrip('/')}/*"
    if info and info["type"] != "directory":
        yield listed(path, info, None)
        return
    root = path if info else re.split(r"[*?\[]", path)[0].rpartition("/")[0]
    matches = {path: {"type": "directory"}} if info else fs.glob(path, detail=True)
    for match, details in matches.items():
        if details["type"] == "directory" or (local and os.path.isdir(match)):
            yield from (listed(*file, root) for file in _below(fs, match))
        elif not base_name(match).startswith("."):
            yield listed(match, details, root)


def _below(fs: Any, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    files: dict[str, dict[str, Any]] = {}
    if isinstance(fs, LocalFileSystem):
        # Surveys are often laid out as links to folders elsewhere, which fsspec does not enter.
        seen = set()
        for parent, folders, names in os.walk(folder, followlinks=True):
            seen.add(os.path.realpath(parent))
            folders[:] = [f for f in folders if os.path.realpath(f"{parent}/{f}") not in seen]
            if "run.json" in names and parent != folder:
                folders.clear()
                continue
            paths = [f"{parent}/{name}" for name in names]
            files |= {p: fs.info(p) if os.path.exists(p) else {} for p in paths}
    else:
        files = fs.find(folder, detail=True)
    runs = tuple(p.removesuffix("run.json") for p in files if p.endswith("/run.json"))
    runs = tuple(run for run in runs if len(run) > len(folder) + 1)
    for path, info in files.items():
        if "/." not in path[len(folder) :] and not path.startswith(runs):
            yield path, info
