"""A folder at any fsspec URL, in which a file is either whole or absent."""

import errno
import hashlib
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from lensfinder.errors import InputError, redact, redact_text
from lensfinder.faults import is_storage_fault
from lensfinder.options import Location as Location

PAGE_BYTES = 4096
# By bucket and endpoint.
_IS_PUBLIC: dict[tuple[str, str | None], bool] = {}


def fingerprint(*parts: Any) -> str:
    """A short digest of JSON values."""
    return checksum(json.dumps(parts, sort_keys=True).encode())


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def safe_name(name: str) -> str:
    """A file name that is readable, unique to `name` and valid on every file system."""
    return f"{re.sub(r'[^A-Za-z0-9_+-]+', '_', name)[-60:]}-{fingerprint(name)[:10]}"


def storage_options(url: Location) -> dict[str, Any]:
    """Like curl, take a web server's password from ~/.netrc, and proxies from the environment."""
    on_web = os.fspath(url).startswith(("http://", "https://"))
    return {"client_kwargs": {"trust_env": True}} if on_web else {}


def resolve(url: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and path of a URL."""
    try:
        # Other processes write here too, so a cached listing would be stale.
        fs, path = fsspec.url_to_fs(
            os.fspath(url), use_listings_cache=False, **storage_options(url)
        )
    except (ImportError, ValueError) as error:
        raise InputError(f"{redact(url)}: {redact_text(str(error))}") from error
    try:
        if "http" in fs.protocol:
            fs.encode_url(path)
    except ValueError:
        raise InputError(
            f"{redact(url)} is not a valid URL. If it has a password, write the punctuation in "
            "that as percent codes, such as %2F for a slash."
        ) from None
    return (_for_bucket(fs, path) if "s3" in fs.protocol else fs), path


def _for_bucket(signed: fsspec.AbstractFileSystem, path: str) -> fsspec.AbstractFileSystem:
    """Go without keys to a bucket that is open to all, if there are none or it refuses them."""
    key = path.partition("/")[0], os.environ.get("AWS_ENDPOINT_URL")
    if key not in _IS_PUBLIC:
        asked = signed
        try:
            _IS_PUBLIC[key] = _refuses(asked, path) and not _refuses(
                asked := _unsigned(signed), path
            )
        except Exception as error:
            if not is_storage_fault(error):
                raise
            return asked  # and the caller meets the fault itself
    return _unsigned(signed) if _IS_PUBLIC[key] else signed


def _unsigned(fs: fsspec.AbstractFileSystem) -> fsspec.AbstractFileSystem:
    return type(fs)(**fs.storage_options | {"anon": True})


def _refuses(fs: fsspec.AbstractFileSystem, path: str) -> bool:
    from botocore.exceptions import NoCredentialsError

    try:
        # `info` would take a refusal of the bucket itself for its absence.
        fs.info(path) if "/" in path else fs.ls(path)
    except FileNotFoundError:
        return False
    except PermissionError, NoCredentialsError:
        return True
    return False


def absolute(url: Location) -> str:
    """`url` in a form that means the same in a process with another working directory."""
    fs, path = resolve(url)
    return path if isinstance(fs, LocalFileSystem) else os.fspath(url).rstrip("/")


def write_file(url: Location, data: bytes | memoryview, *, cached: bool = True) -> None:
    """Replace the file at `url` in one step.

    Unless it is to be `cached`, `data` must start and end on a multiple of `PAGE_BYTES` in memory.
    """
    fs, path = writable(url)
    if not isinstance(fs, LocalFileSystem):
        with _refusals(url):
            fs.pipe_file(path, bytes(data))
        return
    with _renamed_to(Path(path)) as partial:
        if cached or not _written_directly(partial, data):
            partial.write_bytes(data)


@contextmanager
def replacing(url: Location) -> Iterator[BinaryIO]:
    """A file that takes the place of that at `url` when the block ends, unless it fails."""
    fs, path = writable(url)
    if isinstance(fs, LocalFileSystem):
        with _renamed_to(Path(path)) as partial, partial.open("w+b") as file:
            yield file
        return
    # An object store publishes whatever a stream has been given, even after an error.
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/whole", "w+b") as file:
            yield file
        with _refusals(url):
            fs.put_file(file.name, path)


def writable(url: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    fs, path = resolve(url)
    if "http" in fs.protocol:
        raise InputError(
            f"{redact(url)}: a web server can only be read. Write to a folder or an object store."
        )
    return fs, path


@contextmanager
def _refusals(url: Location) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{redact(url)} cannot be written: {redact_text(str(error))}") from error


@contextmanager
def _renamed_to(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _written_directly(path: Path, data: bytes | memoryview) -> bool:
    """Write past the page cache, if the file system can: that takes no copy and evicts no tile."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_DIRECT", 0), 0o666)

    try:
        with open(path, "wb", buffering=0, opener=opener) as file:
            return file.write(data) == len(data)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
            raise
        return False


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return bytes(sink.getvalue())


def from_parquet(data: bytes, columns: list[str] | None = None) -> pa.Table:
    """Read those of `columns` that the file has."""
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


class Folder:
    """Files addressed by relative name. It pickles as its URL."""

    def __init__(self, url: Location) -> None:
        self.url = absolute(url)
        self.fs, self.path = resolve(self.url)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)

    def __str__(self) -> str:
        return redact(self.url)

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def exists(self, name: str) -> bool:
        path = f"{self.path}/{name}"
        return os.path.lexists(path) if self.is_local else bool(self.fs.exists(path))

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file(f"{self.path}/{name}"))

    def read_if_present(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError, NotADirectoryError:
            return None

    def write(self, name: str, data: bytes | str) -> None:
        write_file(f"{self.url}/{name}", data.encode() if isinstance(data, str) else data)

    def names(self) -> list[str]:
        """The files and folders directly inside."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def sizes(self) -> dict[str, int]:
        """The size in bytes of every file below, by relative name."""
        found = self.fs.find(self.path, detail=True)
        return {path[len(self.path) + 1 :]: info["size"] for path, info in found.items()}

    def holds(self, sizes: dict[str, int]) -> bool:
        """Whether these files are all there, at these sizes."""
        try:
            return list(self.fs.sizes([f"{self.path}/{n}" for n in sizes])) == list(sizes.values())
        except FileNotFoundError:
            return False

    def remove(self, name: str) -> None:
        """Delete a file or a folder, if it is there."""
        path = f"{self.path}/{name}"
        if self.is_local and os.path.islink(path):
            os.unlink(path)
        # `rm` would read brackets in the path as a glob pattern.
        for file in self.fs.find(path):
            self.fs.rm_file(file)
        if self.is_local:
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)
