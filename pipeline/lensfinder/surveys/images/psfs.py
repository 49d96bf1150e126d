"""A band's PSF, and the files in which a survey or its user gives one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder
from lensfinder.io.fits_headers import read_hdus
from lensfinder.io.fits_pixels import Plane, sections
from lensfinder.io.globbing import base_name
from lensfinder.surveys.images.bands import WORD_BREAK, band_of_label
from lensfinder.surveys.images.file_names import FITS_SUFFIX, parse_name, role_of_label
from lensfinder.surveys.images.grids import grid_from_header
from lensfinder.surveys.images.tiles import Image, Tile
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.cutting import Floats
from lensfinder_core.psf_kernels import as_kernel

# Anything larger is a map of PSFs or of their widths.
_LARGEST_PX = 2048
_SCALE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Psf:
    """`kernel` is an odd square of unit sum, on the pixels of its band."""

    kernel: Floats
    source: Literal["user", "survey", "stars", "moffat"]
    detail: str


@dataclass(frozen=True)
class _Picture:
    """An HDU that holds a PSF, or one for each plane of a cube."""

    plane: Plane
    planes: int
    header: dict[str, Any]
    named_psf: bool


class PsfFiles:
    """Finds the PSFs that belong to a tile's bands, reading each header and folder once."""

    def __init__(self, given: Sequence[str] = ()) -> None:
        self._pictures = cache(lambda url: list(_small_images(url)))
        self._beside = cache(_psf_files_in)
        self._given = [picture for url in given for picture in self._user_pictures(url)]

    def find(self, tile: Tile, image: Image, options: SurveyOptions) -> Psf | None:
        """The user's, else one in the image's own file, else one in a file named like it."""
        if picture := self._match(self._given, tile.images, image, options):
            if (psf := _read(picture, image, "user")) is None:
                raise InputError(f"--psf: {_where(picture)} does not peak in its middle.")
            return psf
        for picture in self._given:
            if not _band(picture, options) and picture.planes != len(tile.images):
                raise InputError(
                    f"--psf: {_where(picture)} does not say which band it is for. Put one of "
                    f"{', '.join(tile.bands)} in its name, as in psf_{image.band}.fits."
                )
        url = image.plane.url
        own = [picture for picture in self._pictures(url) if picture.named_psf]
        peers = [each for each in tile.images if each.plane.url == url]
        picture = self._match(own, peers, image, options)
        if picture is None:
            name = parse_name(url, options).tile
            files = self._beside(url.rpartition("/")[0])
            alike = (file for file in files if parse_name(file, options).tile == name)
            found = [picture for file in alike for picture in self._pictures(file)]
            picture = self._match(found, tile.images, image, options)
        return _read(picture, image, "survey") if picture else None

    def _user_pictures(self, url: str) -> list[_Picture]:
        if not (pictures := self._pictures(url)):
            raise InputError(f"--psf: {redact(url)} has no image of up to {_LARGEST_PX} pixels.")
        return [picture for picture in pictures if picture.named_psf] or pictures

    def _match(
        self, pictures: list[_Picture], peers: Sequence[Image], image: Image, options: SurveyOptions
    ) -> _Picture | None:
        """The only one that is of this band: by its label, or because there is no other band."""
        cube = [each for each in peers if each.plane.hdu == image.plane.hdu]
        planes = sum(each.plane.url == image.plane.url for each in cube)
        pictures = [picture for picture in pictures if picture.planes in (1, planes)]
        own = (p for p in self._pictures(image.plane.url) if p.plane.hdu == image.plane.hdu)
        label = next((_label(picture, options) for picture in own), None)
        bands = [_band(picture, options) for picture in pictures]
        for found in (
            [p for p in pictures if label and _label(p, options) == label],
            [p for p, band in zip(pictures, bands, strict=True) if band == image.band],
            [p for p, b in zip(pictures, bands, strict=True) if not b and p.planes == len(peers)],
        ):
            if len(found) == 1:
                return found[0]
        return None


def _says_psf(label: str) -> bool:
    return not {"psf", "psfs"}.isdisjoint(WORD_BREAK.split(label.lower()))


def _psf_files_in(folder: str) -> list[str]:
    """None where the folder cannot be listed, as on many web servers."""
    with suppress(InputError, OSError):
        names = Folder(folder).names()
        return [f"{folder}/{n}" for n in names if _says_psf(n) and FITS_SUFFIX.search(n)]
    return []


def _small_images(url: str) -> Iterator[_Picture]:
    for hdu in read_hdus(url):
        if len(hdu.shape) > 1 and max(hdu.shape[-2:]) <= _LARGEST_PX:
            height, width = hdu.shape[-2:]
            plane = Plane(
                url=url, hdu=hdu.index, width=width, height=height, header_offset=hdu.offset
            )
            label = f"{hdu.header.get('EXTNAME')} {hdu.header.get('EXTTYPE')}"
            yield _Picture(plane, math.prod(hdu.shape[:-2]), hdu.header, _says_psf(label))


def _label(picture: _Picture, options: SurveyOptions) -> str:
    """'DES_G' for both DES_G_BGSUB and DES_G_PSF."""
    words = WORD_BREAK.split(str(picture.header.get("EXTNAME", "")).upper())
    label = "_".join(word for word in words if not role_of_label(word, options))
    return label if band_of_label(label, options) else ""


def _band(picture: _Picture, options: SurveyOptions) -> str | None:
    labels = (str(picture.header.get(key, "")) for key in ("EXTNAME", "FILTER", "BAND"))
    bands = [band_of_label(label, options) for label in labels]
    return next(filter(None, [bands[0], parse_name(picture.plane.url, options).band, *bands]), None)


def _where(picture: _Picture) -> str:
    return f"{base_name(redact(picture.plane.url))} HDU {picture.plane.hdu}"


def _read(picture: _Picture, image: Image, source: Literal["user", "survey"]) -> Psf | None:
    plane = picture.plane.model_copy(update={"index": image.plane.index * (picture.planes > 1)})
    pixels = np.concatenate([part.values for part in sections(plane, 0, plane.height)], dtype=float)
    step = _step(picture, image.grid.pixel_scale_arcsec)
    kernel = as_kernel(pixels, step)
    resampled = f", resampled by {step:.3g}" if step != 1 else ""
    return None if kernel is None else Psf(kernel, source, _where(picture) + resampled)


def _step(picture: _Picture, pixel_scale_arcsec: float) -> float:
    """How many of the PSF's pixels span one of the image's. One, unless its header says more."""
    header, plane = picture.header, picture.plane
    grid = grid_from_header(header, width=plane.width, height=plane.height, where=_where(picture))
    scale = grid.pixel_scale_arcsec if grid else header.get("PIXELSCL", header.get("PIXSCALE"))
    step = header.get("OVERSAMP")
    if isinstance(scale, int | float) and scale > 0:
        step = pixel_scale_arcsec / scale
    if isinstance(step, int | float) and step > 0 and abs(step - 1) > _SCALE_TOLERANCE:
        return float(step)
    return 1.0
