"""One band of one object as modellers need it: calibrated, with its noise and its PSF."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lensfinder.surveys.images.band_pixels import BandPixels
from lensfinder.surveys.images.psfs import Psf
from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Floats, Pixels, gather, nearest
from lensfinder_core.preprocessing.noise import stamp_noise
from lensfinder_core.psf_kernels import MOFFAT_BETA, moffat

RmsSource = Literal["survey", "scaled", "sky"]
# The sky is measured in a square this wide, of which a fifth must have data.
SKY_ARCSEC = 60.0
# Weights that miss the measured noise by more than this factor are only relative.
_WEIGHT_LEEWAY, _BIN_PX = 2.0, 6


@dataclass(frozen=True)
class BandCutout:
    """An odd square about an object. Its maps are NaN where `pixels` is."""

    band: str
    pixels: Pixels
    wcs: Floats
    """The local TAN projection, in the order of `WCS_COLUMNS`; its ra and dec may be NaN."""
    centre_px: tuple[float, float]
    """The object's x and y, counted from 0."""
    zero_point: float | None = None
    unit: str = ""
    rms: Pixels | None = None
    rms_source: RmsSource = "sky"
    noise: float = math.nan
    """The measured scatter of the sky."""
    sky: float = math.nan
    psf: Psf | None = None
    from_tile: bool = True
    """If not, it is a part of the run's stamp, on the model's pixels."""

    @property
    def matrix_arcsec(self) -> Floats:
        """East and north for a step in x and in y."""
        return 3600 * self.wcs[4:].reshape(2, 2)

    @property
    def pixel_scale_arcsec(self) -> float:
        return math.sqrt(abs(np.linalg.det(self.matrix_arcsec)))

    def with_seeing(self, fwhm_arcsec: float | None) -> BandCutout:
        """With a PSF of this width, unless it has one."""
        if self.psf or not fwhm_arcsec:
            return self
        kernel = moffat(fwhm_arcsec / self.pixel_scale_arcsec)
        return replace(self, psf=Psf(kernel, "moffat", f"--psf-fwhm, with beta {MOFFAT_BETA}"))


def side_px(size_arcsec: float, pixel_scale_arcsec: float) -> int:
    """The least odd number of pixels that spans the size, give or take rounding."""
    return math.ceil(size_arcsec / pixel_scale_arcsec - 0.1) | 1


def even_rms(pixels: Pixels, noise: float) -> Pixels | None:
    return np.where(np.isnan(pixels), pixels, np.float32(noise)) if noise > 0 else None


def cut_band(band: BandPixels, *, ra: float, dec: float, size_arcsec: float) -> BandCutout | None:
    """A copy of the band's own pixels, still without a PSF. None if none of them has data."""
    image, (x, y) = band.image, band.to_pixel(ra=ra, dec=dec)
    if np.isnan(x[0]):
        return None
    column, row, scale = nearest(x), nearest(y), image.grid.pixel_scale_arcsec

    def window(array: Pixels, size: int) -> Pixels:
        return np.asarray(gather(array, x=column, y=row, size=size)[0])

    side = side_px(size_arcsec, scale)
    if np.isnan(pixels := window(band.pixels, side)).all():
        return None
    noise = _noise(window(band.pixels, max(side, STAMP_PX)))
    wide = window(band.pixels, side_px(SKY_ARCSEC, scale))
    rms = even_rms(pixels, noise)
    source: RmsSource = "sky"
    if band.rms is not None:
        rms, source = np.where(np.isnan(pixels), pixels, window(band.rms, side)), "survey"
        usual = float(np.nanmedian(window(band.rms, max(side, STAMP_PX))))
        if image.noise and image.noise.kind == "weight" and _is_relative(usual, noise, wide):
            rms, source = rms * np.float32(noise / usual), "scaled"
    *middle, matrix = image.grid.local_tangents(
        x=(column + band.box.x0).astype(float), y=(row + band.box.y0).astype(float)
    )
    place = np.ravel(middle) if image.grid.on_sky else np.full(2, np.nan)
    return BandCutout(
        band=image.band,
        pixels=pixels,
        wcs=np.array([*place, side // 2 + 1, side // 2 + 1, *matrix.ravel()]),
        centre_px=(float((x - column)[0]) + side // 2, float((y - row)[0]) + side // 2),
        zero_point=image.zero_point,
        unit=image.unit,
        rms=rms,
        rms_source=source,
        noise=noise,
        sky=_sky(wide),
    )


def _noise(pixels: Pixels) -> float:
    return float(stamp_noise(pixels[None, None])[0, 0])


def _is_relative(rms: float, noise: float, pixels: Pixels) -> bool:
    """Resampling hides noise from single pixels, so a true map may be as high as bins show."""
    count = len(pixels) // _BIN_PX
    bins = pixels[: count * _BIN_PX, : count * _BIN_PX].reshape(count, _BIN_PX, count, _BIN_PX)
    unhidden = np.fmax(_noise(bins.sum(axis=(1, 3))) / _BIN_PX, noise)
    return bool(rms < noise / _WEIGHT_LEEWAY or rms > unhidden * _WEIGHT_LEEWAY)


def _sky(pixels: Pixels) -> float:
    """The clipped median. NaN where the image is so small that the object may fill it."""
    from astropy.stats import sigma_clipped_stats

    sample = pixels[:: len(pixels) // 100 + 1, :: len(pixels) // 100 + 1].astype(np.float64)
    valid = sample[~np.isnan(sample)]
    return float(sigma_clipped_stats(valid)[1]) if 5 * valid.size >= sample.size else math.nan
