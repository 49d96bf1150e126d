"""Cut aligned stamps of every band at the model's pixel scale, each with its own WCS."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.flags import Flag
from lensfinder.surveys.images.band_pixels import BandPixels
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.images.grids import Grid
from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Floats, Indices, Pixels, Placement, nearest, reach_px

if TYPE_CHECKING:
    from lensfinder_core.blocks import DeviceBlock, Measured

# Resampling costs time and blurs a little, so a scale this close to the model's is left alone.
_SCALE_TOLERANCE = 0.011
_HALF_PX = STAMP_PX // 2


@dataclass(frozen=True)
class CutStamps:
    pixels: Pixels  # (N, band, 101, 101)
    wcs: Floats  # (N, 8): ra, dec, crpix1, crpix2, cd1_1, cd1_2, cd2_1, cd2_2
    valid_fraction: Pixels
    flags: NDArray[np.int32]


@dataclass(frozen=True)
class Located:
    """Stamps that are yet to be cut: all that can be known of them without their pixels."""

    placements: list[Placement]
    wcs: Floats
    past_edge: NDArray[np.bool_]
    inner: NDArray[np.bool_]

    def send(self, device: str) -> DeviceBlock:
        # Commands that cut nothing are spared the seconds that PyTorch takes to import.
        from lensfinder_core.blocks import DeviceBlock

        return DeviceBlock(self.placements, self.inner, device)

    def flags(self, rows: Indices, measured: Measured) -> NDArray[np.int32]:
        flags = self.past_edge[rows] * Flag.EDGE.value | measured.masked * Flag.MASKED.value
        return flags.astype(np.int32)

    def cut(self) -> CutStamps:
        rows = np.arange(len(self.wcs))
        made = self.send("cpu").measured(rows)
        return CutStamps(made.pixels.numpy(), self.wcs, made.valid_fraction, self.flags(rows, made))


def cut_stamps(images: BlockImages, objects: pa.Table) -> CutStamps:
    return locate_objects(images, objects).cut()


def locate_objects(images: BlockImages, objects: pa.Table) -> Located:
    """Stamps of rows from `find_objects`. They keep the orientation of the reference band."""
    x, y = objects["x"].to_numpy(), objects["y"].to_numpy()
    bands = list(images.bands.values())
    return locate(bands, images.grid, x=x, y=y, pixel_scale_arcsec=images.stamp_scale_arcsec)


def stamp_step(grid: Grid, pixel_scale_arcsec: float) -> tuple[float, float]:
    """How many of the grid's pixels one pixel of a stamp spans, in x and in y."""
    step = pixel_scale_arcsec / (3600 * np.linalg.norm(grid.matrix, axis=0))
    if np.abs(step - 1).max() <= _SCALE_TOLERANCE:
        return 1.0, 1.0
    return round(float(step[0]), 5), round(float(step[1]), 5)


def cut_at(
    bands: list[BandPixels], grid: Grid, *, x: Floats, y: Floats, pixel_scale_arcsec: float
) -> CutStamps:
    """Stamps centred on positions of `grid`: exactly, or on the nearest pixel if it is copied."""
    return locate(bands, grid, x=x, y=y, pixel_scale_arcsec=pixel_scale_arcsec).cut()


def locate(
    bands: list[BandPixels], grid: Grid, *, x: Floats, y: Floats, pixel_scale_arcsec: float
) -> Located:
    step = stamp_step(grid, pixel_scale_arcsec)
    if step == (1.0, 1.0):
        x, y = nearest(x).astype(np.float64), nearest(y).astype(np.float64)
    ra, dec, local = grid.local_tangents(x=x, y=y)
    cd, placements = local * step, []
    for band in bands:
        own = band.image.grid
        if own.same_as(grid):
            at, usual = (x, y), step
            matrices = np.broadcast_to(np.diag(step), cd.shape)
        else:
            at, matrices, usual = _mapped(own, ra, dec, cd, np.multiply(grid.matrix, step))
        column, row = at[0] - band.box.x0, at[1] - band.box.y0
        placements.append(Placement(band.pixels, column, row, matrices, usual))
    if not grid.on_sky:
        ra = dec = np.full(len(x), np.nan)
    centre = np.full(len(x), _HALF_PX + 1.0)
    wcs = np.column_stack([ra, dec, centre, centre, cd.reshape(-1, 4)])
    return Located(placements, wcs, *_rims(grid, x, y, step))


def cut_middles(planes: Pixels, grid: Grid, *, pixel_scale_arcsec: float) -> CutStamps:
    """Stamps of the middles of (N, band, y, x) cutouts that all have the plain grid `grid`."""
    step = stamp_step(grid, pixel_scale_arcsec)
    count, band_count, height, width = planes.shape
    x, y = (width // 2, height // 2) if step == (1.0, 1.0) else ((width - 1) / 2, (height - 1) / 2)
    columns, rows = np.full(count, float(x)), np.full(count, float(y))
    # Laid one above another with blank rows between, a band's planes are one image to cut from.
    gap = max(reach_px(step[1]) - height // 2 + 1, 0)
    tall = np.full((band_count, count, height + gap, width), np.nan, np.float32)
    tall[:, :, :height] = planes.swapaxes(0, 1)
    stacked = rows + (height + gap) * np.arange(count)
    matrices = np.broadcast_to(np.diag(step), (count, 2, 2))
    placements = [Placement(b.reshape(-1, width), columns, stacked, matrices, step) for b in tall]
    return Located(placements, np.full((count, 8), np.nan), *_rims(grid, columns, rows, step)).cut()


def _mapped(
    grid: Grid, ra: Floats, dec: Floats, cd: Floats, usual_cd: Floats
) -> tuple[tuple[Floats, Floats], Floats, tuple[float, float]]:
    """Where stamps lie on another band's grid: centres, linear maps, and the usual step."""
    x, y = grid.to_pixel(ra=ra, dec=dec)
    lost = np.isnan(x)
    local = grid.local_tangents(x=np.nan_to_num(x), y=np.nan_to_num(y))[2]
    x[lost] = y[lost] = -1e6
    usual = np.linalg.solve(grid.matrix, usual_cd).diagonal().round(4)
    return (x, y), np.linalg.solve(local, cd).astype(float), (float(usual[0]), float(usual[1]))


def _rims(
    grid: Grid, x: Floats, y: Floats, step: tuple[float, float]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    offsets = np.arange(-_HALF_PX, _HALF_PX + 1)
    across, down, x, y = offsets * step[0], offsets * step[1], x[:, None], y[:, None]
    edge = ~grid.holds(x=x + across[[0, -1]], y=y + down[[0, -1]]).all(axis=1)
    # Bands rarely end on the very same pixel, so the rim of the tile does not count as masked.
    inner = [
        (across > 2 - x) & (across < grid.width - 3 - x),
        (down > 2 - y) & (down < grid.height - 3 - y),
    ]
    return edge, np.stack(inner, axis=1)
