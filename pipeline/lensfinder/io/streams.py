"""The bytes of a file at any URL, unpacked if it is gzip or bzip2."""

import os
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader
from typing import Any, BinaryIO

from astropy.utils.exceptions import AstropyWarning
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem

from lensfinder.errors import InputError, redact
from lensfinder.faults import is_storage_fault, raise_unless_missing
from lensfinder.io.files import resolve

MAX_UNPACKED_BYTES = 64 << 30
# s3fs would otherwise fetch 50 MiB to read one header.
READ_AHEAD_BYTES = 256 << 10
# By their first bytes, since browsers unpack files without renaming them.
_CODECS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2"}


@contextmanager
def open_bytes(url: str, read_ahead: int = READ_AHEAD_BYTES) -> Iterator[BinaryIO]:
    """A seekable stream. An `EOFError` within the block is reported as damage to the file."""
    fs, path = resolve(url)
    local = isinstance(fs, LocalFileSystem)
    try:
        with ExitStack() as stack:
            opener = partial(open, mode="rb") if local else partial(fs.open, block_size=read_ahead)
            stream: Any = stack.enter_context(opener(path))
            if url.startswith("http") and not _serves_ranges(stream):
                whole = stack.enter_context(fs.open(path, block_size=0))
                stream = stack.enter_context(_copied(whole))
            codec = _CODECS.get(stream.read(3))
            stream.seek(0)
            yield stack.enter_context(compr[codec](stream, mode="rb")) if codec else stream
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise_unless_missing(error)
        raise InputError(f"{redact(url)}: cannot be opened ({type(error).__name__}).") from error
    except (EOFError, zlib.error, OSError) as error:
        if is_storage_fault(error):
            raise
        raise InputError(
            f"{redact(url)}: the file is truncated or damaged ({error}). Download it again."
        ) from error


@contextmanager
def local_path(url: str) -> Iterator[str]:
    """A path that can be memory-mapped: the file's own, or that of a temporary unpacked copy."""
    with open_bytes(url) as stream:
        if isinstance(stream, BufferedReader):
            yield stream.name
        else:
            with _copied(stream) as copy:
                yield copy.name


@contextmanager
def parsing(part: str) -> Iterator[None]:
    """Within `open_bytes`: a parser's errors, which share no class, are damage to `part`."""
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            yield
    except Exception as error:
        if isinstance(error, InputError | MemoryError) or is_storage_fault(error):
            raise
        raise EOFError(f"{part} cannot be read: {error}") from error


def _serves_ranges(stream: BinaryIO) -> bool:
    try:
        stream.seek(-1, os.SEEK_END)
        stream.read(1)
        stream.seek(0)
    except ValueError:
        return False
    return True


@contextmanager
def _copied(stream: BinaryIO) -> Iterator[Any]:
    with tempfile.NamedTemporaryFile() as file:
        while file.tell() < MAX_UNPACKED_BYTES and (data := stream.read(16 << 20)):
            file.write(data)
        file.seek(0)
        yield file
