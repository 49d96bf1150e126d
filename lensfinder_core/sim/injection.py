"""Lenses for images that exist already: whole ones, or arcs for a galaxy that is there."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import affine_transform
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.sim import arcs, scenes
from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.deflector import Deflector, draw_deflector
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import INSTRUMENTS, Conditions, Instrument
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import detectable_arcs, least_theta_e_arcsec

# Every seed here is raised by this much, above all those that the shipped models were trained on.
UNSEEN_SEED = 2**48
# That of detection's aperture, so that a lens's brightness compares with a catalog's.
LENS_APERTURE_ARCSEC = 2.0


@dataclass(frozen=True)
class Lenses:
    """`light` is (N, B, size, size), blurred and without noise.

    `truth` has theta_e_arcsec, arc_snr, magnification, is_quasar, is_visible and the quantities
    that were drawn by name, each (N,), and `flux`, (N, B), which is that of the lens galaxy within
    `LENS_APERTURE_ARCSEC`.
    """

    light: Tensor
    truth: dict[str, np.ndarray]


def instrument_for(pixel_scale_arcsec: float) -> Instrument:
    """The simulator's instrument with the nearest pixel scale."""
    return min(
        INSTRUMENTS.values(),
        key=lambda known: abs(math.log(known.pixel_scale_arcsec / pixel_scale_arcsec)),
    )


def object_canvas(pixel_scale_arcsec: float, wavelengths_nm: tuple[float, ...]) -> Canvas:
    """A canvas with room for the outskirts of one bright galaxy."""
    return Canvas(128 if pixel_scale_arcsec > 0.14 else 192, pixel_scale_arcsec, wavelengths_nm)


def draw_lenses(
    draws: Draws,
    canvas: Canvas,
    conditions: Conditions,
    population: Population,
    *,
    brighten: bool = True,
) -> Lenses:
    """Whole lenses, each within half a pixel of the canvas's middle pixel.

    With `brighten`, arcs that are too faint to see are made visible.
    """
    scale = canvas.pixel_scale_arcsec
    x, y = (draws.uniform(-0.5, 0.5) * scale for _ in range(2))
    theta_e, is_quasar = _draw_radii(draws, canvas, conditions, population)
    sky, mass = scenes.lens_galaxy(draws, canvas, x=x, y=y, theta_e_arcsec=theta_e)
    galaxy = blur(sky, conditions, scale).mul_(taper(canvas))
    images, truth = _arcs_around(
        draws, canvas, conditions, population, galaxy, mass, is_quasar, brighten
    )
    truth["flux"] = (galaxy * (radius_arcsec(canvas) <= LENS_APERTURE_ARCSEC)).sum((2, 3)).numpy()
    return Lenses(images.add_(galaxy), truth)


def paint_arcs(
    draws: Draws, canvas: Canvas, conditions: Conditions, population: Population, galaxy: Tensor
) -> Lenses:
    """Arcs alone, for real galaxies given sky-subtracted on the canvas and NaN where invalid.

    The mass follows the light's second moments as loosely as in any simulated lens.
    """
    theta_e, is_quasar = _draw_radii(draws, canvas, conditions, population)
    shape = _moments((galaxy / conditions.noise).nansum(1, keepdim=True), canvas)
    mass = draw_deflector(draws, theta_e_arcsec=theta_e, **shape)
    return Lenses(*_arcs_around(draws, canvas, conditions, population, galaxy, mass, is_quasar))


def with_photon_noise(draws: Draws, light: Tensor, conditions: Conditions) -> Tensor:
    """`light` with the noise of its own photons; the image has the background's already."""
    sigma = (conditions.variance(light) - conditions.noise**2).clamp_(min=0).sqrt_()
    each, _ = draws.spawn(torch.full((len(draws),), light.shape[1]))
    noise = each.field(torch.zeros(len(each)), light.shape[-1]).view_as(light)
    return light.addcmul(noise, sigma)


def radius_arcsec(canvas: Canvas) -> Tensor:
    axis = canvas.axis(torch.device("cpu"))
    return torch.hypot(axis, axis[:, None])


def taper(canvas: Canvas) -> Tensor:
    """Falls smoothly to zero at the rim, so that an object leaves no square in an image."""
    share = radius_arcsec(canvas) / ((canvas.size_px / 2 - 1) * canvas.pixel_scale_arcsec)
    return (1 - share**6).clamp(min=0) ** 2


def add_light(
    image: NDArray[np.float32],
    light: NDArray[np.float32],
    *,
    x: float,
    y: float,
    matrix: NDArray[np.float64] | None = None,
) -> None:
    """Add `light` to the last two axes of `image`, its middle pixel at (x, y), keeping its flux.

    `matrix` turns an (x, y) offset in `light` into one in `image`.
    """
    middle, column, row = (light.shape[-1] - 1) // 2, round(x), round(y)
    matrix = np.eye(2) if matrix is None else matrix
    if max(np.abs(matrix - np.eye(2)).max() * middle, abs(x - column), abs(y - row)) > 0.1:
        reach = math.ceil(np.linalg.norm(matrix, 2) * middle)
        inverse = np.linalg.inv(matrix)[::-1, ::-1]
        offset = middle - inverse @ np.array([reach + y - row, reach + x - column])
        light = affine_transform(light, inverse, offset, (2 * reach + 1,) * 2)
        light, middle = light / np.float32(abs(np.linalg.det(matrix))), reach
    left, bottom, size = column - middle, row - middle, light.shape[-1]
    target = image[..., max(bottom, 0) : max(bottom + size, 0), max(left, 0) : max(left + size, 0)]
    height, width = target.shape[-2:]
    target += light[..., max(-bottom, 0) :, max(-left, 0) :][..., :height, :width]


def _draw_radii(
    draws: Draws, canvas: Canvas, conditions: Conditions, population: Population
) -> tuple[Tensor, Tensor]:
    """Einstein radii over the range of the simulator's stamps, and which sources are quasars."""
    in_fwhm = instrument_for(canvas.pixel_scale_arcsec).least_radius_fwhm
    least = least_theta_e_arcsec(conditions, in_fwhm)
    most = torch.full_like(least, 0.45 * STAMP_PX * canvas.pixel_scale_arcsec)
    theta_e = arcs.draw_theta_e(draws, population, least_arcsec=least, most_arcsec=most)
    theta_e = draws.named("theta_e_arcsec", theta_e)
    return theta_e, draws.chance(population.quasar_fraction) & (theta_e < 2.0)


def _arcs_around(
    draws: Draws,
    canvas: Canvas,
    conditions: Conditions,
    population: Population,
    galaxy: Tensor,
    mass: Deflector,
    is_quasar: Tensor,
    brighten: bool = True,
) -> tuple[Tensor, dict[str, np.ndarray]]:
    made = arcs.draw_arcs(draws, canvas, mass, population)
    each, rows = draws.spawn(is_quasar)
    if len(each):
        own = Deflector(**{name: value[rows] for name, value in vars(mass).items()})
        points = arcs.draw_quasar_images(each, canvas, own)
        made.images[rows], made.magnification[rows] = points.images, points.magnification
        made.source_mag[rows] = points.source_mag
    images = blur(made.images, conditions, canvas.pixel_scale_arcsec)
    seen = conditions.present & ~galaxy.isnan()
    snr, boost = detectable_arcs(
        draws, images, galaxy.nan_to_num(), conditions, seen, population.least_contrast
    )
    is_visible = torch.full_like(is_quasar, brighten) | (boost == 1)
    if not brighten:
        snr, boost = snr / boost, torch.ones_like(boost)
    truth = draws.noted | {
        name: draws.noted[name].masked_fill(is_quasar, torch.nan)
        for name in ("source_r_eff_arcsec", "source_redshift")
    }
    truth |= {
        "source_mag": made.source_mag - 2.5 * boost.log10(),
        "is_visible": is_visible,
        "theta_e_arcsec": mass.theta_e_arcsec,
        "arc_snr": snr,
        "magnification": made.magnification,
        "is_quasar": is_quasar,
    }
    return images.mul_(boost), {name: value.flatten().numpy() for name, value in truth.items()}


def _moments(image: Tensor, canvas: Canvas) -> dict[str, Tensor]:
    """The centre, axis ratio and angle of the light near the middle of (N, 1, size, size)."""
    axis = canvas.axis(image.device)
    weight = image.clamp(min=0) * torch.exp(-0.5 * radius_arcsec(canvas).clamp(max=8) ** 2)
    weight /= weight.sum((2, 3), keepdim=True) + 1e-20

    def mean(values: Tensor) -> Tensor:
        return (weight * values).sum((2, 3), keepdim=True)

    x, y = mean(axis), mean(axis[:, None])
    dx, dy = canvas.around(x=x, y=y)
    xx, yy, xy = mean(dx * dx), mean(dy * dy), mean(dx * dy)
    # The window and the PSF round a galaxy off by about half.
    stretch = (2 * torch.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-9)).clamp(max=0.8)
    axis_ratio = ((1 - stretch) / (1 + stretch)).sqrt()
    return {"x": x, "y": y, "axis_ratio": axis_ratio, "angle": torch.atan2(2 * xy, xx - yy) / 2}
