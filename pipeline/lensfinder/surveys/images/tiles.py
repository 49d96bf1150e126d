"""The files of a tile, and what their headers say: enough for a worker to read any part of it."""

from typing import Literal, Self

from lensfinder.io.fits_pixels import Plane
from lensfinder.records import Record
from lensfinder.surveys.images.grids import Grid

NoiseKind = Literal["rms", "variance", "weight"]


class Ignored(Record):
    """A file, or one HDU of it, that is not used."""

    url: str
    reason: str
    hdu: int | None = None


class FileGroup(Record):
    """The files that hold one tile's bands, noise maps and masks."""

    name: str
    urls: tuple[str, ...]
    fingerprint: str
    size_bytes: int
    origin: str = ""
    """Stays the same only while these are the very same files; empty if nothing can tell."""


class Box(Record):
    """The pixels x0 <= x < x1 and y0 <= y < y1."""

    x0: int
    x1: int
    y0: int
    y1: int

    @classmethod
    def middle(cls, grid: Grid, half_px: int) -> Self:
        """As much of the square about the centre as the grid has."""
        x, y = grid.width // 2, grid.height // 2
        x1, y1 = min(x + half_px, grid.width), min(y + half_px, grid.height)
        return cls(x0=max(x - half_px, 0), x1=x1, y0=max(y - half_px, 0), y1=y1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.y1 - self.y0, self.x1 - self.x0


class Noise(Record):
    plane: Plane
    kind: NoiseKind


class Mask(Record):
    plane: Plane
    # The bits that make a pixel invalid. None: nobody said, so any bit does.
    bits: int | None
    # Neither the file nor the user said what the bits mean, so they are checked against the image.
    assumed: bool = False


class Image(Record):
    """One band of a tile."""

    band: str
    band_source: str
    plane: Plane
    grid: Grid
    noise: Noise | None = None
    mask: Mask | None = None
    blank_value: float | None = None
    zero_point: float | None = None
    # The keyword that gave the zero point, or why there is none.
    zero_point_source: str = ""
    # BUNIT. Empty if there is none, and in runs of release 0.1.0.
    unit: str = ""
    # Other images that claim the same band. It matters only if the band is used.
    rivals: tuple[Plane, ...] = ()


class Tile(Record):
    """The images of one patch of sky."""

    name: str
    survey: str
    images: tuple[Image, ...]
    sharp_bands: tuple[str, ...] | None = None
    detection_band: str | None = None
    use_bands: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(image.band for image in self.images)

    @property
    def grid(self) -> Grid:
        """The finest of its grids."""
        return min((i.grid for i in self.images), key=lambda g: round(g.pixel_scale_arcsec, 2))

    @property
    def corners(self) -> tuple[tuple[float, float], ...]:
        return self.grid.corners if self.grid.on_sky else ()

    def image(self, band: str) -> Image:
        return self.images[self.bands.index(band)]
