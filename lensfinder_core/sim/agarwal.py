"""The noiseless source and DES-like target domains of Agarwal, Ciprijanovic and Nord (2024).

Stamps are (N, 3, 40, 40): g, r and z in electrons a second, at 0.263" a pixel.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lensfinder_core.sim.light import elliptical_radius2, sersic
from lensfinder_core.sim.mass import shear_deflection, sie_deflection

IMAGE_PX = 40
PIXEL_SCALE_ARCSEC = 0.263
EXPOSURE_S = 90.0
_FINE = 2
_BLOCK = 50
# The paper draws magnitudes from a table of which one row is public; ours scatter about that row.
_SOURCE_MAG = (21.9, 21.4, 21.3)
_LENS_MAG = (23.9, 22.2, 20.7)

PerBand = tuple[float, float, float]


@dataclass(frozen=True)
class Domain:
    """Conditions in g, r and z. `seeing_arcsec` holds the 16th, 50th and 84th centiles."""

    seeing_arcsec: tuple[PerBand, PerBand, PerBand]
    zero_point: PerBand
    sky_mag_arcsec2: PerBand
    read_noise_e: float
    median_exposures: float
    exposures_log_scatter: float


SOURCE = Domain(((0.9,) * 3,) * 3, (26.58,) * 3, (np.inf,) * 3, 0.0, 10, 0.0)
TARGET = Domain(
    seeing_arcsec=((0.98, 0.86, 0.74), (1.12, 0.96, 0.84), (1.40, 1.16, 1.00)),
    zero_point=(26.58, 26.78, 26.48),
    sky_mag_arcsec2=(22.02, 21.12, 18.73),
    read_noise_e=7.0,
    median_exposures=4,
    exposures_log_scatter=0.35,
)


def simulate_domains(
    count: int, *, seed: int = 10, domains: tuple[Domain, ...] = (SOURCE, TARGET)
) -> tuple[list[Tensor], Tensor]:
    """The same lenses as each domain sees them, and their (N,) Einstein radii in arcsec."""
    stamps = [torch.empty(count, 3, IMAGE_PX, IMAGE_PX) for _ in domains]
    radii = torch.empty(count)
    for start in range(0, count, _BLOCK):
        rng = np.random.default_rng([seed, start])
        light, theta_e = _lenses(rng)
        rows = slice(start, start + _BLOCK)
        radii[rows] = theta_e[: count - start]
        for kept, domain in zip(stamps, domains, strict=True):
            kept[rows] = _observe(light, domain, rng)[: count - start]
    return stamps, radii


def blur_and_bin(images: Tensor, fwhm_px: Tensor, *, factor: int = 1) -> Tensor:
    """Convolve (N, B, H, H) images with (N, B) Gaussians and sum blocks of `factor` pixels.

    `fwhm_px` is in output pixels.
    """
    size = images.shape[-1]
    lags = torch.arange(1.0 - size, size)
    sigma = (fwhm_px * factor / 2.3548).clamp(min=0.05)[..., None]
    kernel = (-0.5 * (lags / sigma).square()).clamp(min=-30).softmax(dim=-1)
    binned = kernel.unfold(-1, factor, 1).sum(dim=-1)
    matrix = binned.unfold(-1, size, factor).flip(-2)
    return matrix @ images @ matrix.transpose(-1, -2)


def _uniform(rng: np.random.Generator, low: float, high: float) -> Tensor:
    return torch.tensor(rng.uniform(low, high, (_BLOCK, 1, 1)), dtype=torch.float32)


def _normal(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal((_BLOCK, *shape), dtype=np.float32))


def _ellipse(rng: np.random.Generator) -> dict[str, Tensor]:
    e1, e2 = _uniform(rng, -0.2, 0.2), _uniform(rng, -0.2, 0.2)
    size = torch.hypot(e1, e2)
    return {"axis_ratio": (1 - size) / (1 + size), "angle": torch.atan2(e2, e1) / 2}


def _lenses(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Light on the fine grid, in units of a source of magnitude 0, from the priors of Table 1."""
    step = PIXEL_SCALE_ARCSEC / _FINE
    axis = (torch.arange(IMAGE_PX * _FINE) - (IMAGE_PX * _FINE - 1) / 2) * step
    x, y = axis[None, None, :], axis[None, :, None]
    theta_e = _uniform(rng, 1.0, 3.0)
    mass = sie_deflection(x=x, y=y, theta_e=theta_e, **_ellipse(rng))
    gamma1, gamma2 = _uniform(rng, -0.05, 0.05), _uniform(rng, -0.05, 0.05)
    shear = shear_deflection(x=x, y=y, gamma1=gamma1, gamma2=gamma2)
    source_x = x - mass[0] - shear[0] - _uniform(rng, -0.5, 0.5)
    source_y = y - mass[1] - shear[1] - _uniform(rng, -0.5, 0.5)

    light = torch.zeros(_BLOCK, 3, len(axis), len(axis))
    for (at_x, at_y), r_eff, index, mags in (
        ((source_x, source_y), (0.5, 1.0), (2.0, 4.0), _SOURCE_MAG),
        ((x, y), (1.0, 2.5), (2.0, 5.0), _LENS_MAG),
    ):
        # A sample that falls on the cusp would stand for far more light than its pixel holds.
        radius2 = elliptical_radius2(x=at_x, y=at_y, **_ellipse(rng)).add_((step / 4) ** 2)
        profile = sersic(radius2, r_eff=_uniform(rng, *r_eff), index=_uniform(rng, *index))
        mag = torch.tensor(mags) + 0.5 * _normal(rng, 1) + 0.15 * _normal(rng, 3)
        light.addcmul_(profile[:, None], (step**2 * 10 ** (-0.4 * mag))[..., None, None])
    return light, theta_e.flatten()


def _observe(light: Tensor, domain: Domain, rng: np.random.Generator) -> Tensor:
    low, median, high = torch.tensor(domain.seeing_arcsec)
    draw = _normal(rng, 3).clamp(-2.5, 2.5)
    seeing = median * torch.where(draw > 0, high / median, median / low) ** draw
    unit = 10 ** (0.4 * torch.tensor(domain.zero_point))
    image = blur_and_bin(light * unit[:, None, None], seeing / PIXEL_SCALE_ARCSEC, factor=_FINE)

    sky_mag = torch.tensor(domain.sky_mag_arcsec2) + 0.3 * _normal(rng, 3)
    sky = unit * 10 ** (-0.4 * sky_mag) * PIXEL_SCALE_ARCSEC**2
    scatter = (domain.exposures_log_scatter * _normal(rng, 3)).exp()
    exposures = (domain.median_exposures * scatter).round().clamp(1, 10)[..., None, None]
    electrons = (image + sky[..., None, None]) * EXPOSURE_S + domain.read_noise_e**2
    noise = (electrons / exposures).sqrt() / EXPOSURE_S
    return image + noise * _normal(rng, 3, IMAGE_PX, IMAGE_PX)
