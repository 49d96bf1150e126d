"""Smooth galaxies: the massive early types that act as lenses, and small ones of any type."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lensfinder_core.sim.canvas import Canvas, Shape
from lensfinder_core.sim.colours import galaxy_fluxes, redshift_of
from lensfinder_core.sim.draws import Bound, Draws


@dataclass(frozen=True)
class Galaxy:
    """N galaxies; `mag` is in r."""

    shape: Shape
    mag: Tensor
    redshift: Tensor

    def fluxes(self, draws: Draws, canvas: Canvas, *, age: Bound) -> Tensor:
        return galaxy_fluxes(draws, canvas, mag=self.mag, redshift=self.redshift, age=age)


def draw_early_type(draws: Draws, *, x: Tensor, y: Tensor, mag: Tensor | None = None) -> Galaxy:
    """Massive galaxies. Lenses and non-lenses share this draw, so their light is no clue."""
    if mag is None:
        mag = draws.uniform(16.6, 20.2) + draws.uniform(0.0, 3.2)
        mag += draws.chance(0.2) * draws.uniform(0.0, 2.5)
    mag = draws.named("lens_total_mag", mag)
    r_eff = draws.log_normal(1.05 * torch.exp(-0.3 * (mag - 20)), 0.36).clamp(0.2, 6.0)
    axis_ratio = (0.98 - draws.normal(0.0, 0.27).abs()).clamp(min=0.3)
    shape = Shape(x, y, r_eff, draws.uniform(2.2, 5.5), axis_ratio, draws.angle())
    return Galaxy(shape, mag, draws.named("lens_redshift", redshift_of(draws, mag)))


def paint_early_type(draws: Draws, canvas: Canvas, galaxy: Galaxy) -> Tensor:
    """A spheroid and an envelope or a disk: isophotes twist, and colour changes with radius."""
    shape = galaxy.shape
    is_disk = draws.chance(0.2)
    share = draws.uniform(0.1, 0.6)
    drift_x, drift_y = draws.offset(draws.normal(0.0, 0.05) * shape.r_eff_arcsec)
    flatter = torch.where(is_disk, draws.uniform(0.4, 0.9), draws.normal(1.0, 0.13))
    outer = Shape(
        shape.x + drift_x,
        shape.y + drift_y,
        shape.r_eff_arcsec * draws.uniform(1.0, 1.9),
        torch.where(is_disk, draws.uniform(0.6, 1.2), draws.uniform(0.8, 2.2)),
        (shape.axis_ratio * flatter).clamp(0.2, 1.0),
        shape.angle + draws.normal(0.0, 0.35) * shape.axis_ratio**2,
    )
    inner = replace(shape, r_eff_arcsec=shape.r_eff_arcsec * draws.uniform(0.45, 1.0))
    age = 1.05 - draws.uniform() ** 3 * 0.5
    fluxes = galaxy.fluxes(draws, canvas, age=age)
    outer_fluxes = (fluxes * galaxy.fluxes(draws, canvas, age=age - 0.12)).sqrt()
    sky = canvas.sersic(inner, fluxes * (1 - share), canvas.blank(draws))
    return canvas.sersic(outer, outer_fluxes * share, sky)


@dataclass(frozen=True)
class Members:
    """Further galaxies of a pair or a group, and the item that each belongs to."""

    galaxy: Galaxy
    owners: Tensor


def add_members(
    draws: Draws, canvas: Canvas, host: Galaxy, sky: Tensor, *, chance: Bound = 0.25
) -> Members:
    """Give some hosts one to three red neighbours, and add them to `sky`."""
    each, owners = draws.spawn(draws.chance(chance) * (1 + 3 * draws.uniform() ** 2).floor())
    dx, dy = each.offset(each.uniform(0.07, 0.42) * canvas.size_px * canvas.pixel_scale_arcsec)
    nearer = torch.where(each.chance(0.35), 0.5, 1.0)
    members = draw_early_type(
        each,
        x=host.shape.x[owners] + dx * nearer,
        y=host.shape.y[owners] + dy * nearer,
        mag=host.mag[owners] + each.uniform(-0.6, 2.8),
    )
    smaller = replace(members.shape, r_eff_arcsec=members.shape.r_eff_arcsec * 0.7)
    members = Galaxy(smaller, members.mag, host.redshift[owners])
    fluxes = members.fluxes(each, canvas, age=each.uniform(0.8, 1.05))
    sky.index_add_(0, owners, canvas.sersic(smaller, fluxes, canvas.blank(each)))
    return Members(members, owners)


def add_small_galaxies(
    draws: Draws, canvas: Canvas, owners: Tensor, sky: Tensor, *, x: Tensor, y: Tensor, mag: Tensor
) -> Tensor:
    """Add faint galaxies of any colour, and a few stars, to the images `sky[owners]`."""
    scale = canvas.pixel_scale_arcsec
    r_eff = draws.log_normal(0.27 * torch.exp(-0.2 * (mag - 24)), 0.45)
    r_eff = torch.where(draws.chance(0.1), 0.0, r_eff).clamp(0.45 * scale, 5.0 * scale)
    roundest = (0.6 * scale / r_eff).clamp(0.2, 1.0)
    index = draws.log_uniform(0.6, 2.5)
    shape = Shape(x, y, r_eff, index, draws.uniform(roundest, 1.0), draws.angle())
    redshift = redshift_of(draws, mag)
    fluxes = galaxy_fluxes(draws, canvas, mag=mag, redshift=redshift, age=draws.uniform() ** 2.5)
    return canvas.sprinkle(shape, fluxes, owners, sky)
