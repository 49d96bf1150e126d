"""How a survey's images were observed: PSF, noise and flux scale, measured from the pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.surveys.images.bands import wavelength_nm
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.images.cutting import CutStamps, cut_at
from lensfinder.surveys.images.stars import MOST_STARS, find_stars
from lensfinder_core.cutting import Floats
from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.sim.canvas import ZERO_POINT, Canvas
from lensfinder_core.sim.colours import WAVELENGTHS_NM
from lensfinder_core.sim.injection import instrument_for, object_canvas
from lensfinder_core.sim.instruments import Conditions, Instrument
from lensfinder_core.sim.mock import typical
from lensfinder_core.sim.optics import Psf, conditions_of, measure_correlation, measure_psf

NOISE_STAMPS = 48
# A zero point that puts the depth this far outside any survey's describes other units.
DEPTH_LEEWAY_MAG = 4.0
OTHER_BAND_SHALLOWER_MAG = 1.0

Psfs = dict[str, Psf]
"""By the tile's name for each band."""


@dataclass(frozen=True)
class Observing:
    """One block's conditions, with a value for each of its bands."""

    psfs: tuple[Psf, ...]
    wavelengths_nm: tuple[float, ...]
    pixel_scale_arcsec: float
    correlation_px: float
    """Of the noise, in the detection band."""
    noise: NDArray[np.float32]
    """Of a stamp's pixel, in the simulator's flux units; NaN for a band without data."""
    flux_unit: NDArray[np.float32]
    """The survey's pixel value for a simulated flux of one."""
    calibrated: NDArray[np.bool_]
    """Whether `flux_unit` is from a zero point. If not, it assumes a typical depth."""

    @property
    def canvas(self) -> Canvas:
        return object_canvas(self.pixel_scale_arcsec, self.wavelengths_nm)

    def only(self, bands: list[int]) -> Self:
        return type(self)(
            tuple(self.psfs[band] for band in bands),
            tuple(self.wavelengths_nm[band] for band in bands),
            self.pixel_scale_arcsec,
            self.correlation_px,
            self.noise[bands],
            self.flux_unit[bands],
            self.calibrated[bands],
        )

    def conditions(self, noise: NDArray[np.float32]) -> Conditions:
        """For stamps with this (N, B) noise, in the survey's units."""
        limit = typical(instrument_for(self.pixel_scale_arcsec).photon_limit_sigma)
        sigma = torch.from_numpy(noise / self.flux_unit)
        return conditions_of(self.psfs, sigma, limit, self.correlation_px)


def nearest_band(nm: float) -> str:
    return min(WAVELENGTHS_NM, key=lambda band: abs(math.log(WAVELENGTHS_NM[band] / nm)))


def stamps_at(images: BlockImages, *, x: Floats, y: Floats) -> CutStamps:
    bands = list(images.bands.values())
    return cut_at(bands, images.grid, x=x, y=y, pixel_scale_arcsec=images.stamp_scale_arcsec)


def measure_psfs(images: BlockImages) -> Psfs:
    """From the pile-up of sizes that stars make. A band with too few of them is left out."""
    band, scale = images.reference, images.stamp_scale_arcsec
    x, y = find_stars(band, scale)
    if not len(x):
        return {}
    pixels = stamps_at(images, x=x[:MOST_STARS] + band.box.x0, y=y[:MOST_STARS] + band.box.y0)
    fits = (measure_psf(stamps, scale) for stamps in pixels.pixels.swapaxes(0, 1))
    return {name: psf for name, psf in zip(band_names(images), fits, strict=True) if psf}


def median_psfs(measured: Sequence[Psfs]) -> Psfs:
    """For each band, the PSF of median width."""
    medians = {}
    for band in {band for psfs in measured for band in psfs}:
        ordered = sorted((p[band] for p in measured if band in p), key=lambda p: p.fwhm_arcsec)
        medians[band] = ordered[len(ordered) // 2]
    return medians


def psfs_for(images: BlockImages, fwhm_arcsec: float | None) -> Psfs:
    """The user's width in every band if there is one, else what the stars show."""
    if fwhm_arcsec is None:
        return measure_psfs(images)
    slope = typical(instrument_for(images.stamp_scale_arcsec).psf_slope)
    return dict.fromkeys(band_names(images), Psf(fwhm_arcsec, slope))


def band_names(images: BlockImages) -> list[str]:
    return [band.image.band for band in images.bands.values()]


def reference_index(images: BlockImages) -> int:
    return band_names(images).index(images.reference.image.band)


def no_stars(tile: str) -> InputError:
    return InputError(
        f"{tile}: too few stars to measure the PSF, here and in the other tiles. "
        "Give its width in arcsec with --psf-fwhm."
    )


def observe(images: BlockImages, psfs: Psfs) -> Observing:
    """From stamps spread over the block. A band without a PSF takes the widest of the others."""
    band = images.reference
    rows, columns = np.nonzero(~np.isnan(band.pixels[::8, ::8]))
    spread = np.linspace(0, len(rows) - 1, min(len(rows), NOISE_STAMPS)).astype(int)
    x, y = 8.0 * columns[spread] + band.box.x0, 8.0 * rows[spread] + band.box.y0
    pixels = stamps_at(images, x=x, y=y).pixels
    noise = background_noise(pixels)
    instrument = instrument_for(images.stamp_scale_arcsec)
    sigma = _medians(noise, otherwise=np.nan)
    wavelengths = [
        wavelength_nm(band.image.band, images.tile.survey) or wavelength_nm(key) or 620.0
        for key, band in images.bands.items()
    ]
    usual_depth = usual_depths(instrument, [nearest_band(nm) for nm in wavelengths])
    zero_point = np.array([band.image.zero_point for band in images.bands.values()], float)
    assumed = usual_depth + 2.5 * np.log10(sigma)
    calibrated = np.abs(zero_point - assumed) < DEPTH_LEEWAY_MAG
    zero_point = np.nan_to_num(np.where(calibrated, zero_point, assumed), nan=ZERO_POINT)
    unit = (10 ** (0.4 * (zero_point - ZERO_POINT))).astype(np.float32)
    widest = max(psfs.values(), key=lambda psf: psf.fwhm_arcsec)
    return Observing(
        tuple(psfs.get(name, widest) for name in band_names(images)),
        tuple(wavelengths),
        images.stamp_scale_arcsec,
        measure_correlation(pixels[:, reference_index(images)]),
        (sigma / unit).astype(np.float32),
        unit,
        calibrated,
    )


def usual_depths(instrument: Instrument, bands: Sequence[str]) -> NDArray[np.float64]:
    """The magnitude of one sigma in one pixel, in the middle of the training range."""
    shallower = dict(zip(instrument.bands, instrument.shallower_mag, strict=True))
    offsets = np.array([shallower.get(band, OTHER_BAND_SHALLOWER_MAG) for band in bands])
    return np.asarray(typical(instrument.depth_mag) - offsets)


def background_noise(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    return measure_background(torch.from_numpy(pixels))[1].numpy()


def like_survey(seen: Sequence[Observing]) -> Instrument:
    """An instrument whose ranges span these blocks' conditions, with a little to spare."""
    first = seen[0]
    fwhm = np.array([min(psf.fwhm_arcsec for psf in block.psfs) for block in seen])
    depths = ZERO_POINT - 2.5 * np.log10([block.noise for block in seen])
    deepest = np.nanmax(depths, axis=1)
    shallower = _medians(deepest[:, None] - depths, otherwise=0.0)
    return replace(
        instrument_for(first.pixel_scale_arcsec),
        bands=tuple(nearest_band(nm) for nm in first.wavelengths_nm),
        pixel_scale_arcsec=first.pixel_scale_arcsec,
        psf_fwhm_arcsec=(0.9 * float(fwhm.min()), 1.25 * float(fwhm.max())),
        depth_mag=(float(deepest.min()) - 0.3, float(deepest.max()) + 0.3),
        shallower_mag=tuple(shallower.tolist()),
        drops_bands=False,
    )


def _medians(values: np.ndarray, *, otherwise: float) -> NDArray[np.float64]:
    """Of the finite values in each column."""
    columns = [column[np.isfinite(column)] for column in values.T]
    return np.array([np.median(column) if len(column) else otherwise for column in columns])
