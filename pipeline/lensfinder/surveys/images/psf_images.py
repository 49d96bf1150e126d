"""An HDU that holds a PSF: one, one for each plane of a cube, or Euclid's mosaic of many."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lensfinder.errors import InputError, redact
from lensfinder.io.arrays import ARRAY_SUFFIX
from lensfinder.io.fits_headers import read_hdus
from lensfinder.io.fits_pixels import Plane, sections
from lensfinder.io.globbing import base_name
from lensfinder.io.tables import read_table
from lensfinder.surveys.images.grids import grid_from_header
from lensfinder_core.cutting import Floats

# A larger image is a map of PSFs or of their widths.
LARGEST_PX = 2048
_SCALE_TOLERANCE = 0.02
_MOSAIC_COLUMNS = ("ra", "dec", "x_center", "y_center")


@dataclass(frozen=True)
class PsfImage:
    plane: Plane
    planes: int
    header: dict[str, Any]

    @property
    def name(self) -> str:
        return " ".join(str(self.header.get(key, "")) for key in ("EXTNAME", "EXTTYPE"))

    @property
    def where(self) -> str:
        return f"{base_name(redact(self.plane.url))} HDU {self.plane.hdu}"

    @property
    def cell_px(self) -> int:
        """The side of each PSF in a mosaic of them, and otherwise 0."""
        side = self.header.get("STMPSIZE")
        return side if isinstance(side, int) and 0 < side < self.plane.width else 0

    @property
    def usable(self) -> bool:
        return bool(self.cell_px) or max(self.plane.width, self.plane.height) <= LARGEST_PX

    def pixels(self, index: int) -> Floats:
        """`index` is the plane, if it is a cube."""
        plane = self.plane.model_copy(update={"index": index * (self.planes > 1)})
        return _rows(plane, 0, plane.height)

    def cells(self) -> Floats:
        """A mosaic's table, as rows of ra, dec, x and y."""
        table = read_table(self.plane.url)
        if absent := [name for name in _MOSAIC_COLUMNS if name not in table.column_names]:
            raise InputError(f"{self.where} is a mosaic of PSFs, and its table lacks {absent[0]}.")
        cells = np.array([table[name].to_numpy() for name in _MOSAIC_COLUMNS], float).T
        inside = (cells[:, 2:] >= 0) & (cells[:, 2:] < (self.plane.width, self.plane.height))
        return cells[np.isfinite(cells).all(axis=1) & inside.all(axis=1)]

    def cell(self, *, x: float, y: float) -> Floats:
        """The one that holds this centre, whether that counts from 0 or from 1."""
        left, bottom = (int(centre) // self.cell_px * self.cell_px for centre in (x, y))
        top = min(bottom + self.cell_px, self.plane.height)
        return _rows(self.plane, bottom, top)[:, left : left + self.cell_px]

    def step(self, pixel_scale_arcsec: float) -> float:
        """How many of its pixels span one of the image's. One, unless its header says more."""
        header, plane = self.header, self.plane
        grid = grid_from_header(header, width=plane.width, height=plane.height, where=self.where)
        scale = grid.pixel_scale_arcsec if grid else header.get("PIXELSCL", header.get("PIXSCALE"))
        step = header.get("OVERSAMP")
        if isinstance(scale, int | float) and scale > 0:
            step = pixel_scale_arcsec / scale
        if isinstance(step, int | float) and step > 0 and abs(step - 1) > _SCALE_TOLERANCE:
            return float(step)
        return 1.0


def images_in(url: str) -> list[PsfImage]:
    images = []
    for hdu in () if ARRAY_SUFFIX.search(base_name(url)) else read_hdus(url):
        if len(hdu.shape) > 1:
            height, width = hdu.shape[-2:]
            plane = Plane(
                url=url, hdu=hdu.index, width=width, height=height, header_offset=hdu.offset
            )
            images.append(PsfImage(plane, math.prod(hdu.shape[:-2]), hdu.header))
    return images


def _rows(plane: Plane, start: int, stop: int) -> Floats:
    return np.concatenate([part.values for part in sections(plane, start, stop)], dtype=float)
