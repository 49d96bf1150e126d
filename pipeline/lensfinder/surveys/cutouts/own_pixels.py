"""Ready-made cutouts as they are modelled: every band, at its own pixels."""

from collections.abc import Iterator
from dataclasses import replace

from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.surveys.cutouts.reading import stack_planes
from lensfinder.surveys.cutouts.stacks import open_stack
from lensfinder.surveys.images.band_choice import offered
from lensfinder.surveys.images.band_cutouts import BandCutout, cut_band
from lensfinder.surveys.images.band_pixels import BandPixels
from lensfinder.surveys.images.block_cutouts import BlockCutouts
from lensfinder.surveys.images.blocks import Block
from lensfinder.surveys.images.psfs import PsfFiles
from lensfinder.surveys.images.tiles import Box
from lensfinder.surveys.options import SurveyOptions


def own_pixels(
    file: CutoutFile, rows: slice, size_arcsec: float, psf_files: PsfFiles
) -> Iterator[list[BandCutout]]:
    """The middle of each of some objects of a file."""
    tile, images, options = file.tile, offered(file.tile), file.options or SurveyOptions()
    finest = min(images, key=lambda image: round(image.grid.pixel_scale_arcsec, 2))
    grid, (ra, dec) = finest.grid, finest.grid.centre
    if file.options is None:
        block = Block(name="", **dict(Box.middle(grid, 1)))
        cutouts = BlockCutouts(
            tile, finest.band, block, options, size_arcsec=size_arcsec, psf_files=psf_files
        )
        yield cutouts.cut(ra=ra, dec=dec)
        return
    box = Box(x0=0, x1=grid.width, y0=0, y1=grid.height)
    found = (psf_files.find(tile, image, options) for image in images)
    psfs = [at(ra, dec) if at else None for at in found]
    with open_stack(finest.plane.url, options) as stack:
        for planes in stack_planes(stack, images, rows):
            bands = (
                BandPixels(image, box, plane) for image, plane in zip(images, planes, strict=True)
            )
            cuts = (cut_band(band, ra=ra, dec=dec, size_arcsec=size_arcsec) for band in bands)
            yield [replace(cut, psf=psf) for cut, psf in zip(cuts, psfs, strict=True) if cut]
