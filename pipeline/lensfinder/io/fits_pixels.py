"""Read a box of pixels from a FITS image, fetching and decoding only the rows that it spans."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from fsspec.implementations.local import LocalFileSystem
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.fits_headers import RECORD_BYTES, open_bytes, read_exactly
from lensfinder.storage.files import resolve
from lensfinder.surveys.images.tiles import Box, Plane

# A request to a server or a decoder is best large, and what NumPy works on best stays in cache.
_PIECE_BYTES, _STRIP_BYTES = 16 << 20, 1 << 18
_DTYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_COLUMN_DTYPES = {"P": "2>i4", "Q": "2>i8", "D": ">f8", "E": ">f4", "J": ">i4", "K": ">i8"}
_DITHER_PERIOD = 10_000


class Piece(NamedTuple):
    """Some rows of a box, as the file stores them."""

    rows: slice
    stored: NDArray[Any]
    # Lossy compression turns exact zeros into values up to this far from zero.
    rounding: NDArray[Any] | float = 0.0


def pieces(plane: Plane, box: Box) -> Iterator[Piece]:
    """The box in pieces of bounded size, so that only the caller's array is ever whole."""
    count = max(_STRIP_BYTES // (4 * max(box.shape[1], 1)), 1)
    with open_bytes(plane.url) as stream:
        read = _compressed if plane.compressed else _plain
        for rows, stored, rounding in read(stream, plane, box):
            for start in range(0, len(stored), count):
                part = slice(start, min(start + count, len(stored)))
                yield Piece(
                    slice(rows.start + part.start, rows.start + part.stop),
                    stored[part],
                    rounding[part] if isinstance(rounding, np.ndarray) else rounding,
                )


def physical(plane: Plane, stored: NDArray[Any]) -> NDArray[Any]:
    """Stored values scaled by BSCALE and BZERO, with NaN for BLANK."""
    if stored.dtype.kind == "f" and (plane.scale, plane.zero) == (1, 0):
        return stored
    values: NDArray[np.float64] = stored.astype(np.float64) * plane.scale + plane.zero
    if plane.blank is not None and stored.dtype.kind != "f":
        values[stored == plane.blank] = np.nan
    return values


def _plain(stream: BinaryIO, plane: Plane, box: Box) -> Iterator[Piece]:
    dtype = np.dtype(_DTYPES[plane.bitpix])
    row_bytes = plane.width * dtype.itemsize
    start = plane.data_offset + plane.index * plane.height * row_bytes
    local = isinstance(resolve(plane.url)[0], LocalFileSystem)
    count = max((_STRIP_BYTES if local else _PIECE_BYTES) // row_bytes, 1)
    for row in range(box.y0, box.y1, count):
        rows = min(count, box.y1 - row)
        data = read_exactly(stream, start + row * row_bytes, rows * row_bytes)
        stored = np.frombuffer(data, dtype).reshape(rows, plane.width)[:, box.x0 : box.x1]
        yield Piece(slice(row - box.y0, row - box.y0 + rows), stored)


def _compressed(stream: BinaryIO, plane: Plane, box: Box) -> Iterator[Piece]:
    """astropy would fetch the whole heap, so it is handed a small file of the tiles needed."""
    text = read_exactly(stream, plane.header_offset, plane.data_offset - plane.header_offset)
    header = _layout(text)
    tile_rows, depth = header.get("ZTILE2", 1), header.get("ZTILE3", 1)
    across = math.ceil(plane.width / header.get("ZTILE1", plane.width))
    slab = plane.index // depth * math.ceil(plane.height / tile_rows) * across
    table = np.frombuffer(
        read_exactly(stream, plane.data_offset, header["NAXIS1"] * header["NAXIS2"]),
        _row_dtype(header),
    )
    heap_offset = plane.data_offset + header.pop("THEAP", table.nbytes)
    planes = min(depth, header.get("ZNAXIS3", 1) - plane.index // depth * depth)
    header.update({f"ZNAXIS{n}": planes if n == 3 else 1 for n in range(3, header["ZNAXIS"] + 1)})
    seed = header.get("ZDITHER0", 0)
    count = max(_PIECE_BYTES // (4 * plane.width * tile_rows), 1) * tile_rows
    for row in range(box.y0 // tile_rows * tile_rows, box.y1, count):
        end = min(row + count, math.ceil(box.y1 / tile_rows) * tile_rows, plane.height)
        first = slab + row // tile_rows * across
        tiles = table[first : slab + math.ceil(end / tile_rows) * across].copy()
        heap = _fetch_heap(stream, heap_offset, tiles, header)
        header.update(NAXIS2=len(tiles), ZNAXIS2=end - row, PCOUNT=len(heap))
        header["ZDITHER0"] = (seed + first - 1) % _DITHER_PERIOD + 1
        stored = _decode(header, tiles.tobytes() + heap, plane).reshape(-1, end - row, plane.width)
        wanted = slice(max(box.y0, row) - row, min(box.y1, end) - row)
        yield Piece(
            slice(row + wanted.start - box.y0, row + wanted.stop - box.y0),
            stored[plane.index % depth, wanted, box.x0 : box.x1],
            _rounding(tiles, across, tile_rows, wanted),
        )


def _layout(text: bytes) -> fits.Header:
    """The cards that describe the table and its compression, and none that rescale values."""
    kept = r"(XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|THEAP|TFIELDS|T(TYPE|FORM)\d+|Z(IMAGE|CMPTYPE|"
    kept += r"BITPIX|NAXIS\d*|TILE\d+|NAME\d+|VAL\d+|QUANTIZ|DITHER0|BLANK|SCALE|ZERO)) *="
    cards = (text[at : at + 80].decode("latin-1") for at in range(0, len(text), 80))
    return fits.Header.fromstring("".join(card for card in cards if re.match(kept, card)))


def _row_dtype(header: fits.Header) -> np.dtype[Any]:
    fields = range(1, header["TFIELDS"] + 1)
    codes = {header[f"TTYPE{n}"]: header[f"TFORM{n}"].lstrip("1")[0] for n in fields}
    return np.dtype([(name, _COLUMN_DTYPES.get(code, ">i2")) for name, code in codes.items()])


def _fetch_heap(stream: BinaryIO, offset: int, tiles: NDArray[Any], header: fits.Header) -> bytes:
    """Read the part of the heap that `tiles` point to, and point them at the bytes returned."""
    heap = b""
    for number, name in enumerate(tiles.dtype.names or (), 1):
        if tiles[name].ndim == 2 and (used := tiles[name][:, 0] > 0).any():
            item = header[f"TFORM{number}"].lstrip("1")[1]
            item_bytes = {"B": 1, "I": 2, "J": 4, "E": 4}.get(item, 8)
            lengths, starts = tiles[name][used].astype(np.int64).T
            low, high = int(starts.min()), int((starts + lengths * item_bytes).max())
            tiles[name][:, 1] = np.where(used, tiles[name][:, 1] - low + len(heap), 0)
            heap += read_exactly(stream, offset + low, high - low)
    return heap


def _decode(header: fits.Header, data: bytes, plane: Plane) -> NDArray[Any]:
    headers = (fits.PrimaryHDU().header.tostring() + header.tostring()).encode()
    file = io.BytesIO(headers + data + bytes(-len(data) % RECORD_BYTES))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            with fits.open(file) as hdus:
                return np.asarray(hdus[1].data)
    except MemoryError:
        raise
    except Exception as error:  # The decoders share no error class, and no I/O happens here.
        raise InputError(
            f"{redact(plane.url)}: the compressed pixels of HDU {plane.hdu} are damaged "
            f"({error}). Download the file again."
        ) from error


def _rounding(
    tiles: NDArray[Any], across: int, tile_rows: int, rows: slice
) -> NDArray[Any] | float:
    if "ZSCALE" not in (tiles.dtype.names or ()):
        return 0.0
    lossy = np.where(tiles["COMPRESSED_DATA"][:, 0] > 0, tiles["ZSCALE"], 0)
    steps: NDArray[Any] = np.median(lossy.reshape(-1, across), axis=1).repeat(tile_rows)
    return np.asarray(0.55 * steps[rows, None], np.float32)
