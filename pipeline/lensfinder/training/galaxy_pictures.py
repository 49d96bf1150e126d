"""Pictures and FITS cutouts of real galaxies, which `train --galaxies` gives to the simulator."""

import gzip
import io
import logging
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.torch
import torch
from astropy.io import fits
from PIL import Image

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder, Location, checksum, fingerprint, resolve
from lensfinder.io.globbing import list_files
from lensfinder_core.sim import picture_layers
from lensfinder_core.sim.picture_layers import Layers, layers_of
from lensfinder_core.sim.pictures import GalaxyPictures

FEWEST, MOST = 10, 100_000
LARGEST_PX = 2048

_PICTURES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
_FITS = (".fits", ".fit", ".fits.gz", ".fits.fz")
# Survey pictures are stretched by asinh, to about this depth.
_STRETCH = 3.2
_STORED = "galaxies.pictures"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GalaxyFiles:
    location: Location
    count: int
    fingerprint: str

    @classmethod
    def find(cls, location: Location) -> Self:
        sums = []
        for _, data in _files(location):
            sums.append(checksum(data))
            if len(sums) > MOST:
                raise InputError(f"{redact(location)} holds over {MOST:,} galaxies. Give fewer.")
        return cls(location, len(sums), fingerprint(sums))

    def stored_in(self, work: Folder) -> Folder:
        """Prepare the galaxies once, where every worker can read them."""
        if not work.exists(_STORED):
            log.info("Preparing %s pictures of galaxies.", f"{self.count:,}")
            found = [layers for layers in map(_layers, _files(self.location)) if layers]
            if len(found) < FEWEST:
                raise InputError(
                    f"{redact(self.location)}: {len(found)} of {self.count} pictures and FITS "
                    f"cutouts show a resolved galaxy in the middle, and {FEWEST} are needed."
                )
            log.info("%s of them show a resolved galaxy in the middle.", f"{len(found):,}")
            tensors = {k: torch.as_tensor(v) for k, v in vars(GalaxyPictures.of(found)).items()}
            work.write(_STORED, safetensors.torch.save(tensors))
        return work


def load_pictures(work: Folder) -> GalaxyPictures:
    stored = safetensors.torch.load(work.read(_STORED))
    return GalaxyPictures(stored["images"], stored["axis_ratios"], int(stored["early"]))


def _files(location: Location) -> Iterator[tuple[str, bytes]]:
    for file in list_files(location):
        fs, path = resolve(file.url)
        if _is_galaxy(file.name):
            yield redact(file.url), fs.cat_file(path)
        elif file.name.lower().endswith(".zip"):
            try:
                with fs.open(path) as raw, zipfile.ZipFile(raw) as archive:
                    for name in sorted(filter(_is_galaxy, archive.namelist())):
                        yield f"{redact(file.url)}/{name}", archive.read(name)
            except zipfile.BadZipFile as error:
                raise InputError(f"{redact(file.url)} cannot be read: {error}.") from error


def _is_galaxy(name: str) -> bool:
    return name.lower().endswith(_PICTURES + _FITS) and "/." not in f"/{name}"


def _layers(file: tuple[str, bytes]) -> Layers | None:
    name, data = file
    try:
        data = gzip.decompress(data) if name.lower().endswith(".gz") else data
        return layers_of((_cutout if name.lower().endswith(_FITS) else _picture)(data))
    except (
        OSError,
        EOFError,
        ValueError,
        TypeError,
        zlib.error,
        Image.DecompressionBombError,
    ) as error:
        raise InputError(f"{name} cannot be read as an image of a galaxy: {error}") from error


def _picture(data: bytes) -> picture_layers.Image:
    with Image.open(io.BytesIO(data)) as image:
        _require_small(image.size)
        deep = image.mode.startswith(("I", "F"))
        levels = np.atleast_3d(np.asarray(image if deep else image.convert("RGB"), np.float32))
    return np.asarray(
        np.sinh(_STRETCH * levels / max(255.0, float(levels.max()))).transpose(2, 0, 1)
    )


def _cutout(data: bytes) -> picture_layers.Image:
    """The first image in the file. A cube's bands run from blue to red."""
    with fits.open(io.BytesIO(data)) as hdus:
        for hdu in hdus:
            if hdu.is_image and len(hdu.shape) in (2, 3):
                _require_small(hdu.shape)
                return np.asarray(hdu.data, np.float32).reshape(-1, *hdu.shape[-2:])[::-1]
    raise ValueError("it holds no image of two or three axes")


def _require_small(shape: tuple[int, ...]) -> None:
    if max(shape) > LARGEST_PX:
        raise ValueError(f"it is over {LARGEST_PX} pixels wide; cut out the galaxy")
