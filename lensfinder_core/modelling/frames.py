"""The image of one band, and the part of it that is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import fft, ndimage

from lensfinder_core.modelling.profiles import Array
from lensfinder_core.preprocessing.noise import stamp_noise
from lensfinder_core.psf_kernels import fwhm_px

# How much more noise than their pixels suggest resampled images have over an area, and at most.
_CORRELATED, _MOST_CORRELATION = 1.8, 6.0


@dataclass(frozen=True)
class Exposure:
    """One band around a lens, at its own pixels."""

    pixels: Array
    """(y, x), NaN where invalid."""
    matrix: Array
    """(2, 2): arcsec east and north, for a step in x and in y."""
    origin: tuple[float, float]
    """The pixel (x, y) from which positions are counted."""
    psf: Array | None = None
    """A centred kernel of odd sides, at the same pixels."""
    rms: Array | None = None

    @property
    def pixel_arcsec(self) -> float:
        return float(abs(np.linalg.det(self.matrix)) ** 0.5)

    @cached_property
    def fwhm_arcsec(self) -> float:
        return self.pixel_arcsec * (1.0 if self.psf is None else fwhm_px(self.psf))

    def about(self, x: float, y: float) -> Self:
        """The same, with positions counted from this one."""
        column, row = self.origin + np.linalg.solve(self.matrix, [x, y])
        return replace(self, origin=(column, row))

    def positions(self, columns: Array, rows: Array) -> tuple[Array, Array]:
        """x and y of each pixel of a grid, flattened."""
        offsets = np.meshgrid(columns - self.origin[0], rows - self.origin[1])
        x, y = (self.matrix @ np.reshape(offsets, (2, -1))).astype(np.float32)
        return x, y

    @cached_property
    def noise(self) -> tuple[float, Array]:
        """The sky's noise, and that of each pixel relative to it. NaN if there is none to measure.

        It is the noise that sums over several pixels show, which resampling raises.
        """
        pixels = self.pixels.astype(np.float32)
        single, noise = _noise_in_boxes(pixels)
        if noise > _CORRELATED * single:
            height, width = (side // 2 for side in pixels.shape)
            pairs = pixels[: 2 * height, : 2 * width].reshape(height, 2, width, 2).sum((1, 3)) / 2
            noise = np.fmax(noise, _noise_in_boxes(pairs)[1])
        noise = float(np.fmin(np.fmax(noise, single), _MOST_CORRELATION * single))
        if self.rms is None or not (known := self.rms > 0).any():
            return noise, np.ones_like(pixels)
        return noise, np.where(known, self.rms / np.median(self.rms[known]), np.nan)


@dataclass(frozen=True)
class Frame:
    """Some pixels of an exposure, in units of the sky's noise in one of its own pixels."""

    square: tuple[Array, Array]
    """x and y of every pixel of the square in which models are blurred, flattened."""
    used: Array
    """The indices of those that are fitted. The next four fields have only these."""
    x: Array
    y: Array
    data: Array
    variance: Array
    transfer: Array
    pixel_arcsec: float
    unit: float
    """The exposure's pixel value that is 1 here."""

    @classmethod
    def of(cls, exposure: Exposure, radius_arcsec: float, most_px: float) -> Self:
        """The circle of this radius, binned until it is at most `most_px` wide."""
        scale, (noise, relative) = exposure.pixel_arcsec, exposure.noise
        radius_px = min(radius_arcsec / scale, 0.75 * max(exposure.pixels.shape))
        step = int(np.ceil(2 * radius_px / most_px))
        # The margin takes the light that the FFT wraps around.
        side = fft.next_fast_len(
            int(2 * (radius_px + exposure.fwhm_arcsec / scale) / step) + 1, real=True
        )
        first = [round(at - (side * step - 1) / 2) for at in exposure.origin]
        data, variance = (
            _binned(each, first, side, step) for each in (exposure.pixels, relative**2)
        )
        x, y = exposure.positions(*(at + step * np.arange(side) + (step - 1) / 2 for at in first))
        used = np.flatnonzero(np.isfinite(data + variance) & (np.hypot(x, y) < radius_px * scale))
        fitted = x[used], y[used], data[used] * (step / noise), variance[used]
        transfer = transfer_of(exposure.psf, side, step)
        return cls((x, y), used, *fitted, transfer, scale * step, noise / step)

    def blurred(self, images: Array) -> Array:
        """The fitted pixels of images of the square, behind the PSF."""
        side = len(self.transfer)
        spectra = fft.rfft2(images.reshape(-1, side, side))
        spectra *= self.transfer
        blurred = fft.irfft2(spectra, (side, side), overwrite_x=True).reshape(images.shape)
        return np.asarray(blurred.take(self.used, axis=1))


def _noise_in_boxes(pixels: Array) -> Array:
    """That of single pixels, and what it would be if sums of nine were of independent ones."""
    sums = ndimage.convolve(pixels, np.full((3, 3), 1 / 3), mode="nearest")
    return np.asarray(stamp_noise(np.array([[pixels, sums]]))[0])


def _binned(image: Array, first: list[int], side: int, step: int) -> Array:
    rows, columns = (at + np.arange(side * step) for at in first[::-1])
    padded = np.pad(image.astype(np.float32), 1, constant_values=np.nan)
    square = padded.take(rows + 1, 0, mode="clip").take(columns + 1, 1, mode="clip")
    return np.asarray(square.reshape(side, step, side, step).mean((1, 3))).ravel()


def transfer_of(psf: Array | None, side: int, step: int = 1) -> Array:
    """The kernel's Fourier transform, at the frequencies of the binned pixels."""
    psf = np.ones((1, 1)) if psf is None else psf
    down, across = (
        np.exp(-2j * np.pi * np.outer(frequencies / step, np.arange(size) - size // 2))
        # A binned pixel is the mean of its parts.
        * (np.sinc(frequencies) / np.sinc(frequencies / step))[:, None]
        for frequencies, size in zip(
            (fft.fftfreq(side), fft.rfftfreq(side)), psf.shape, strict=True
        )
    )
    return np.asarray(down @ (psf / psf.sum()) @ across.T, np.complex64)
