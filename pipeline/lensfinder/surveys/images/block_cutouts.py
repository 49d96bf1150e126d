"""Every band of a block on its own pixels, from which to cut objects for modelling."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from lensfinder.errors import InputError
from lensfinder.io.fits_headers import read_hdus
from lensfinder.surveys.images.band_cutouts import SKY_ARCSEC, BandCutout, cut_band
from lensfinder.surveys.images.band_pixels import BandPixels, read_band
from lensfinder.surveys.images.blocks import Block, covering
from lensfinder.surveys.images.psfs import Psf, PsfFiles
from lensfinder.surveys.images.stars import MOST_STARS, find_stars, psf_of_stars
from lensfinder.surveys.images.tiles import Image, Tile
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.cutting import Floats
from lensfinder_core.sky import separation_deg

# Nearer than this, a point source may be one of the object's own images.
_OWN_ARCSEC = 4.0


class BlockCutouts:
    """`block` is a box of the band `reference`, in which the stars are found too."""

    def __init__(
        self,
        tile: Tile,
        reference: str,
        block: Block,
        options: SurveyOptions,
        *,
        size_arcsec: float,
        psf_files: PsfFiles,
    ) -> None:
        self._size_arcsec, self._reference = size_arcsec, reference
        grid = tile.image(reference).grid
        # A band may be turned against the reference, and then its corners reach further.
        margin = math.ceil(max(size_arcsec, SKY_ARCSEC) * 0.71 / grid.pixel_scale_arcsec)
        self._bands: dict[str, BandPixels] = {}
        self.unread: dict[str, str] = {}
        """Why a band that the search did not use cannot be read."""
        for image in tile.images:
            try:
                box = covering(image, grid, block, margin)
                self._bands[image.band] = read_band(_checked(image), box, keep_rms=True)
            except InputError as error:
                if image.band == reference:
                    raise
                self.unread[image.band] = str(error)
        self._psfs = {b: psf_files.find(tile, tile.image(b), options) for b in self._bands}
        self._stacks: dict[tuple[str, bytes], Psf | None] = {}

    def place(self, *, x: float, y: float) -> tuple[float, float]:
        """For a pixel of the reference band. Without a WCS, a stand-in that `cut` takes."""
        ra, dec = self._bands[self._reference].image.grid.to_sky(x=x, y=y)
        return float(ra[0]), float(dec[0])

    def cut(self, *, ra: float, dec: float) -> list[BandCutout]:
        """The bands that have data there, from blue to red."""
        cuts = (
            cut_band(band, ra=ra, dec=dec, size_arcsec=self._size_arcsec)
            for band in self._bands.values()
        )
        return [replace(cut, psf=self._psf(cut.band, ra, dec)) for cut in cuts if cut]

    @cached_property
    def _stars(self) -> tuple[Floats, Floats]:
        band = self._bands[self._reference]
        x, y = find_stars(band, band.image.grid.pixel_scale_arcsec, strict=True)
        return band.to_sky(x=x, y=y) if len(x) else (x, y)

    def _psf(self, band: str, ra: float, dec: float) -> Psf | None:
        if (in_file := self._psfs[band]) and (psf := in_file(ra, dec)):
            return psf
        distance = 3600 * separation_deg(ra, dec, *self._stars)
        order = np.argsort(distance)
        near = np.sort(order[distance[order] > _OWN_ARCSEC][:MOST_STARS])
        if len(near) and (band, near.tobytes()) not in self._stacks:
            psf = psf_of_stars(self._bands[band], ra=self._stars[0][near], dec=self._stars[1][near])
            self._stacks[band, near.tobytes()] = psf
        return self._stacks.get((band, near.tobytes()))


def _checked(image: Image) -> Image:
    if image.rivals:
        raise InputError("several images claim it")
    if image.unit:
        return image
    # Runs of release 0.1.0 did not store it.
    hdus = read_hdus(image.plane.url)
    header = hdus[0].header | hdus[image.plane.hdu].header
    return image.model_copy(update={"unit": str(header.get("BUNIT", ""))})
