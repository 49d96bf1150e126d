"""Get a run's objects for modelling: from the tiles, or from their stamps if those are gone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.storage.fetching import StampSource, sources
from lensfinder.storage.records import TileRecord
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.images.band_cutouts import BandCutout, even_rms, side_px
from lensfinder.surveys.images.block_cutouts import BlockCutouts
from lensfinder.surveys.images.cutting import stamp_step
from lensfinder.surveys.images.psfs import PsfFiles
from lensfinder.surveys.images.tiles import Tile
from lensfinder.surveys.layout import TileLayout
from lensfinder.surveys.measuring import SurveyStamps
from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import gather

_SOLID_ANGLE = re.compile(r"sr\b|arcsec|deg", re.IGNORECASE)


@dataclass
class ModellingCutouts:
    """`psf_fwhm_arcsec` serves the bands for which no file and no stars give a PSF."""

    run: RunFolder
    size_arcsec: float
    psf_files: PsfFiles = field(default_factory=PsfFiles)
    psf_fwhm_arcsec: float | None = None
    unread: dict[str, str] = field(default_factory=dict)
    """What could not be read so far, and the first reason."""

    def read(self, rows: pa.Table, stamps: SurveyStamps) -> Iterator[tuple[int, list[BandCutout]]]:
        """The index and the bands of each of `rows`, whose stamps are `stamps`, block by block."""
        for source, where in sources(self.run, rows):
            for index, bands in self.read_unit(source, rows.take(where), stamps[where]):
                yield int(where[index]), bands

    def read_unit(
        self, source: StampSource, rows: pa.Table, stamps: SurveyStamps
    ) -> Iterator[tuple[int, list[BandCutout]]]:
        """`read` for rows that are all of one unit."""
        ra, dec, x, y = (rows[name].to_numpy() for name in ("ra", "dec", "x", "y"))
        block, tile = self._block(source), tile_of(source.tile)
        for index in range(len(rows)):
            place = ra[index], dec[index]
            if block and np.isnan(place[0]):
                place = block.place(x=x[index], y=y[index])
            bands = block.cut(ra=place[0], dec=place[1]) if block else []
            if not bands:
                names = [source.tile.bands.get(band, band) for band in source.bands]
                whole = stamp_bands(stamps[index], names, tile, self._scale_arcsec)
                bands = [_resized(band, self.size_arcsec, *place) for band in whole]
            yield index, [band.with_seeing(self.psf_fwhm_arcsec) for band in bands]

    @property
    def _scale_arcsec(self) -> float:
        return self.run.record.model.manifest.pixel_scale_arcsec

    def _block(self, source: StampSource) -> BlockCutouts | None:
        if not source.tile.layout:
            return None
        layout = TileLayout.model_validate(source.tile.layout)
        try:
            if not layout.require_unchanged():
                checksum = source.unit.required_receipt().pixel_checksum
                if checksum and checksum != layout.read(source.name).checksum():
                    raise layout.changed()
        except InputError as error:
            self.unread.setdefault("a tile", str(error))
            return None
        block = BlockCutouts(
            layout.tile,
            layout.choice.reference,
            layout.blocks[source.name],
            layout.options,
            size_arcsec=self.size_arcsec,
            psf_files=self.psf_files,
        )
        self.unread = {f"band {band}": why for band, why in block.unread.items()} | self.unread
        return block


def tile_of(record: TileRecord) -> Tile | None:
    return Tile.model_validate(record.layout["tile"]) if record.layout else None


def stamp_bands(
    stamp: SurveyStamps, names: Sequence[str], tile: Tile | None, pixel_scale_arcsec: float
) -> list[BandCutout]:
    """The bands of one stamp that have data. `names` are the tile's, in the model's order."""
    wcs, bands = stamp.wcs.copy(), []
    if not np.isfinite(wcs[4:]).all():
        wcs[4:] = np.array([-1, 0, 0, 1]) * pixel_scale_arcsec / 3600
    for name, pixels, noise in zip(names, stamp.pixels, stamp.noise.tolist(), strict=True):
        if np.isfinite(pixels).any():
            centre, rms = (STAMP_PX // 2,) * 2, even_rms(pixels, noise)
            band = BandCutout(name, pixels, wcs, centre, rms=rms, noise=noise, from_tile=False)
            if tile and name in tile.bands:
                image = tile.image(name)
                # Resampling keeps the flux, and so changes a surface brightness.
                copied = stamp_step(image.grid, pixel_scale_arcsec) == (1.0, 1.0)
                unit = image.unit if copied or not _SOLID_ANGLE.search(image.unit) else ""
                band = replace(band, zero_point=image.zero_point, unit=unit)
            bands.append(band)
    return bands


def _resized(band: BandCutout, size_arcsec: float, ra: float, dec: float) -> BandCutout:
    side, middle = side_px(size_arcsec, band.pixel_scale_arcsec), np.array([STAMP_PX // 2])
    pixels = gather(band.pixels, x=middle, y=middle, size=side)[0]
    wcs = np.array([*band.wcs[:2], side // 2 + 1, side // 2 + 1, *band.wcs[4:]])
    east = ((ra - wcs[0] + 180) % 360 - 180) * np.cos(np.radians(dec))
    offset = np.linalg.solve(band.matrix_arcsec, 3600 * np.nan_to_num([east, dec - wcs[1]]))
    x, y = (side // 2 + offset).tolist()
    return replace(band, pixels=pixels, rms=even_rms(pixels, band.noise), wcs=wcs, centre_px=(x, y))
