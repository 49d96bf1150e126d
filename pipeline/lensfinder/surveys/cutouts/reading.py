"""Ready-made cutouts in FITS, npy, HDF5 or Zarr, as stamps that a model can score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lensfinder.errors import redact
from lensfinder.flags import Flag
from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.surveys.cutouts.stacks import Stack, open_stack
from lensfinder.surveys.images.band_choice import BandChoice, choose_bands
from lensfinder.surveys.images.band_pixels import blank_fill_values, blank_zeros, read_band
from lensfinder.surveys.images.cutting import CutStamps, cut_at, cut_middles
from lensfinder.surveys.images.tiles import Box, Image
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Pixels

_READ_PX = 8_000_000
_SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "index": pa.int64(),
        "id": pa.string(),
        "ra": pa.float64(),
        "dec": pa.float64(),
        "bands": pa.string(),
        "valid_fraction": pa.float32(),
        "flags": pa.int32(),
    }
)


@dataclass(frozen=True)
class CutoutBatch:
    # file, index (in that file), id (null if none), ra, dec, bands (those used), valid_fraction,
    # flags
    rows: pa.Table
    # (N, model band, 101, 101); an absent band is all NaN
    pixels: Pixels


def read_cutouts(
    files: Sequence[CutoutFile],
    *,
    model_bands: Sequence[str],
    pixel_scale_arcsec: float,
    pixel_scale_range_arcsec: tuple[float, float],
    batch_size: int = 256,
) -> Iterator[CutoutBatch]:
    """Stream the middle of each cutout at the model's scale, padded with NaN, in order."""
    choices = [
        choose_bands(
            f.tile, model_bands=model_bands, pixel_scale_range_arcsec=pixel_scale_range_arcsec
        )
        for f in files
    ]
    held: list[CutoutBatch] = []
    for file, choice in zip(files, choices, strict=True):
        read = _from_stack if file.options else _from_fits
        for cut, columns in read(file, choice, pixel_scale_arcsec, batch_size):
            held.append(_batch(file, choice, cut, columns, model_bands))
            if sum(len(part.pixels) for part in held) >= batch_size:
                yield _joined(held)
                held = []
    if held:
        yield _joined(held)


def _joined(parts: list[CutoutBatch]) -> CutoutBatch:
    if len(parts) == 1:
        return parts[0]
    rows = pa.concat_tables([part.rows for part in parts]).combine_chunks()
    return CutoutBatch(rows, np.concatenate([part.pixels for part in parts]))


def _batch(
    file: CutoutFile,
    choice: BandChoice,
    cut: CutStamps,
    columns: dict[str, Any],
    bands: Sequence[str],
) -> CutoutBatch:
    count = len(cut.pixels)
    pixels = np.full((count, len(bands), STAMP_PX, STAMP_PX), np.nan, np.float32)
    pixels[:, [list(bands).index(band) for band in choice.used]] = cut.pixels
    rows: dict[str, Any] = {
        "file": [redact(file.tile.image(choice.reference).plane.url)] * count,
        "index": [file.first_index] * count,
        "id": [None] * count,
        "ra": cut.wcs[:, 0],
        "dec": cut.wcs[:, 1],
        "bands": [",".join(choice.used.values())] * count,
        "valid_fraction": cut.valid_fraction,
    } | columns
    rows["flags"] = cut.flags | np.isnan(rows["ra"]) * np.int32(Flag.NO_WCS)
    return CutoutBatch(pa.table(rows, _SCHEMA), pixels)


def _from_fits(
    file: CutoutFile, choice: BandChoice, scale: float, batch_size: int
) -> Iterator[tuple[CutStamps, dict[str, Any]]]:
    bands = []
    for image in map(file.tile.image, choice.used.values()):
        # Only the middle of a large image is read; room is left for a band that is off centre.
        grid = image.grid
        half = int(4 * STAMP_PX * scale / grid.pixel_scale_arcsec)
        bands.append(read_band(image, Box.middle(grid, half)))
    grid = file.tile.image(choice.reference).grid
    x, y = np.array([[grid.width - 1], [grid.height - 1]]) / 2
    yield cut_at(bands, grid, x=x, y=y, pixel_scale_arcsec=scale), {}


def _from_stack(
    file: CutoutFile, choice: BandChoice, scale: float, batch_size: int
) -> Iterator[tuple[CutStamps, dict[str, Any]]]:
    images = [file.tile.image(band) for band in choice.used.values()]
    grid = images[0].grid
    step = min(max(_READ_PX // (grid.width * grid.height), 1), batch_size)
    with open_stack(images[0].plane.url, file.options or SurveyOptions()) as stack:
        for start in range(0, file.count, step):
            rows = slice(start, min(start + step, file.count))
            planes = stack_planes(stack, images, rows)
            yield cut_middles(planes, grid, pixel_scale_arcsec=scale), _stack_columns(stack, rows)


def stack_planes(stack: Stack, images: Sequence[Image], rows: slice) -> Pixels:
    """(object, band, y, x), with NaN where there is no data."""
    planes = stack.read(rows).take([image.plane.index for image in images], axis=1)
    each = planes.reshape(-1, *planes.shape[2:])
    for plane in each:
        blank_zeros(plane, plane == 0)
    blank_fill_values(each, images[0].blank_value)
    return planes


def _stack_columns(stack: Stack, rows: slice) -> dict[str, Any]:
    columns: dict[str, Any] = {"index": np.arange(rows.start, rows.stop)}
    if (ids := stack.ids(rows)) is not None:
        columns["id"] = [i.decode() if isinstance(i, bytes) else str(i) for i in ids.tolist()]
    wcs = stack.column(("wcs",), rows)
    for axis, name in enumerate(("ra", "dec")):
        values = stack.column((name,), rows) if wcs is None else wcs[:, axis]
        if values is not None:
            columns[name] = values.astype(np.float64)
    return columns
