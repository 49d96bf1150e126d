"""Walk the HDUs of a FITS file at any URL with astropy, without reading a pixel."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from astropy.io import fits

from lensfinder.errors import InputError, redact
from lensfinder.io.streams import MAX_UNPACKED_BYTES, open_bytes, parsing

MAX_HEADER_BYTES = 8 << 20
MAX_HDUS = 2000
MAX_SIDE_PX = 200_000
MAX_COMPRESSED_ROWS_PX = 400_000_000
_RECORD_BYTES = 2880


@dataclass(frozen=True)
class Hdu:
    index: int
    offset: int
    header: dict[str, Any]
    """The first value of each keyword. Cards that cannot be parsed are left out."""
    shape: tuple[int, ...]
    """Of the image, slowest axis first; empty for a table."""


def read_hdus(url: str) -> list[Hdu]:
    """Every HDU's header. A file that is shorter than they promise is refused."""
    hdus: list[Hdu] = []
    offset = 0
    with open_bytes(url) as stream:
        if stream.read(6) != b"SIMPLE":
            raise InputError(f"{redact(url)}: not a FITS file; it does not start with 'SIMPLE'.")
        while not hdus or stream.read(8) == b"XTENSION":
            with parsing(f"the header of HDU {len(hdus)}"):
                hdu = open_hdu(stream, offset, url)
                shape = hdu.shape if hdu.is_image and not isinstance(hdu, fits.GroupsHDU) else ()
                hdus.append(Hdu(len(hdus), offset, _values(hdu.header), shape))
                offset += hdu.fileinfo()["datLoc"] + max(hdu.fileinfo()["datSpan"], 0)
            _require_within_limits(hdus[-1], offset, getattr(hdu, "tile_shape", ()), url)
            # The last record is often left unpadded.
            stream.seek(offset - _RECORD_BYTES)
            if not stream.read(_RECORD_BYTES):
                raise EOFError(f"it ends before byte {offset:,}, which its header promises")
    return hdus


def open_hdu(stream: BinaryIO, offset: int, url: str) -> Any:
    """The astropy HDU that starts at `offset`. Call it within `parsing`."""
    view = _HduView(stream, offset, url)
    hdu = fits.open(view, ignore_missing_simple=True)[0]
    view.in_header = False
    return hdu


class _HduView:
    """One HDU of a stream, as a file of its own whose seeks cost nothing.

    Given the whole stream, astropy parses every earlier header to reach an HDU, and seeks to its
    end and back at each read, which unpacks a gzip file anew.
    """

    def __init__(self, stream: BinaryIO, offset: int, url: str) -> None:
        self._stream, self._offset, self._url = stream, offset, url
        self._position = self._furthest = 0
        self.in_header = True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, whence: int = os.SEEK_SET) -> None:
        # astropy takes an end at 0 for an unknown size.
        self._position = position + (self._position if whence == os.SEEK_CUR else 0)

    def read(self, size: int) -> bytes:
        if self.in_header and self._position > self._furthest:
            return b""  # astropy is looking past the data for another HDU
        if self.in_header and self._position > MAX_HEADER_BYTES:
            limit = MAX_HEADER_BYTES >> 20
            raise InputError(f"{redact(self._url)}: a header runs past the limit of {limit} MiB.")
        self._stream.seek(self._offset + self._position)
        data = self._stream.read(size)
        self._position += len(data)
        self._furthest = max(self._furthest, self._position)
        return data


def _values(header: fits.Header) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for card in header.cards:
        with suppress(fits.VerifyError):
            if card.keyword not in ("COMMENT", "HISTORY", ""):
                values.setdefault(card.keyword.upper(), card.value)
    return {key: value for key, value in values.items() if isinstance(value, str | int | float)}


def _require_within_limits(hdu: Hdu, end: int, tile_shape: tuple[int, ...], url: str) -> None:
    where, shape = f"{redact(url)}: HDU {hdu.index}", hdu.shape
    if len(shape) > 1 and max(shape[-2:]) > MAX_SIDE_PX:
        raise InputError(
            f"{where} is {shape[-1]:,} x {shape[-2]:,} pixels, over the limit of "
            f"{MAX_SIDE_PX:,} a side. Split it into tiles."
        )
    if max(end, 4 * math.prod(shape) if len(tile_shape) else 0) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{where} takes the file past the limit of {MAX_UNPACKED_BYTES >> 30} GiB unpacked. "
            "Split it into tiles."
        )
    if len(tile_shape) > 1 and int(tile_shape[-2]) * shape[-1] > MAX_COMPRESSED_ROWS_PX:
        raise InputError(
            f"{where} is compressed in pieces of over {MAX_COMPRESSED_ROWS_PX:,} pixels, which "
            "cannot be decoded in part. Run funpack on it, or compress it again row by row."
        )
    if hdu.index >= MAX_HDUS:
        raise InputError(f"{where} is past the limit of {MAX_HDUS} HDUs. Split the file.")
