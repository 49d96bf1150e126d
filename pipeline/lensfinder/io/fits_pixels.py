"""Read rows of a FITS image with astropy, fetching and decoding no others."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray
from pydantic import ConfigDict

from lensfinder.io.fits_headers import open_hdu
from lensfinder.io.streams import READ_AHEAD_BYTES, open_bytes, parsing
from lensfinder.records import Record

# What NumPy works on best stays in cache, and a request to a server is best large.
_SECTION_PX, _REQUEST_BYTES = 1 << 17, 16 << 20


class Plane(Record):
    """Where a two-dimensional array lies in a file."""

    # Runs of release 0.1.0 also store how its values are encoded.
    model_config = ConfigDict(extra="ignore")

    url: str
    hdu: int
    width: int
    height: int
    index: int = 0  # in a cube
    header_offset: int = 0


class Section(NamedTuple):
    """Whole rows of a plane, in linear units and with NaN for BLANK."""

    rows: slice
    """Counted from the first row that was asked for."""
    values: NDArray[Any]
    rounding: NDArray[Any] | float
    """Lossy compression turns exact zeros into values up to this far from zero."""


def sections(plane: Plane, start: int, stop: int) -> Iterator[Section]:
    """The rows from `start` to `stop` a few at a time, so that only the caller's array is whole."""
    request = min(max((stop - start) * plane.width, READ_AHEAD_BYTES), _REQUEST_BYTES)
    what = f"the pixels of HDU {plane.hdu}"
    with open_bytes(plane.url, request) as stream:
        with parsing(what):
            hdu = open_hdu(stream, plane.header_offset, plane.url)
            leading = np.unravel_index(plane.index, hdu.shape[:-2]) if hdu.shape[:-2] else ()
            rounding = _rounding(hdu, leading)
        # Decoding is dear to start, and sections end where its tiles do, so none is done twice.
        packed = isinstance(hdu, fits.CompImageHDU)
        size_px, tile_rows = (
            (8 * _SECTION_PX, int(hdu.tile_shape[-2])) if packed else (_SECTION_PX, 1)
        )
        step = max(size_px // (plane.width * tile_rows), 1) * tile_rows
        for low, high in pairwise([start, *range(start // step * step + step, stop, step), stop]):
            with parsing(what):
                values = hdu.section[*leading, low:high, :]
            rows = slice(low - start, high - start)
            if "BSOFTEN" in hdu.header and "BOFFSET" in hdu.header:
                # Pan-STARRS stores the asinh of its stacks (Waters et al. 2020).
                linear = 2 * hdu.header["BSOFTEN"] * np.sinh(0.4 * np.log(10) * values)
                yield Section(rows, hdu.header["BOFFSET"] + linear, 0.0)
                continue
            yield Section(rows, values, 0.0 if rounding is None else rounding[low:high])


def _rounding(hdu: Any, leading: tuple[Any, ...]) -> NDArray[np.float32] | None:
    """Just over half the quantisation step of each row, as a column."""
    if not isinstance(hdu, fits.CompImageHDU) or "ZSCALE" not in hdu.compressed_data.names:
        return None
    tiles, tile_shape = np.array(hdu.compressed_data), np.array(hdu.tile_shape)
    lossy = np.where(tiles["COMPRESSED_DATA"][:, 0] > 0, tiles["ZSCALE"], 0)
    steps = lossy.reshape(-(-np.array(hdu.shape) // tile_shape))
    steps = steps[tuple(index // side for index, side in zip(leading, tile_shape, strict=False))]
    return np.asarray(0.55 * np.median(steps, axis=1).repeat(tile_shape[-2])[:, None], np.float32)
