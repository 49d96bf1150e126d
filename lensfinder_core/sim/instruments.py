"""Telescopes: the ranges of seeing, depth and noise, and the conditions of each stamp."""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from lensfinder_core.sim.canvas import Canvas, flux_of
from lensfinder_core.sim.colours import WAVELENGTHS_NM
from lensfinder_core.sim.draws import SHEET_SIGMAS_PX, Draws

Range = tuple[float, float]

POOR_SEEING, _POOR_DEPTH_MAG = 1.45, 1.6
# Euclid's NISP, in its mosaics.
_COARSE_FWHM_ARCSEC, _COARSE_SHEET = (0.36, 0.58), 4


@dataclass(frozen=True)
class Instrument:
    """The conditions that stamps are drawn from. Bands are keys of `WAVELENGTHS_NM`."""

    bands: tuple[str, ...]
    pixel_scale_arcsec: float
    psf_fwhm_arcsec: Range
    # The transfer function is exp(-k^slope): 2 is a Gaussian, 5/3 the atmosphere, less is wingier.
    psf_slope: Range
    # The magnitude of one sigma in one pixel, and how much shallower each band is than that.
    depth_mag: Range
    shallower_mag: tuple[float, ...]
    # The source brightness, in sigmas, at which photon noise equals the background's.
    photon_limit_sigma: Range
    small_field_chance: float = 0.08
    cosmic_ray_chance: float = 0.03
    drops_bands: bool = True
    # The most light in a second, wider core, as stacking exposures of unequal seeing leaves.
    psf_shoulder: float = 0.0
    # The smallest Einstein radius drawn, in PSF widths.
    least_radius_fwhm: float = 0.85
    compact_disk_share: float = 0.0
    # The most light in a displaced copy of the PSF's core, and in a ring around it.
    psf_lopsided: float = 0.0
    psf_ring: float = 0.0
    # The share of stamps whose seeing is up to `POOR_SEEING` times worse. As many are
    # shallower, and as many have strongly correlated noise.
    poor_chance: float = 0.0
    # Bands of a second camera, whose wider pixels were resampled to those of the first band.
    coarse_bands: tuple[str, ...] = ()

    def canvas(self, size_px: int) -> Canvas:
        wavelengths = tuple(WAVELENGTHS_NM[band] for band in self.bands)
        return Canvas(size_px, self.pixel_scale_arcsec, wavelengths)


INSTRUMENTS = {
    "space": Instrument(
        bands=("vis",),
        pixel_scale_arcsec=0.1,
        psf_fwhm_arcsec=(0.1, 0.24),
        psf_slope=(1.25, 1.8),
        depth_mag=(29.3, 31.5),
        shallower_mag=(0.0,),
        photon_limit_sigma=(5.0, 60.0),
        small_field_chance=0.22,
        cosmic_ray_chance=0.12,
    ),
    "ground": Instrument(
        bands=("u", "g", "r", "i"),
        pixel_scale_arcsec=0.2,
        psf_fwhm_arcsec=(0.5, 1.25),
        psf_slope=(1.4, 1.95),
        depth_mag=(28.6, 30.6),
        shallower_mag=(1.2, -0.15, 0.0, 0.6),
        photon_limit_sigma=(25.0, 250.0),
        psf_shoulder=0.25,
        least_radius_fwhm=1.15,
        compact_disk_share=0.18,
    ),
}


@dataclass(frozen=True)
class Conditions:
    """How N stamps were seen. Fields are (N, B, 1, 1), or (N, 1, 1, 1) if bands share them."""

    present: Tensor
    psf_fwhm_arcsec: Tensor
    psf_slope: Tensor
    psf_e1: Tensor
    psf_e2: Tensor
    shift_x_px: Tensor
    shift_y_px: Tensor
    noise: Tensor
    noise_sheet: Tensor
    photon_limit_sigma: Tensor
    psf_shoulder: Tensor
    # The shares of the light in the displaced core and in the ring, and how far off they lie.
    psf_echo: Tensor
    psf_ring: Tensor
    echo_x_arcsec: Tensor
    echo_y_arcsec: Tensor

    def __getitem__(self, rows: Tensor | slice) -> Conditions:
        return Conditions(*(getattr(self, field.name)[rows] for field in fields(self)))

    def best_fwhm_arcsec(self) -> Tensor:
        return self.psf_fwhm_arcsec.masked_fill(~self.present, torch.inf).amin(1, keepdim=True)

    def correlation_penalty(self) -> Tensor:
        """The variance of a sum over many pixels, relative to that in uncorrelated noise."""
        apart = torch.arange(-4, 5, device=self.noise.device)
        sigmas = self.noise.new_tensor(SHEET_SIGMAS_PX).clamp(min=0.01)
        kernels = torch.exp(-0.5 * (apart / sigmas[:, None]) ** 2)
        return ((kernels.sum(1) / kernels.norm(dim=1)) ** 4)[self.noise_sheet]  # type: ignore[no-any-return]

    def variance(self, sky: Tensor) -> Tensor:
        """Of each pixel of a blurred scene: the background's and its own photons'."""
        return (sky * (self.noise / self.photon_limit_sigma)).clamp_(min=0).add_(self.noise**2)


def draw_conditions(draws: Draws, instrument: Instrument) -> Conditions:
    count = len(instrument.bands)

    def scatter(sigma: float) -> Tensor:
        return torch.cat([draws.normal(0.0, sigma * (count > 1)) for _ in range(count)], 1)

    shallower = torch.tensor(instrument.shallower_mag, device=draws.device).view(-1, 1, 1)
    shoulder, none = instrument.psf_shoulder, shallower.new_zeros(len(draws), 1, 1, 1)
    conditions = Conditions(
        present=_draw_present(draws, instrument),
        psf_fwhm_arcsec=draws.log_uniform(*instrument.psf_fwhm_arcsec) * scatter(0.15).exp(),
        psf_slope=draws.uniform(*instrument.psf_slope),
        psf_e1=draws.normal(0.0, 0.06),
        psf_e2=draws.normal(0.0, 0.06),
        shift_x_px=scatter(0.15),
        shift_y_px=scatter(0.15),
        noise=flux_of(draws.uniform(*instrument.depth_mag) - shallower + scatter(0.35)),
        noise_sheet=draws.choice((0.42, 0.33, 0.19, 0.06)).view(-1, 1, 1, 1),
        photon_limit_sigma=draws.log_uniform(*instrument.photon_limit_sigma),
        psf_shoulder=draws.uniform(-shoulder, shoulder).clamp(min=0) if shoulder else none,
        psf_echo=none,
        psf_ring=none,
        echo_x_arcsec=none,
        echo_y_arcsec=none,
    )
    if instrument.poor_chance:
        conditions = _poorer(draws, conditions, instrument.poor_chance)
    if instrument.psf_lopsided or instrument.psf_ring:
        conditions = _with_echoes(draws, conditions, instrument)
    return _coarser(draws, conditions, instrument) if instrument.coarse_bands else conditions


def _poorer(draws: Draws, conditions: Conditions, chance: float) -> Conditions:
    seeing = POOR_SEEING ** (draws.chance(chance) * draws.uniform(0.3, 1.0))
    # Images with wider pixels are resampled a second time, which correlates their noise further.
    smoothed = torch.where(draws.chance(0.25), _COARSE_SHEET, _COARSE_SHEET - 1)
    lost_mag = draws.chance(chance) * draws.uniform(0.0, _POOR_DEPTH_MAG)
    return replace(
        conditions,
        psf_fwhm_arcsec=conditions.psf_fwhm_arcsec * seeing,
        noise=conditions.noise * 10 ** (0.4 * lost_mag),
        noise_sheet=torch.where(draws.chance(chance), smoothed, conditions.noise_sheet),
    )


def _with_echoes(draws: Draws, conditions: Conditions, instrument: Instrument) -> Conditions:
    """A ring within the core only flattens its top, as poor focus does, and may hold more light."""
    in_fwhm = draws.uniform(0.35, 1.3)
    x, y = draws.offset(conditions.best_fwhm_arcsec() * in_fwhm)
    return replace(
        conditions,
        psf_echo=draws.uniform() ** 2 * instrument.psf_lopsided,
        psf_ring=(draws.uniform() ** 2 * instrument.psf_ring / in_fwhm**2).clamp(max=0.75),
        echo_x_arcsec=x,
        echo_y_arcsec=y,
    )


def _coarser(draws: Draws, conditions: Conditions, instrument: Instrument) -> Conditions:
    is_coarse = [band in instrument.coarse_bands for band in instrument.bands]
    coarse = torch.tensor(is_coarse, device=draws.device).view(-1, 1, 1)
    widths = [draws.log_normal(1.0, 0.07) for _ in is_coarse]
    fwhm = torch.cat(widths, 1) * draws.uniform(*_COARSE_FWHM_ARCSEC)
    return replace(
        conditions,
        psf_fwhm_arcsec=torch.where(coarse, fwhm, conditions.psf_fwhm_arcsec),
        noise_sheet=torch.where(coarse, _COARSE_SHEET, conditions.noise_sheet),
    )


def draw_noise(draws: Draws, conditions: Conditions, size_px: int) -> Tensor:
    """(N, B, size, size) noise of unit variance, correlated as resampling leaves it."""
    bands = conditions.noise.shape[1]
    each, _ = draws.spawn(torch.full((len(draws),), bands))
    sheets = conditions.noise_sheet.expand_as(conditions.noise)
    return each.field(sheets, size_px).view(-1, bands, size_px, size_px)


def _draw_present(draws: Draws, instrument: Instrument) -> Tensor:
    """All bands, the deep ones, a single one (most often the deepest red one), or any subset."""
    bands = instrument.bands
    order = torch.arange(len(bands), device=draws.device).view(-1, 1, 1)
    usual = {"u": 0.1, "r": 3.0, "i": 1.3, "z": 0.3, "y": 0.1}
    weights = [usual.get(band, 0.8) * (band not in instrument.coarse_bands) for band in bands]
    single = order == draws.choice(weights).view(-1, 1, 1, 1)
    some = single | torch.cat([draws.chance(0.45) for _ in bands], 1)
    # The deep bands of a survey run from g to i, z or y.
    reddest_nm = draws.uniform(800.0, 1100.0)
    nm = reddest_nm.new_tensor(instrument.canvas(1).wavelengths_nm).view(-1, 1, 1)
    deep = single | ((nm > WAVELENGTHS_NM["u"]) & (nm < reddest_nm))
    options = torch.stack([torch.ones_like(single), deep, single, some])
    shares = (0.4, 0.0, 0.5, 0.1) if instrument.coarse_bands else (0.17, 0.3, 0.35, 0.18)
    chosen = draws.choice(shares) * instrument.drops_bands
    return options[chosen, torch.arange(len(draws), device=draws.device)]
