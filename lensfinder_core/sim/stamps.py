"""Labelled stamps: scenes, observed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.sim import arcs, artefacts, scenes
from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.deflector import Deflector
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import Conditions, Instrument, draw_conditions, draw_noise
from lensfinder_core.sim.pictures import GalaxyPictures
from lensfinder_core.sim.populations import KINDS, LENS_KINDS, Population

# A stamp counts as a lens only if its arcs reach this signal-to-noise ratio.
DETECTABLE_SNR = 10.0
# A GPU draws thirty times as many stamps a second in large batches.
BATCH, _GPU_BATCH = 128, 4096

# A fast size for the FFT, with a margin for the light that wraps around.
CANVAS_PX = 112
STAMP = slice(5, 5 + STAMP_PX)
# Few enough stamps to stay in a CPU's cache.
_CPU_CHUNK = 16
# Around a brighter pixel, the rounding of a float32 FFT shows above the noise.
_DAZZLING_SIGMA = 1e5


@dataclass(frozen=True)
class Stamps:
    """`pixels` is (N, B, 101, 101), NaN where invalid; `truth` has a value for each stamp.

    Truth columns: index, kind, is_lens, theta_e_arcsec, arc_snr, magnification, source_mag (these
    four NaN for a non-lens), psf_fwhm_arcsec (of the sharpest band present).
    """

    pixels: Tensor
    truth: dict[str, np.ndarray]
    offsets_px: Tensor | None = None
    """(N, 2) x and y of each object's centre, from the stamp's."""


@dataclass(frozen=True)
class Simulator:
    """Stamp number i of a seed is the same whatever else is drawn with it."""

    instrument: Instrument
    population: Population = field(default_factory=Population)
    seed: int = 0
    device: str = "cpu"
    pictures: GalaxyPictures | None = None

    def batches(self, count: int, *, start: int = 0, size: int | None = None) -> Iterator[Stamps]:
        size = size or (BATCH if self.device == "cpu" else _GPU_BATCH)
        for first in range(start, start + count, size):
            yield self.draw(np.arange(first, min(first + size, start + count)))

    def draw(self, indices: ArrayLike) -> Stamps:
        draws = Draws(self.seed, indices, self.device)
        kinds = draws.choice(self.population.shares())
        is_lens = (kinds < len(LENS_KINDS)).view(-1, 1, 1, 1)
        if share := self.instrument.compact_disk_share:
            kinds[(draws.chance(share) & ~is_lens).flatten()] = KINDS.index("compact_disk")
        conditions = draw_conditions(draws, self.instrument)
        least_px = torch.where(is_lens, 14.0, 2.0)
        footprint = artefacts.draw_footprint(draws, self.instrument, least_px=least_px)
        is_real = draws.chance(self.population.picture_share * bool(self.pictures)).flatten()
        jitter_px = torch.where(draws.chance(0.2), 3.0, 0.7)
        scale = self.instrument.pixel_scale_arcsec
        x, y = draws.normal(0.0, jitter_px * scale), draws.normal(0.0, jitter_px * scale)
        sky, lensed = self._scenes(draws, kinds, is_real, conditions, footprint, x=x, y=y)
        pixels = self._blurred(sky, conditions)
        lens_truth = np.full((4, len(draws)), np.nan, np.float32)
        for each, rows, theta_e, images in lensed:
            snr, boost = self._add_arcs(each, rows, images.images, pixels, conditions, footprint)
            source_mag = images.source_mag - 2.5 * boost.log10()
            values = torch.stack([theta_e, snr, images.magnification, source_mag]).flatten(1)
            lens_truth[:, rows.cpu().numpy()] = values.cpu().numpy()
        self._record(draws, pixels, conditions, footprint, kinds)
        names = ("theta_e_arcsec", "arc_snr", "magnification", "source_mag")
        kind = np.array(KINDS)[kinds.cpu().numpy()]
        kind[is_real.cpu().numpy() & np.isin(kind, scenes.DISKS)] = "picture"
        truth = {
            "index": np.asarray(indices, np.int64),
            "kind": kind,
            "is_lens": lens_truth[1] >= DETECTABLE_SNR,
            **dict(zip(names, lens_truth, strict=True)),
            "psf_fwhm_arcsec": conditions.best_fwhm_arcsec().flatten().cpu().numpy(),
        }
        return Stamps(pixels, truth, torch.cat([x, y], 1).flatten(1) / scale)

    def _scenes(
        self,
        draws: Draws,
        kinds: Tensor,
        is_real: Tensor,
        conditions: Conditions,
        footprint: artefacts.Footprint,
        *,
        x: Tensor,
        y: Tensor,
    ) -> tuple[Tensor, list[tuple[Draws, Tensor, Tensor, arcs.Arcs]]]:
        """The unlensed light, and for each kind of lens its streams, rows, radii and arcs."""
        canvas, scale = self.instrument.canvas(CANVAS_PX), self.instrument.pixel_scale_arcsec
        least = least_theta_e_arcsec(conditions, self.instrument.least_radius_fwhm)
        most = (0.75 * footprint.nearest_px()).clamp(max=0.45 * STAMP_PX) * scale
        sky, lensed = canvas.blank(draws), []
        for kind, pictures in product(KINDS, [None, self.pictures] if self.pictures else [None]):
            each, rows = draws.spawn((kinds == KINDS.index(kind)) & (is_real == bool(pictures)))
            if not len(each):
                continue
            if kind not in LENS_KINDS:
                sky[rows] = scenes.painter(kind, pictures)(each, canvas, x=x[rows], y=y[rows])
                continue
            theta_e = arcs.draw_theta_e(
                each, self.population, least_arcsec=least[rows], most_arcsec=most[rows]
            )
            host = partial(scenes.lens_galaxy, each, canvas, x=x[rows], y=y[rows])
            if kind == "lensed_quasar":
                theta_e, light, images = self._quasars(each, canvas, host, theta_e, least[rows])
            else:
                light, mass = host(theta_e_arcsec=theta_e, pictures=pictures)
                images = arcs.draw_arcs(each, canvas, mass, self.population)
            sky[rows] = light
            lensed.append((each, rows, theta_e, images))
        # Faint detections crowd around large objects, which deblending breaks up.
        large_chance = torch.where(kinds == KINDS.index("faint"), 0.6, 0.14).view(-1, 1, 1, 1)
        density = self.population.neighbours_per_arcmin2
        scenes.add_field(draws, canvas, sky, per_arcmin2=density, large_chance=large_chance)
        return sky, lensed

    def _quasars(
        self,
        draws: Draws,
        canvas: Canvas,
        host: Callable[..., tuple[Tensor, Deflector]],
        theta_e: Tensor,
        least_arcsec: Tensor,
    ) -> tuple[Tensor, Tensor, arcs.Arcs]:
        """Radii, lens light and images. Bright points can be told apart where arcs cannot."""
        bright = draws.chance(self.population.bright_quasar_share)
        theta_e = torch.where(theta_e > 2.0, draws.uniform(1.0, 2.0), theta_e)
        close = torch.maximum(draws.log_normal(0.9, 0.35), 0.5 * least_arcsec)
        theta_e = torch.where(bright, close, theta_e)
        light, mass = host(theta_e_arcsec=theta_e)
        light *= 10 ** (-0.4 * bright * draws.uniform(0.0, 2.5))
        return theta_e, light, arcs.draw_quasar_images(draws, canvas, mass, bright=bright.float())

    def _blurred(self, sky: Tensor, conditions: Conditions) -> Tensor:
        pixels = sky.new_empty(*sky.shape[:2], STAMP_PX, STAMP_PX)
        scale = self.instrument.pixel_scale_arcsec
        step = _CPU_CHUNK if sky.is_cpu else len(sky)
        for first in range(0, len(sky), step):
            rows = slice(first, first + step)
            pixels[rows] = blur(sky[rows], conditions[rows], scale)[..., STAMP, STAMP]
        dazzling = (sky.amax((2, 3), keepdim=True) > _DAZZLING_SIGMA * conditions.noise).any(1)
        if len(some := dazzling.flatten().nonzero().flatten()):
            exact = blur(sky[some].double(), conditions[some], scale)
            pixels[some] = exact[..., STAMP, STAMP].float()
        return pixels

    def _add_arcs(
        self,
        draws: Draws,
        rows: Tensor,
        images: Tensor,
        pixels: Tensor,
        conditions: Conditions,
        footprint: artefacts.Footprint,
    ) -> tuple[Tensor, Tensor]:
        """Add arcs, brightening those too faint to see. Returns their S/N and that factor."""
        conditions = conditions[rows]
        images = self._blurred(images, conditions)
        seen = conditions.present & ~footprint.padding(rows, STAMP_PX)
        contrast = self.population.least_contrast
        snr, boost = detectable_arcs(draws, images, pixels[rows], conditions, seen, contrast)
        pixels.index_add_(0, rows, images.mul_(boost))
        return snr, boost

    def _record(
        self,
        draws: Draws,
        pixels: Tensor,
        conditions: Conditions,
        footprint: artefacts.Footprint,
        kinds: Tensor,
    ) -> None:
        """Everything after the optics: noise, blemishes, masks, padding and missing bands."""
        pixels.addcmul_(
            draw_noise(draws, conditions, STAMP_PX), conditions.variance(pixels).sqrt_()
        )
        centred = (kinds == KINDS.index("artefact")).view(-1, 1, 1, 1)
        artefacts.add_blemishes(draws, self.instrument, pixels, conditions.noise, centred=centred)
        artefacts.add_masks(draws, pixels, conditions.noise)
        rows = (footprint.nearest_px().flatten() < STAMP_PX).nonzero().flatten()
        pixels[rows] = pixels[rows].masked_fill_(footprint.padding(rows, STAMP_PX), torch.nan)
        pixels.flatten(0, 1).index_fill_(
            0, (~conditions.present).flatten().nonzero()[:, 0], torch.nan
        )


def least_theta_e_arcsec(
    conditions: Conditions, in_fwhm: float = Instrument.least_radius_fwhm
) -> Tensor:
    """Smaller rings merge with their galaxy."""
    return (in_fwhm * conditions.best_fwhm_arcsec()).clamp(min=0.4)


def detectable_arcs(
    draws: Draws,
    images: Tensor,
    galaxy: Tensor,
    conditions: Conditions,
    seen: Tensor,
    least_contrast: float = Population.least_contrast,
) -> tuple[Tensor, Tensor]:
    """The S/N of blurred arcs in the `seen` pixels once they are bright enough, and the factor."""
    power = images.square().mul_(seen.float())
    variance = conditions.variance(galaxy).mul_(conditions.correlation_penalty())
    snr = (power / variance).sum((1, 2, 3), keepdim=True).sqrt()
    variance.addcmul_(galaxy, galaxy, value=least_contrast**2)
    clear_snr = power.div_(variance).sum((1, 2, 3), keepdim=True).sqrt()
    wanted = draws.log_uniform(1.4 * DETECTABLE_SNR, 5 * DETECTABLE_SNR)
    boost = (wanted / clear_snr).clamp(1.0, 1000.0)
    return snr * boost, boost
