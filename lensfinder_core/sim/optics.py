"""The PSF and noise of one image as the simulator describes them, and their measurement."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import least_squares
from torch import Tensor

from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.draws import SHEET_SIGMAS_PX
from lensfinder_core.sim.instruments import Conditions

FEWEST_STARS = 3
_STAR_PX = 33
_CENTRING_PX = 4
_SHEETS_PX = np.array(SHEET_SIGMAS_PX)
_UNRELATED_PX = 5


@dataclass(frozen=True)
class Psf:
    """`slope` is that of `Instrument.psf_slope`; e1 stretches it along x, and e2 diagonally."""

    fwhm_arcsec: float
    slope: float = 5 / 3
    e1: float = 0.0
    e2: float = 0.0

    @property
    def axis_ratio(self) -> float:
        stretch = math.hypot(self.e1, self.e2)
        return math.sqrt((1 - stretch) / (1 + stretch))


def conditions_of(
    psfs: Sequence[Psf], noise: Tensor, photon_limit_sigma: float, correlation_px: float = 0.0
) -> Conditions:
    """N stamps seen through one PSF for each band. `noise` is (N, B), NaN for an absent band."""
    noise = noise[..., None, None]
    zero = torch.zeros_like(noise)
    fwhm, slope, e1, e2 = (
        zero + torch.tensor(values).view(-1, 1, 1)
        for values in zip(*map(astuple, psfs), strict=True)
    )
    return Conditions(
        present=noise > 0,
        psf_fwhm_arcsec=fwhm,
        psf_slope=slope,
        psf_e1=e1,
        psf_e2=e2,
        shift_x_px=zero,
        shift_y_px=zero,
        noise=noise.nan_to_num(1.0),
        noise_sheet=zero[:, :1].long() + int(np.abs(_SHEETS_PX - correlation_px).argmin()),
        photon_limit_sigma=zero[:, :1] + photon_limit_sigma,
        psf_shoulder=zero[:, :1],
        psf_echo=zero[:, :1],
        psf_ring=zero[:, :1],
        echo_x_arcsec=zero[:, :1],
        echo_y_arcsec=zero[:, :1],
    )


def star_image(psf: Psf, pixel_scale_arcsec: float, size_px: int = _STAR_PX) -> NDArray[np.float32]:
    """A centred star of unit flux, drawn as the simulator draws them."""
    canvas = Canvas(size_px, pixel_scale_arcsec, (1.0,))
    one, sky = torch.ones(1, 1, 1, 1), torch.zeros(1, 1, size_px, size_px)
    canvas.points(one, torch.zeros(1, dtype=torch.long), sky, x=0 * one, y=0 * one)
    return blur(sky, conditions_of([psf], one[0, 0], 1.0), pixel_scale_arcsec)[0, 0].numpy()


def measure_psf(stars: NDArray[np.float32], pixel_scale_arcsec: float) -> Psf | None:
    """Fit the median of (N, H, W) stamps centred on stars. None if too few of them are whole."""
    first = (stars.shape[-1] - _STAR_PX) // 2
    windows = stars[:, first : first + _STAR_PX, first : first + _STAR_PX].astype(np.float64)
    centred = [star for star in map(_centred, windows) if star is not None]
    if len(centred) < FEWEST_STARS:
        return None
    stack = np.median(centred, axis=0)

    def misfit(values: NDArray[np.float64]) -> NDArray[np.float64]:
        model = star_image(_psf_of(values), pixel_scale_arcsec).ravel()
        design = np.column_stack([model, np.ones(model.size)])
        return np.asarray(design @ np.linalg.lstsq(design, stack.ravel())[0] - stack.ravel())

    fwhm_arcsec = 2 * math.sqrt((stack > stack.max() / 2).sum() / math.pi) * pixel_scale_arcsec
    # No value is near zero, so that relative steps stay above the rounding of float32.
    bounds = [0.5 * pixel_scale_arcsec, 1, 0.4, 0.4], [2 * fwhm_arcsec, 2, 1.6, 1.6]
    fit = least_squares(misfit, [fwhm_arcsec, 1.6, 1, 1], bounds=bounds, diff_step=3e-3, xtol=1e-4)
    return _psf_of(fit.x)


def measure_correlation(pixels: NDArray[np.float32]) -> float:
    """The sigma, in pixels, of the simulator's smoothing nearest to that of these stamps' noise.

    Neighbouring pixels differ less than distant ones by as much as they are correlated.
    """
    rows = pixels[..., ::4, :]
    near, far = (np.abs(rows[..., lag:] - rows[..., :-lag]) for lag in (1, _UNRELATED_PX))
    if not (far := far[far > 0]).size:
        return 0.0
    found = 1 - (np.median(near[near > 0]) / np.median(far)) ** 2
    kernels = np.exp(-0.5 * (np.arange(-12, 13) / _SHEETS_PX[:, None].clip(0.01)) ** 2)
    expected = (kernels[:, 1:] * kernels[:, :-1]).sum(1) / (kernels**2).sum(1)
    return float(_SHEETS_PX[np.abs(expected - found).argmin()])


def _psf_of(values: NDArray[np.float64]) -> Psf:
    fwhm_arcsec, slope, plus, cross = map(float, values)
    return Psf(fwhm_arcsec, slope, plus - 1, cross - 1)


def _centred(window: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The star moved to the middle and scaled to a unit core, unless it is masked or absent."""
    if np.isnan(window).any():
        return None
    window = window - np.median(window)
    core = slice(_STAR_PX // 2 - _CENTRING_PX, _STAR_PX // 2 + _CENTRING_PX + 1)
    if not (flux := window[core, core].sum()) > 0:
        return None
    bright = (window[core, core] / window[core, core].max() - 0.1).clip(min=0)
    shift = _CENTRING_PX - np.array(ndimage.center_of_mass(bright))
    return np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(window / flux), shift)).real
