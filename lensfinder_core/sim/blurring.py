"""What a telescope's PSF does to a scene."""

from functools import cache

import numpy as np
import torch
from scipy.special import j0
from torch import Tensor

from lensfinder_core.sim.instruments import Conditions
from lensfinder_core.sim.light import fade


def blur(sky: Tensor, conditions: Conditions, pixel_scale_arcsec: float) -> Tensor:
    """Convolve with each band's PSF. The convolution wraps around, so leave a margin."""
    size = sky.shape[-1]
    k_y = torch.fft.fftfreq(size, device=sky.device, dtype=sky.dtype)[:, None] * (2 * torch.pi)
    k_x = torch.fft.rfftfreq(size, device=sky.device, dtype=sky.dtype) * (2 * torch.pi)
    # Sines stand for the frequencies, so that a PSF narrower than two pixels does not ring.
    plus, cross = conditions.psf_e1, conditions.psf_e2
    k2 = (1 + plus) * _periodic_square(k_x) + (1 - plus) * _periodic_square(k_y)
    k2.addcmul_(k_x.sin() * (2 * cross), k_y.sin())
    slope = conditions.psf_slope
    width = conditions.psf_fwhm_arcsec / (pixel_scale_arcsec * _unit_fwhm(slope))
    wider = fade(k2 * -0.4 * (conditions.psf_fwhm_arcsec.mean(1, True) / pixel_scale_arcsec) ** 2)
    transfer = fade(k2.clamp_(min=1e-20).log_().mul_(slope / 2).exp_() * -(width**slope))
    transfer *= wider.sub_(1).mul_(conditions.psf_shoulder).add_(1)
    spectrum = torch.fft.rfft2(sky).mul_(transfer)
    if sky.shape[1] > 1:
        spectrum.mul_(torch.exp(-1j * k_x.sin() * conditions.shift_x_px))
        spectrum.mul_(torch.exp(-1j * k_y.sin() * conditions.shift_y_px))
    if (conditions.psf_echo + conditions.psf_ring).any():
        spectrum.mul_(_echoes(conditions, k_x, k_y, pixel_scale_arcsec))
    blurred: Tensor = torch.fft.irfft2(spectrum, s=(size, size))
    return blurred


def _echoes(conditions: Conditions, k_x: Tensor, k_y: Tensor, pixel_scale_arcsec: float) -> Tensor:
    """The transfer function of a core, its displaced copy and its ring."""
    x, y = (p / pixel_scale_arcsec for p in (conditions.echo_x_arcsec, conditions.echo_y_arcsec))
    k2 = _periodic_square(k_x) + _periodic_square(k_y)
    ring = torch.special.bessel_j0(k2.sqrt() * torch.hypot(x, y))
    echo = torch.exp(-1j * k_x * x) * torch.exp(-1j * k_y * y)
    # Smoothed by a pixel, so that shifts by fractions of one do not ring.
    both = (echo * conditions.psf_echo + ring * conditions.psf_ring) * fade(k2 * -0.6)
    return both.add_(1 - conditions.psf_echo - conditions.psf_ring)  # type: ignore[no-any-return]


def _periodic_square(k: Tensor) -> Tensor:
    """k^2 to fourth order, but level at the Nyquist frequency."""
    chord2 = 2 - 2 * k.cos()
    return chord2 + chord2 * chord2 / 12


def _unit_fwhm(slope: Tensor) -> Tensor:
    """The FWHM of the PSF whose transfer function is exp(-k^slope), for slopes from 1 to 2."""
    return sum((c * slope**n for n, c in enumerate(_fwhm_polynomial())), torch.zeros_like(slope))


@cache
def _fwhm_polynomial() -> list[float]:
    slopes, k, radii = np.linspace(1, 2, 11), np.linspace(0, 16, 800), np.linspace(0, 2, 100)
    profiles = (k * np.exp(-(k ** slopes[:, None]))) @ j0(np.outer(k, radii))
    widths = [2 * np.interp(-0.5, -profile / profile[0], radii) for profile in profiles]
    return [float(c) for c in np.polynomial.polynomial.polyfit(slopes, widths, 4)]
