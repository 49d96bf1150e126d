"""The lensed light of background galaxies and quasars."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lensfinder_core.sim import light
from lensfinder_core.sim.canvas import Canvas, Shape
from lensfinder_core.sim.colours import galaxy_fluxes
from lensfinder_core.sim.deflector import Deflector
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.populations import Population

# Rays are shot on a grid fitted to each lens, so small lenses, which need it, are oversampled.
RAYS_ACROSS = 80
_CLUMPS = 3


@dataclass(frozen=True)
class Arcs:
    """`images` is (N, B, size, size), before the PSF; the rest are (N, 1, 1, 1)."""

    images: Tensor
    magnification: Tensor
    source_mag: Tensor


def draw_theta_e(
    draws: Draws, population: Population, *, least_arcsec: Tensor, most_arcsec: Tensor
) -> Tensor:
    """Einstein radii: log-normal for galaxies, with a tail of groups up to `most_arcsec`."""
    if population.theta_e_range_arcsec is not None:
        return torch.minimum(draws.log_uniform(*population.theta_e_range_arcsec), most_arcsec)
    galaxy = draws.log_normal(population.theta_e_median_arcsec, 0.45)
    group = 1.8 * (most_arcsec / 1.8) ** (draws.uniform() ** 1.5)
    radius = torch.where(draws.chance(population.wide_fraction), group, galaxy)
    radius = torch.where(radius < least_arcsec, least_arcsec * draws.uniform(1.0, 1.8), radius)
    return torch.minimum(radius, most_arcsec * draws.uniform(0.85, 1.0))


def draw_arcs(draws: Draws, canvas: Canvas, deflector: Deflector, population: Population) -> Arcs:
    """A clumpy galaxy behind each lens, and behind one in five a second one."""
    theta_e = deflector.theta_e_arcsec
    # A source far off the axis gives one short arc, which only a well-resolved lens shows as such.
    widest = (0.42 + 0.022 * theta_e / canvas.pixel_scale_arcsec).clamp(max=0.8)
    widest = (widest * population.source_offset).clamp(max=0.9)
    impact = theta_e * widest * draws.uniform() ** 0.75
    r_eff = draws.log_normal(population.source_r_eff_arcsec, 0.5).clamp(max=0.4 * theta_e)
    r_eff = draws.named("source_r_eff_arcsec", r_eff)
    reach = 1.35 * theta_e + deflector.neighbour_theta_e_arcsec
    x, y, step = ray_grid(deflector, reach + impact + 4 * r_eff)
    r_eff = draws.noted["source_r_eff_arcsec"] = torch.maximum(r_eff, 0.8 * step)
    source = Shape(
        *draws.offset(impact),
        r_eff,
        draws.log_uniform(0.5, 2.2),
        draws.uniform(0.35, 1.0),
        draws.angle(),
    )
    beta_x, beta_y = deflector.trace_grid(x=x, y=y)
    smooth = source.brightness(x=beta_x, y=beta_y, step_arcsec=step)
    knots = _knots(draws, source, beta_x, beta_y, step, theta_e)
    layers = torch.cat([smooth, knots], 1)
    mag = draws.named("source_mag", draws.normal(population.source_mag, 0.85))
    if singles := population.single_arc_share:
        single = draws.chance(singles * ((theta_e - 1.0) / 1.5).clamp(0, 1))
        towards = ((x - deflector.x) * source.x + (y - deflector.y) * source.y) / impact
        layers *= 1 - single * torch.sigmoid(-5 * towards / theta_e)
        # Without a counter-image, it takes a brighter arc to convince.
        mag = mag - single * draws.uniform(0.0, 1.5)
    layers = canvas.rebin(layers, x=x, y=y)
    redshift = draws.named("source_redshift", draws.log_normal(1.8, 0.42).clamp(0.6, 4.0))
    age = torch.where(draws.chance(0.12), draws.uniform(0.2, 0.9), draws.uniform(0.0, 0.2))
    share = (draws.uniform(0, 2) * population.clump_flux_fraction).clamp(max=0.9)
    old = galaxy_fluxes(draws, canvas, mag=mag, redshift=redshift, age=age) * (1 - share)
    young = galaxy_fluxes(draws, canvas, mag=mag, redshift=redshift, age=0.4 * age) * share
    gain = layers.sum((2, 3), keepdim=True)
    magnification = gain[:, :1] * (1 - share) + gain[:, 1:] * share
    return Arcs((layers[:, :1] * old).addcmul_(layers[:, 1:], young), magnification, mag)


def draw_quasar_images(
    draws: Draws, canvas: Canvas, deflector: Deflector, *, bright: Tensor | float = 0.0
) -> Arcs:
    """Two or four point images, their fluxes disturbed by microlensing. `bright` is 0 or 1."""
    widest = deflector.theta_e_arcsec * (0.4 + 0.25 * bright)
    source_x, source_y = draws.offset(widest * draws.uniform(0.03, 1.0))
    x, y, gain = deflector.point_images(x=source_x, y=source_y)
    gain = gain.clamp(max=25.0)
    mag = draws.uniform(21.0, 24.5) - 2.5 * bright
    fluxes = galaxy_fluxes(draws, canvas, mag=mag, redshift=draws.uniform(1.2, 3.3), age=0.0)
    each, owners = draws.spawn(torch.full_like(mag, x.shape[1]))
    x, y, gains = (value.reshape(-1, 1, 1, 1) for value in (x, y, gain))
    fluxes = fluxes[owners] * each.log_normal(gains, 0.2)
    images = canvas.points(fluxes, owners, canvas.blank(draws), x=x, y=y)
    return Arcs(images, gain.sum(1, keepdim=True), mag)


def ray_grid(
    deflector: Deflector, half_width_arcsec: Tensor, rays: int = RAYS_ACROSS
) -> tuple[Tensor, Tensor, Tensor]:
    """Where rays are shot, and how far apart they are."""
    x, y = deflector.grid(half_width_arcsec, rays)
    return x, y, 2 * half_width_arcsec / (rays - 1)


def _knots(
    draws: Draws, source: Shape, beta_x: Tensor, beta_y: Tensor, step: Tensor, theta_e: Tensor
) -> Tensor:
    """Star-forming clumps of unit total flux. The last may stand apart, as a second source."""
    weights = [draws.uniform(0.2, 1.0) for _ in range(_CLUMPS)]
    total = torch.stack(weights).sum(0)
    knots = torch.zeros_like(beta_x)
    for i, weight in enumerate(weights):
        distance = source.r_eff_arcsec * draws.uniform(0.2, 1.6)
        if i == _CLUMPS - 1:
            distance = torch.where(draws.chance(0.2), theta_e * draws.uniform(0.15, 0.5), distance)
        dx, dy = draws.offset(distance)
        sigma = torch.maximum(source.r_eff_arcsec * draws.uniform(0.15, 0.5), 0.6 * step)
        across = beta_y - (source.y + dy)
        radius2 = (beta_x - (source.x + dx)).square_().addcmul_(across, across)
        peak = weight / (total * 2 * torch.pi * sigma * sigma)
        knots.addcmul_(light.gaussian(radius2, sigma=sigma), peak)
    return knots
