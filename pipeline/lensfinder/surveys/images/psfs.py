"""A band's PSF, and which of the files of a survey or of its user gives it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder
from lensfinder.surveys.images.bands import WORD_BREAK, band_of_label
from lensfinder.surveys.images.file_names import FITS_SUFFIX, parse_name, role_of_label
from lensfinder.surveys.images.psf_images import LARGEST_PX, PsfImage, images_in
from lensfinder.surveys.images.tiles import Image, Tile
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.cutting import Floats
from lensfinder_core.psf_kernels import as_kernel
from lensfinder_core.sky import separation_deg

PsfSource = Literal["user", "survey", "stars", "moffat"]


@dataclass(frozen=True)
class Psf:
    """`kernel` is an odd square of unit sum, on the pixels of its band."""

    kernel: Floats
    source: PsfSource
    detail: str


PsfAt = Callable[[float, float], Psf | None]
"""From ra and dec."""


class PsfFiles:
    """Finds the PSFs of one survey's bands. `given` are the user's own files."""

    def __init__(self, given: Sequence[str] = ()) -> None:
        self._images = lru_cache(256)(images_in)
        self._folders: dict[str, dict[str, list[str]]] = {}
        self._given = [psf for url in given for psf in self._psfs_in([url])]
        if empty := set(given) - {psf.plane.url for psf in self._given}:
            raise InputError(
                f"--psf: {redact(min(empty))} has no image of up to {LARGEST_PX} pixels a side."
            )
        self.unused = set(given)
        """Those of `given` that no band has taken yet."""

    def find(self, tile: Tile, image: Image, options: SurveyOptions) -> PsfAt | None:
        """The user's, else one in the image's own file, else one in a file named like it."""
        url, name = image.plane.url, parse_name(image.plane.url, options).tile
        given = [p for p in self._given if parse_name(p.plane.url, options).tile == name]
        if found := self._of_band(given or self._given, tile.images, image, options):
            if len(found) > 1:
                raise InputError(
                    f"--psf: {found[0].where} and {found[1].where} are both for band "
                    f"{image.band}. Give one, or name each like its tile."
                )
            self.unused.discard(found[0].plane.url)
            return _reader(found[0], image, "user")
        own = [psf for psf in self._psfs_in([url]) if _says_psf(psf.name)]
        peers = [each for each in tile.images if each.plane.url == url]
        found = self._of_band(own, peers, image, options)
        if not found:
            files = self._beside(url.rpartition("/")[0], options).get(name, [])
            found = self._of_band(self._psfs_in(files), tile.images, image, options)
        # Euclid has one mosaic for the catalog's objects and one for a grid, and either will do.
        clear = len(found) == 1 or (found and all(psf.cell_px for psf in found))
        return _reader(found[0], image, "survey") if clear else None

    def _psfs_in(self, urls: Iterable[str]) -> list[PsfImage]:
        """Of each file, the HDUs that are called PSFs, or else all of them."""
        found = []
        for url in urls:
            images = [image for image in self._images(url) if image.usable and not _is_map(image)]
            found += [image for image in images if _says_psf(image.name)] or images
        return found

    def _beside(self, folder: str, options: SurveyOptions) -> dict[str, list[str]]:
        """PSF files by tile. None where the folder cannot be listed, as on many web servers."""
        if folder not in self._folders:
            files = self._folders[folder] = defaultdict[str, list[str]](list)
            with suppress(InputError, OSError):
                for url in (f"{folder}/{name}" for name in Folder(folder).names()):
                    if _says_psf(url[len(folder) :]) and FITS_SUFFIX.search(url):
                        files[parse_name(url, options).tile].append(url)
        return self._folders[folder]

    def _of_band(
        self, psfs: list[PsfImage], peers: Sequence[Image], image: Image, options: SurveyOptions
    ) -> list[PsfImage]:
        """By the survey's label, by the band, or because the bands are those of `peers`."""
        hdus = (i for i in self._images(image.plane.url) if i.plane.hdu == image.plane.hdu)
        # An array file has no HDUs.
        own = next(hdus, PsfImage(image.plane, len(peers), {}))
        psfs, label = [p for p in psfs if p.planes in (1, own.planes)], _label(own, options)
        if labelled := [psf for psf in psfs if label and _label(psf, options) == label]:
            return labelled
        # A label of two words names a camera, and these would be another's.
        psfs = [psf for psf in psfs if not ("_" in label and "_" in _label(psf, options))]
        bands = [(psf, None if psf.planes > 1 else _band(psf, options)) for psf in psfs]
        unnamed = [psf for psf, band in bands if not band and psf.planes == len(peers)]
        return [psf for psf, band in bands if band == image.band] or unnamed


def _says_psf(label: str) -> bool:
    return not {"psf", "psfs"}.isdisjoint(WORD_BREAK.split(label.lower()))


def _is_map(image: PsfImage) -> bool:
    """Such as PSF_ERR."""
    roles = {role_of_label(word, SurveyOptions()) for word in WORD_BREAK.split(image.name)}
    return not roles <= {None, "image", "ignore"}


def _label(image: PsfImage, options: SurveyOptions) -> str:
    """'DES_G' for both DES_G_BGSUB and DES_G_PSF, which tells it from another camera's g."""
    for text in image.name, parse_name(image.plane.url, options).label or "":
        words = WORD_BREAK.split(text.upper())
        label = "_".join(word for word in words if word and not role_of_label(word, options))
        if band_of_label(label, options):
            return label
    return ""


def _band(image: PsfImage, options: SurveyOptions) -> str | None:
    labels = (image.name, *(str(image.header.get(key, "")) for key in ("FILTER", "BAND")))
    own, *others = (band_of_label(label, options) for label in labels)
    return next(filter(None, [own, parse_name(image.plane.url, options).band, *others]), None)


def _reader(psf: PsfImage, image: Image, source: PsfSource) -> PsfAt:
    step = psf.step(image.grid.pixel_scale_arcsec)
    detail = psf.where + (f", resampled by {step:.3g}" if step != 1 else "")
    cells = psf.cells() if psf.cell_px else None

    def at(ra: float, dec: float) -> Psf | None:
        if cells is None:
            kernel = as_kernel(psf.pixels(image.plane.index), step)
        elif len(cells):
            x, y = cells[separation_deg(ra, dec, cells[:, 0], cells[:, 1]).argmin(), 2:]
            kernel = as_kernel(psf.cell(x=x, y=y), step)
        else:
            kernel = None
        if kernel is None and source == "user":
            raise InputError(f"--psf: {psf.where} does not peak in its middle.")
        return None if kernel is None else Psf(kernel, source, detail)

    return at
