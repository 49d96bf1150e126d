"""The header of an exported cutout: its object, its WCS, and where each part came from."""

import math
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from lensfinder.storage.catalogs import CATALOG_COLUMNS, printable
from lensfinder.surveys.images.band_cutouts import BandCutout
from lensfinder_core.psf_kernels import fwhm_px

FROM_TILE = "copied from the tile"
_CARDS = {
    "OBJECT": "name",
    "OBJID": "id",
    "TILE": "tile",
    "RANK": "rank",
    "SCORE": "score",
    "FPR": "fpr",
    "NULL": "null",
    "THETAE": "theta_e_arcsec",
}
_RMS_SOURCES = {
    "survey": "the survey's own map",
    "scaled": "the survey's weights, scaled to SKYRMS",
    "sky": "SKYRMS, without the object's photon noise",
}
_MICROJANSKY_MAG = 23.9


def wcs_header(wcs: NDArray[np.float64], pixel_scale_arcsec: float) -> fits.Header:
    header = fits.Header({"PIXSCALE": pixel_scale_arcsec})
    if np.isfinite(wcs).all():
        header.update(CTYPE1="RA---TAN", CTYPE2="DEC--TAN", CUNIT1="deg", CUNIT2="deg")
        keys = ("CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2", "CD1_1", "CD1_2", "CD2_1", "CD2_2")
        header.update(dict(zip(keys, wcs.tolist(), strict=True)), RADESYS="ICRS")
    return header


def object_header(row: dict[str, Any]) -> fits.Header:
    header = fits.Header()
    own = {f"HIERARCH CAT {name[:40]}": name for name in row if name not in CATALOG_COLUMNS}
    for key, column in (_CARDS | own).items():
        _set(header, key, row.get(column))
    return header


def flux_header(band: BandCutout) -> fits.Header:
    header = fits.Header()
    _set(header, "MAGZERO", band.zero_point, "AB magnitude of a pixel value of 1")
    if band.unit:
        _set(header, "BUNIT", band.unit)
    elif band.zero_point is not None:
        microjansky = 10 ** (0.4 * (_MICROJANSKY_MAG - band.zero_point))
        _set(header, "BUNIT", f"{microjansky:.6g} uJy", "from MAGZERO")
    return header


def band_header(band: BandCutout, row: dict[str, Any]) -> fits.Header:
    """For a cutout for modelling."""
    scale, psf = band.pixel_scale_arcsec, band.psf
    header = wcs_header(band.wcs, round(scale, 7)) + object_header(row) + flux_header(band)
    _set(header, "FILTER", band.band)
    _set(header, "OBJ_X", band.centre_px[0] + 1, "the object's pixel, counted from 1")
    _set(header, "OBJ_Y", band.centre_px[1] + 1)
    _set(header, "PIXELS", FROM_TILE if band.from_tile else "the run's stamp")
    _set(header, "SKY", band.sky, "measured level of the sky")
    _set(header, "SKYRMS", band.noise, "measured scatter of the sky")
    source = "none" if band.rms is None else band.rms_source
    _set(header, "RMSSRC", source, _RMS_SOURCES.get(source, ""))
    _set(header, "PSFSRC", psf.source if psf else "none")
    if psf:
        _set(header, "PSFFROM", psf.detail)
        _set(header, "PSFFWHM", round(fwhm_px(psf.kernel) * scale, 4), "[arcsec] of the kernel")
    _set(header, "LACKS", ", ".join(lacks(band)) or None)
    return header


def lacks(band: BandCutout) -> list[str]:
    parts = {"zero point": band.zero_point, "RMS": band.rms, "PSF": band.psf}
    return [name for name, part in parts.items() if part is None]


def _set(header: fits.Header, key: str, value: Any, comment: str = "") -> None:
    if value is not None and not (isinstance(value, float) and not math.isfinite(value)):
        header[key] = printable(value) if isinstance(value, str) else value, comment
