"""Stamps like those of the Strong Lens Finding Challenge 1.0 (Metcalf et al. 2019).

The parameters were fitted to the challenge's two label tables, which give each lens's Einstein
radius, the number of pixels in which its lensed image exceeds the noise, and their sum in sigmas.
As there, a lens is labelled a lens however faint, and a non-lens is the same scene with no source.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.sim import artefacts, galaxies
from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.canvas import Canvas, Shape
from lensfinder_core.sim.challenge_presets import RADIUS_QUANTILES, Preset
from lensfinder_core.sim.colours import WAVELENGTHS_NM, galaxy_fluxes
from lensfinder_core.sim.deflector import draw_deflector
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import Conditions, draw_noise
from lensfinder_core.sim.optics import Psf, conditions_of
from lensfinder_core.sim.stamps import BATCH, CANVAS_PX, STAMP, Stamps

# The challenge's fluxes are at a zero point of 0, and the canvas's at 25.
_FLUX_UNIT = 1e-10
_PHOTON_LIMIT_SIGMA = 300.0
_SOURCE_PARTS = 2


@dataclass(frozen=True)
class ChallengeSimulator:
    """Stamp number i of a seed is the same whatever else is drawn with it.

    Truth columns: index, is_lens, theta_e_arcsec (NaN for a non-lens), and as in the
    challenge's tables lensed_pixels and lensed_flux_sigma, here in the first band.
    """

    instrument: Preset
    seed: int = 0

    def batches(self, count: int, *, start: int = 0, size: int = BATCH) -> Iterator[Stamps]:
        for first in range(start, start + count, size):
            yield self.draw(np.arange(first, min(first + size, start + count)))

    def draw(self, indices: ArrayLike) -> Stamps:
        preset, draws = self.instrument, Draws(self.seed, indices)
        wavelengths = tuple(WAVELENGTHS_NM[band] for band in preset.bands)
        canvas = Canvas(CANVAS_PX, preset.pixel_scale_arcsec, wavelengths)
        is_lens = draws.chance(preset.lens_fraction).flatten()
        like_survey = draws.chance(preset.survey_share)
        conditions, theta_e = self._conditions(draws, like_survey), self._radii(draws)
        sky, host = self._foreground(draws, canvas, theta_e, like_survey)
        pixels = self._observed(sky, conditions)
        lensed = torch.zeros_like(pixels[:, :1])
        each, rows = draws.spawn(is_lens)
        if len(each):
            images = self._images(each, canvas, host, rows, theta_e[rows])
            images = self._at_brightness(each, canvas, images, conditions[rows])
            pixels.index_add_(0, rows, images)
            lensed[rows] = images[:, :1] / conditions.noise[rows, :1]
        noise = draw_noise(draws, conditions, STAMP_PX)
        pixels.addcmul_(noise, conditions.variance(pixels).sqrt_())
        if preset.masks:
            artefacts.add_masks(draws, pixels, conditions.noise)
        seen = (lensed > 1).float()
        truth = {
            "index": np.asarray(indices, np.int64),
            "is_lens": is_lens.numpy(),
            "theta_e_arcsec": theta_e.flatten().masked_fill(~is_lens, torch.nan).numpy(),
            "lensed_pixels": seen.sum((1, 2, 3)).int().numpy(),
            "lensed_flux_sigma": lensed.mul_(seen).sum((1, 2, 3)).numpy(),
        }
        return Stamps(pixels.mul_(_FLUX_UNIT), truth)

    def _conditions(self, draws: Draws, like_survey: Tensor) -> Conditions:
        preset = self.instrument
        noisier = torch.where(like_survey, draws.uniform(2.0, 3.5), 1.0).view(-1, 1)
        noise = torch.tensor(preset.noise) / _FLUX_UNIT * noisier
        psfs = [Psf(fwhm) for fwhm in preset.psf_fwhm_arcsec]
        return replace(conditions_of(psfs, noise, _PHOTON_LIMIT_SIGMA), noise_sheet=like_survey * 1)

    def _radii(self, draws: Draws) -> Tensor:
        knots = np.log(self.instrument.theta_e_arcsec)
        logs = np.interp(draws.uniform().numpy(), RADIUS_QUANTILES, knots)
        return torch.from_numpy(logs).exp().float()

    def _foreground(
        self, draws: Draws, canvas: Canvas, theta_e: Tensor, like_survey: Tensor
    ) -> tuple[Tensor, Shape]:
        """A smooth galaxy, satellites that grow in number with its mass, and the field."""
        bright = like_survey | draws.chance(0.15)
        mag = torch.where(bright, draws.uniform(19.0, 21.5), draws.normal(22.6, 0.6))
        x, y = draws.offset(draws.uniform(0.0, canvas.pixel_scale_arcsec))
        host = galaxies.draw_early_type(draws, x=x, y=y, mag=mag)
        size = host.shape.r_eff_arcsec * draws.log_uniform(0.35, 1.3)
        shape = replace(host.shape, r_eff_arcsec=size, index=draws.log_uniform(0.8, 4.0))
        fluxes = host.fluxes(draws, canvas, age=draws.uniform(0.2, 1.0))
        sky = canvas.sersic(shape, fluxes, canvas.blank(draws))
        each, owners = draws.spawn(draws.uniform() * (1.1 + theta_e))
        x, y = each.offset((0.5 + theta_e[owners]) * each.uniform(0.2, 1.3))
        fainter = mag[owners].clamp(min=22.0) + each.uniform(0.0, 2.5)
        galaxies.add_small_galaxies(each, canvas, owners, sky, x=x, y=y, mag=fainter)
        half = canvas.size_px * canvas.pixel_scale_arcsec / 2
        each, owners = draws.spawn(draws.uniform(0.0, 6.0))
        x, y = each.uniform(-half, half), each.uniform(-half, half)
        mag = (25.3 + 2.5 * each.uniform().log10()).clamp(min=20.0)
        return galaxies.add_small_galaxies(each, canvas, owners, sky, x=x, y=y, mag=mag), shape

    def _images(
        self, draws: Draws, canvas: Canvas, host: Shape, rows: Tensor, theta_e: Tensor
    ) -> Tensor:
        """(N, 1, size, size) images of a source of two parts, near the caustics."""
        preset, scale = self.instrument, canvas.pixel_scale_arcsec
        deflector = draw_deflector(
            draws, x=host.x[rows], y=host.y[rows], theta_e_arcsec=theta_e,
            axis_ratio=host.axis_ratio[rows], angle=host.angle[rows],
        )  # fmt: skip
        axis = canvas.axis(theta_e.device)
        beta_x, beta_y = deflector.trace(x=axis, y=axis[:, None])
        knots, sizes = np.log(preset.source_r_eff_arcsec).T
        median = torch.from_numpy(np.interp(theta_e.log().numpy(), knots, sizes)).exp().float()
        r_eff = draws.log_normal(median, preset.source_scatter)
        x, y = draws.offset(theta_e * draws.uniform(0.0, 0.6))
        images = torch.zeros_like(beta_x)
        for part in range(_SOURCE_PARTS):
            dx, dy = draws.offset(r_eff * draws.uniform(0.0, 1.5 * part))
            shape = Shape(
                x + dx, y + dy, r_eff * draws.uniform(0.7, 1.3), draws.log_uniform(0.6, 1.5),
                draws.uniform(0.35, 1.0), draws.angle(),
            )  # fmt: skip
            light = shape.brightness(x=beta_x, y=beta_y, step_arcsec=scale)
            images.addcmul_(light, draws.uniform(0.0, 1.0) ** part)
        return images

    def _at_brightness(
        self, draws: Draws, canvas: Canvas, images: Tensor, conditions: Conditions
    ) -> Tensor:
        """The images in each band, with a drawn peak in the first."""
        preset = self.instrument
        redshift = draws.log_normal(1.8, 0.42).clamp(0.6, 4.0)
        mag, age = torch.full_like(redshift, 25.0), draws.uniform(0.0, 0.3)
        colours = galaxy_fluxes(draws, canvas, mag=mag, redshift=redshift, age=age)
        images = self._observed(images * colours, conditions)
        peak = draws.log_normal(*preset.peak_sigma)
        peak *= torch.where(draws.chance(0.04), draws.uniform(0.0, math.log(100)).exp(), 1.0)
        peak *= ~draws.chance(preset.unseen_share)
        found = images[:, :1].amax((2, 3), keepdim=True).clamp_(min=1e-12)
        return images.mul_(peak * conditions.noise[:, :1] / found)

    def _observed(self, sky: Tensor, conditions: Conditions) -> Tensor:
        blurred = blur(sky, conditions, self.instrument.pixel_scale_arcsec)
        return blurred[..., STAMP, STAMP].contiguous()
