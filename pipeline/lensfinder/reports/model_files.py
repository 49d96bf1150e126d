"""The files of a mass model: its parameters, its picture, and its images on a cutout's pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.io import fits

from lensfinder.io.outputs import Outputs
from lensfinder.reports.cutout_headers import band_header
from lensfinder.reports.cutout_layouts import Row, fits_bytes
from lensfinder.storage.catalogs import printable
from lensfinder.storage.model_records import ModelRecord
from lensfinder.surveys.images.band_cutouts import BandCutout
from lensfinder.surveys.images.psfs import Psf
from lensfinder_core.modelling.frames import Exposure
from lensfinder_core.psf_kernels import moffat


def model_names(name: str) -> list[str]:
    """By the word "residual", no command takes the last of them for a cutout."""
    return [f"{name}_model{end}" for end in (".json", ".png", "_residual.fits")]


def fit_summary(row: Row) -> str:
    """The columns of `fit` in a few words. `row` has no NaN."""
    words = {
        "fit_axis_ratio": "axis ratio {:.2f}",
        "fit_shear": "shear {:.2f}",
        "fit_magnification": "magnification {:.1f}",
        "fit_sigma_v_km_s": "{:.0f} km/s",
        "fit_note": "{}",
    }
    parts = [text.format(row[name]) for name, text in words.items() if row.get(name)]
    if radius := row.get("fit_theta_e_arcsec"):
        parts.insert(0, f"{radius:.2f} ± {row['fit_theta_e_err_arcsec']:.2f}\N{DOUBLE PRIME}")
    return " · ".join(parts)


def exposure_of(band: BandCutout) -> Exposure:
    psf = band.psf.kernel if band.psf else None
    return Exposure(band.pixels, band.matrix_arcsec, band.centre_px, psf, band.rms)


def write_model(
    outputs: Outputs,
    name: str,
    record: ModelRecord | None,
    picture: bytes | None,
    bands: Sequence[BandCutout],
    row: Row,
) -> None:
    """Without `bands` there are no images. What an earlier model left is removed."""
    images = list(_images(record, bands, row)) if record and record.bands else []
    text = record.model_dump_json(indent=1, exclude={"settings"}).encode() if record else None
    contents = text, picture, fits_bytes(images) if images else None
    for file, data in zip(model_names(name), contents, strict=True):
        if data:
            outputs.write(file, data)
        elif outputs.has_record(file):
            outputs.remove(file)


def _images(
    record: ModelRecord, bands: Sequence[BandCutout], row: Row
) -> Iterator[tuple[Any, fits.Header]]:
    model = record.model()
    for band in (band for band in bands if band.band in record.bands):
        width_px = record.bands[band.band].psf_fwhm_arcsec / band.pixel_scale_arcsec
        psf = band.psf or Psf(moffat(width_px), "moffat", "as wide as that of the fit")
        band = replace(band, psf=psf)
        unlensed, arcs = model.images(band.band, exposure_of(band))
        parts = {
            "MODEL": unlensed + arcs,
            "MODEL_ARCS": arcs,
            "MODEL_RESIDUAL": band.pixels - unlensed - arcs,
            "MODEL_PSF": psf.kernel,
        }
        for key, image in parts.items():
            label = fits.Header({"EXTNAME": f"{printable(band.band)}_{key}"})
            yield image.astype(np.float32), band_header(band, row) + label
