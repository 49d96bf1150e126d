"""Open a FITS file at any URL and walk its headers, without reading a pixel."""

import bz2
import gzip
import math
import os
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from fsspec.implementations.local import LocalFileSystem

from lensfinder.errors import InputError, redact
from lensfinder.faults import raise_unless_missing
from lensfinder.storage.files import resolve

RECORD_BYTES = 2880
MAX_HEADER_BYTES = 8 << 20
MAX_HDUS = 2000
MAX_SIDE_PX = 200_000
MAX_TILE_ROW_PX = 400_000_000
MAX_UNPACKED_BYTES = 64 << 30

# s3fs would otherwise fetch 50 MiB to read one header.
_READ_AHEAD_BYTES = 256 << 10
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open}


@dataclass(frozen=True)
class Hdu:
    index: int
    header: dict[str, Any]
    header_offset: int
    data_offset: int

    @property
    def is_compressed(self) -> bool:
        return self.header.get("ZIMAGE") is True

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the image, slowest axis first; empty for a table."""
        if not self.is_compressed and self.header.get("XTENSION", "IMAGE") != "IMAGE":
            return ()
        return _axes(self.header, "ZNAXIS" if self.is_compressed else "NAXIS")


@contextmanager
def open_bytes(url: str) -> Iterator[BinaryIO]:
    """A seekable stream of the file's bytes, unpacked if it is gzip or bzip2."""
    fs, path = resolve(url)
    local = isinstance(fs, LocalFileSystem)
    try:
        with (
            open(path, "rb") if local else fs.open(path, block_size=_READ_AHEAD_BYTES) as opened,
            ExitStack() as stack,
        ):
            stream = opened
            # Simple web servers send only whole files.
            if url.startswith("http") and not _serves_ranges(opened):
                stream = _downloaded(fs, path, stack.enter_context(tempfile.TemporaryFile()))
            unpack = _UNPACKERS.get(stream.read(3))
            stream.seek(0)
            yield stack.enter_context(unpack(stream)) if unpack else stream
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise_unless_missing(error)
        raise InputError(f"{redact(url)}: cannot be opened ({type(error).__name__}).") from error
    except (EOFError, zlib.error, OSError) as error:
        # bz2 signals damage with a plain OSError; any other is the network's or the disk's.
        damaged = isinstance(error, gzip.BadGzipFile) or str(error) == "Invalid data stream"
        if isinstance(error, OSError) and not damaged:
            raise
        raise InputError(
            f"{redact(url)}: the file is truncated or damaged ({error}). Download it again."
        ) from error


def read_exactly(stream: BinaryIO, offset: int, size: int) -> bytes:
    stream.seek(offset)
    data = stream.read(size)
    if len(data) < size:
        raise EOFError(f"it ends before byte {offset + size:,}, which its header promises")
    return data


def read_hdus(url: str) -> list[Hdu]:
    """Every HDU's header. A file that is shorter than they promise is refused."""
    hdus: list[Hdu] = []
    offset = 0
    with open_bytes(url) as stream:
        while text := _header_text(stream, offset, url):
            hdu = Hdu(len(hdus), parse_header(text), offset, offset + len(text))
            size = _data_bytes(hdu, url)
            if size:
                read_exactly(stream, hdu.data_offset + size - 1, 1)
            hdus.append(hdu)
            offset = hdu.data_offset + math.ceil(size / RECORD_BYTES) * RECORD_BYTES
    if not hdus:
        raise InputError(f"{redact(url)}: not a FITS file; it does not start with 'SIMPLE'.")
    return hdus


def parse_header(text: bytes) -> dict[str, Any]:
    """The first value of each keyword. Cards that cannot be parsed are left out."""
    values: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        for card in fits.Header.fromstring(text).cards:
            try:
                if card.keyword not in ("COMMENT", "HISTORY", ""):
                    values.setdefault(card.keyword.upper(), card.value)
            except fits.VerifyError:
                continue
    return {key: value for key, value in values.items() if isinstance(value, str | int | float)}


def _serves_ranges(stream: Any) -> bool:
    try:
        stream.seek(-1, os.SEEK_END)
        stream.read(1)
        stream.seek(0)
    except ValueError:
        return False
    return True


def _downloaded(fs: Any, path: str, file: Any) -> Any:
    with fs.open(path, block_size=0) as source:
        while file.tell() < MAX_UNPACKED_BYTES and (data := source.read(_READ_AHEAD_BYTES)):
            file.write(data)
    file.seek(0)
    return file


def _header_text(stream: BinaryIO, offset: int, url: str) -> bytes:
    stream.seek(offset)
    records = [stream.read(RECORD_BYTES)]
    if not records[0].startswith(b"XTENSION" if offset else b"SIMPLE"):
        return b""
    while len(records[-1]) == RECORD_BYTES:
        if any(records[-1].startswith(b"END     ", at) for at in range(0, RECORD_BYTES, 80)):
            return b"".join(records)
        if len(records) * RECORD_BYTES > MAX_HEADER_BYTES:
            raise InputError(
                f"{redact(url)}: a header runs past the limit of {MAX_HEADER_BYTES >> 20} MiB."
            )
        records.append(stream.read(RECORD_BYTES))
    raise EOFError("it ends inside a header")


def _axes(header: dict[str, Any], keyword: str) -> tuple[int, ...]:
    return tuple(header[f"{keyword}{axis}"] for axis in range(header[keyword], 0, -1))


def _data_bytes(hdu: Hdu, url: str) -> int:
    where = f"{redact(url)}: HDU {hdu.index}"
    try:
        axes, shape, bits = _axes(hdu.header, "NAXIS"), hdu.shape, hdu.header["BITPIX"]
        lengths = [*axes, *shape, hdu.header.get("PCOUNT", 0)]
        if bits not in (8, 16, 32, 64, -32, -64) or any(n < 0 or n != int(n) for n in lengths):
            raise TypeError
    except (KeyError, TypeError) as error:
        raise InputError(f"{where} has no valid BITPIX and NAXIS cards; it is damaged.") from error
    size = int(abs(bits) // 8 * (math.prod(axes) + lengths[-1])) if axes else 0
    if len(shape) > 1 and max(shape[-2:]) > MAX_SIDE_PX:
        raise InputError(
            f"{where} is {shape[-1]:,} x {shape[-2]:,} pixels, over the limit of "
            f"{MAX_SIDE_PX:,} a side. Split it into tiles."
        )
    if hdu.data_offset + max(size, 4 * math.prod(shape) * hdu.is_compressed) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{where} takes the file past the limit of {MAX_UNPACKED_BYTES >> 30} GiB unpacked. "
            "Split it into tiles."
        )
    if hdu.is_compressed and hdu.header.get("ZTILE2", 1) * shape[-1] > MAX_TILE_ROW_PX:
        raise InputError(
            f"{where} is compressed in pieces of over {MAX_TILE_ROW_PX:,} pixels, which cannot be "
            "decoded in part. Run funpack on it, or compress it again row by row."
        )
    if hdu.index >= MAX_HDUS:
        raise InputError(f"{where} is past the limit of {MAX_HDUS} HDUs. Split the file.")
    return size
