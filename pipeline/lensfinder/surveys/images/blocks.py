"""Split a tile into blocks, and read one with the margin that makes it self-sufficient."""

import math
import zlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lensfinder.io.files import fingerprint
from lensfinder.surveys.images.band_choice import BandChoice
from lensfinder.surveys.images.band_pixels import BandPixels, read_band
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.tiles import Box, Image, Tile
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core import cutting, detection
from lensfinder_core.cutting import Floats

# FITS stores and compresses whole rows, so a wide block wastes fewer bytes than a square one.
_MAX_ASPECT = 5
# Room for the seams of blank regions, and for rounding centres to a pixel.
_SPARE_PX = 8


class Block(Box):
    """A box of the tile's reference grid. It owns the objects whose centres are inside."""

    name: str


@dataclass(frozen=True)
class BlockImages:
    """A block and its margin in memory. `bands` is keyed by model band, in the model's order."""

    tile: Tile
    block: Block
    bands: dict[str, BandPixels]
    reference: BandPixels
    stamp_scale_arcsec: float

    @property
    def grid(self) -> Grid:
        return self.reference.image.grid

    @property
    def pixel_scale_arcsec(self) -> float:
        """The scale of the reference grid, which `x`, `y` and `edge_px` refer to."""
        return self.grid.pixel_scale_arcsec

    @property
    def area_deg2(self) -> float:
        block, box = self.block, self.reference.box
        rows, columns = block.shape
        core = self.reference.pixels[block.y0 - box.y0 :, block.x0 - box.x0 :][:rows, :columns]
        blank = sum(np.count_nonzero(np.isnan(core[y : y + 64])) for y in range(0, rows, 64))
        return float(core.size - blank) * (self.pixel_scale_arcsec / 3600) ** 2

    def checksum(self) -> str:
        """Of everything read from the files: pixels, noise, place on the sky and zero point."""
        facts = [
            [
                [zlib.crc32(array.data) for array in (band.pixels, band.rms) if array is not None],
                np.round(band.image.grid.corners, 7).tolist(),
                band.image.zero_point and round(band.image.zero_point, 3),
            ]
            for band in self.bands.values()
        ]
        return fingerprint(facts)

    def sample_core(self, side: int = 16) -> tuple[Floats, Floats]:
        """The ra and dec of those of side x side evenly spread core pixels that have data."""
        block, box, shares = self.block, self.reference.box, (np.arange(side) + 0.5) / side
        y, x = np.meshgrid(
            (block.y0 - box.y0 + shares * block.shape[0]).astype(int),
            (block.x0 - box.x0 + shares * block.shape[1]).astype(int),
        )
        valid = ~np.isnan(self.reference.pixels[y, x]) & self.grid.on_sky
        return self.reference.to_sky(x=x[valid], y=y[valid])


def plan_blocks(tile: Tile, choice: BandChoice, *, block_px: int = 4096) -> list[Block]:
    """Blocks of at most `block_px` squared pixels, in any band."""
    grid = tile.image(choice.reference).grid
    finest = min(tile.image(band).grid.pixel_scale_arcsec for band in choice.used.values())
    side = max(round(block_px * round(finest / grid.pixel_scale_arcsec, 1)), block_px // 20, 1)
    columns = math.ceil(grid.width / (_MAX_ASPECT * side))
    rows = math.ceil(grid.height / max(side**2 // math.ceil(grid.width / columns), 1))
    return [
        Block(name=f"x{x0}-{x1}_y{y0}-{y1}", x0=x0, x1=x1, y0=y0, y1=y1)
        for y0, y1 in pairwise(grid.height * row // rows for row in range(rows + 1))
        for x0, x1 in pairwise(grid.width * column // columns for column in range(columns + 1))
    ]


def binning(grid: Grid, stamp_scale_arcsec: float) -> int:
    """How many pixels along each axis are summed for detection."""
    return max(int(stamp_scale_arcsec / grid.pixel_scale_arcsec + 0.05), 1)


def read_block(
    tile: Tile,
    choice: BandChoice,
    block: Block,
    options: SurveyOptions,
    *,
    pixel_scale_arcsec: float,
) -> BlockImages:
    """Read what the objects of `block` need for stamps with pixels of `pixel_scale_arcsec`."""
    reference = tile.image(choice.reference)
    grid, bin_px = reference.grid, binning(reference.grid, pixel_scale_arcsec)
    stamp_px = cutting.reach_px(1.05 * pixel_scale_arcsec / grid.pixel_scale_arcsec)
    margin = max(stamp_px, detection.margin_px(grid.pixel_scale_arcsec, bin_px)) + _SPARE_PX
    bands = {}
    for model_band, band in choice.used.items():
        image = tile.image(band)
        if image.grid.same_as(grid):
            box = _padded(grid, (block.x0, block.x1), (block.y0, block.y1), margin, bin_px)
        else:
            box = covering(image, grid, block, margin)
        bands[model_band] = read_band(image, box, keep_rms=band == choice.reference)
    held = next(pixels for pixels in bands.values() if pixels.image.band == choice.reference)
    return BlockImages(tile, block, bands, held, pixel_scale_arcsec)


def covering(image: Image, reference: Grid, block: Block, margin: int) -> Box:
    """The part of another grid that covers the block and its margin."""
    x, y = np.meshgrid(
        np.linspace(block.x0 - margin, block.x1 + margin, 17),
        np.linspace(block.y0 - margin, block.y1 + margin, 17),
    )
    ra, dec = reference.to_sky(x=x.ravel(), y=y.ravel())
    x, y = image.grid.to_pixel(ra=ra, dec=dec)
    if np.isnan(x).any():
        # The block reaches far past this image, which is therefore the smaller.
        return Box(x0=0, x1=image.grid.width, y0=0, y1=image.grid.height)
    return _padded(image.grid, (x.min(), x.max()), (y.min(), y.max()), _SPARE_PX)


def _padded(
    grid: Grid, x: tuple[float, float], y: tuple[float, float], margin: int, multiple: int = 1
) -> Box:
    """The box grown by `margin` within the grid, starting on a `multiple` of the tile's pixels."""
    (x0, x1), (y0, y1) = (
        np.clip(
            [(int(low) - margin) // multiple * multiple, int(high) + margin], 0, length
        ).tolist()
        for (low, high), length in ((x, grid.width), (y, grid.height))
    )
    return Box(x0=x0, x1=x1, y0=y0, y1=y1)
