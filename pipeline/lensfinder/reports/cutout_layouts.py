"""The files of a cutout for modelling: one FITS file, or what PyAutoLens or lenstronomy reads."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from lensfinder.io.files import safe_name
from lensfinder.reports.cutout_headers import band_header
from lensfinder.storage.catalogs import printable
from lensfinder.surveys.images.band_cutouts import BandCutout
from lensfinder_core.cutting import Floats

Row = dict[str, Any]
# Neither tool takes NaN, so an invalid pixel gets a noise this many times the largest.
_INVALID_RMS = 1e8
# In units of the noise. A lower level may be the halo of the lens, on a sky that was subtracted.
_SKY_LEFT_IN = 3
# `search` knows an exported file by these, so every HDU has them.
_MARKS = ("PIXSCALE", "OBJID", "TILE", "SCORE")


@dataclass(frozen=True)
class Layout:
    """`contents` gives the files of `patterns` in order, with None for what is lacking."""

    patterns: tuple[str, ...]
    contents: Callable[[Sequence[BandCutout], Row], Iterable[bytes | None]]

    def names(self, name: str, bands: Iterable[str]) -> list[str]:
        each = (p.format(id=name, band=plain_name(band)) for band in bands for p in self.patterns)
        return list(dict.fromkeys(each))


def plain_name(text: str) -> str:
    """`text` itself, if it is safe as the name of a file."""
    return text if re.fullmatch(r"-?[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}", text) else safe_name(text)


def fits_bytes(images: Iterable[tuple[NDArray[Any], fits.Header]]) -> bytes:
    hdus, sink = fits.HDUList(), io.BytesIO()
    for image, header in images:
        hdus.append((fits.ImageHDU if hdus else fits.PrimaryHDU)(image, header))
    hdus.writeto(sink)
    return sink.getvalue()


def _native(bands: Sequence[BandCutout], row: Row) -> Iterator[bytes]:
    images: list[tuple[NDArray[Any], fits.Header]] = []
    for band in bands:
        header, name = band_header(band, row), printable(band.band)
        images += filter(None, _hdus(band, header, band.pixels, band.rms, f"{name}_", name))
    yield fits_bytes(images)


def _autolens(bands: Sequence[BandCutout], row: Row) -> Iterator[bytes | None]:
    for band in map(_north_first, bands):
        header = band_header(band, row)
        # Without this card it refuses a WCS that is turned at all, as nearly every tile's is.
        header["PYROWS"] = "NATIVE", "PyAutoLens's order: the first row is the top"
        for hdu in _hdus(band, header, *_ready(band, header), "", "SCI"):
            yield hdu and fits_bytes([hdu])
        x, down = (np.array(band.centre_px) - len(band.pixels) // 2) * band.pixel_scale_arcsec
        info = {
            "pixel_scale": header["PIXSCALE"],
            "centre": [-down, x],
            "y_east_of_north_deg": np.degrees(np.arctan2(*-band.matrix_arcsec[:, 1])),
            "zero_point": band.zero_point,
        }
        yield json.dumps(info, indent=1).encode()


def _north_first(band: BandCutout) -> BandCutout:
    """Flipped and transposed, so that columns run west and rows south as nearly as they can."""
    matrix, middle = band.wcs[4:].reshape(2, 2), len(band.pixels) // 2
    swapped = abs(matrix[0, 1] * matrix[1, 0]) > abs(matrix[0, 0] * matrix[1, 1])
    axes = [1, 0] if swapped else [0, 1]
    across, down = signs = np.where(matrix[:, axes].diagonal() > 0, -1, 1)

    def turned(image: Any) -> Any:
        return None if image is None else (image.T if swapped else image)[::down, ::across]

    return replace(
        band,
        pixels=turned(band.pixels),
        rms=turned(band.rms),
        psf=replace(band.psf, kernel=turned(band.psf.kernel)) if band.psf else None,
        wcs=np.append(band.wcs[:4], matrix[:, axes] * signs),
        centre_px=tuple(middle + (np.take(band.centre_px, axes) - middle) * signs),
    )


def _lenstronomy(bands: Sequence[BandCutout], row: Row) -> Iterator[bytes | None]:
    for band in bands:
        header = band_header(band, row)
        data, rms = _ready(band, header)
        east, north = -band.matrix_arcsec @ band.centre_px
        place = {
            "ra_at_xy_0": east,
            "dec_at_xy_0": north,
            "transform_pix2angle": band.matrix_arcsec,
        }
        yield _hdf5(header, image_data=data, noise_map=rms, **place)
        yield _hdf5(header, likelihood_mask=np.isfinite(band.pixels))
        yield _hdf5(header, kernel_point_source=band.psf.kernel) if band.psf else None


def _hdus(
    band: BandCutout,
    header: fits.Header,
    data: NDArray[Any],
    rms: NDArray[Any] | None,
    prefix: str,
    name: str,
) -> list[tuple[NDArray[Any], fits.Header] | None]:
    """The image, its RMS, its mask and its PSF."""
    mask = header.copy()
    for key in "BUNIT", "MAGZERO":
        mask.remove(key, ignore_missing=True)
    mask["MP_BAD"] = 0, "the bit of invalid pixels"
    keys = (*_MARKS, "FILTER", "PYROWS", "PSFSRC", "PSFFROM", "PSFFWHM")
    psf = fits.Header([card for card in header.cards if card.keyword in keys])
    parts = {
        name: (data, header),
        f"{prefix}RMS": (rms, header),
        f"{prefix}MASK": (np.isnan(band.pixels).astype(np.uint8), mask),
        f"{prefix}PSF": (band.psf.kernel if band.psf else None, psf),
    }
    return [
        None if image is None else (image, cards + fits.Header({"EXTNAME": key}))
        for key, (image, cards) in parts.items()
    ]


def _ready(band: BandCutout, header: fits.Header) -> tuple[Floats, Floats | None]:
    """The image and RMS without NaN, and without the sky if the survey left it in."""
    sky = band.sky if abs(band.sky) > _SKY_LEFT_IN * band.noise else 0.0
    header["SKYSUB"] = sky, "subtracted from the survey's pixels"
    data = np.nan_to_num(band.pixels.astype(np.float64) - sky)
    if band.rms is None:
        return data, None
    rms = band.rms.astype(np.float64)
    return data, np.nan_to_num(rms, nan=_INVALID_RMS * np.fmax.reduce(rms, axis=None))


def _hdf5(header: fits.Header, **arrays: Any) -> bytes:
    import h5py

    sink = io.BytesIO()
    with h5py.File(sink, "w") as file:
        file.update({name: array for name, array in arrays.items() if array is not None})
        file.attrs.update(header.items())
    return sink.getvalue()


_AUTOLENS_FILES = ("data.fits", "noise_map.fits", "mask.fits", "psf.fits", "info.json")
LAYOUTS = {
    "native": Layout(("{id}.fits",), _native),
    "autolens": Layout(tuple("{id}/{band}/" + name for name in _AUTOLENS_FILES), _autolens),
    # The names are those of dolphin, the pipeline that runs lenstronomy on samples.
    "lenstronomy": Layout(
        tuple(f"{{id}}/{kind}_{{id}}_{{band}}.h5" for kind in ("image", "mask", "psf")),
        _lenstronomy,
    ),
}
