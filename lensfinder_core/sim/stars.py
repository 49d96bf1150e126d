"""Stars, with the spikes and ghost halos that the brightest show."""

import math

import torch
from torch import Tensor

from lensfinder_core.sim import light
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.colours import star_fluxes
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.galaxies import add_small_galaxies
from lensfinder_core.sim.mass import to_axes


def star(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """N noiseless stars, a quarter of them double, as (N, B, size, size) before the PSF."""
    mag = draws.uniform(12.5, 22.0)
    fluxes = star_fluxes(draws, canvas, mag=mag)
    everyone = torch.arange(len(draws), device=x.device)
    sky = canvas.points(fluxes, everyone, canvas.blank(draws), x=x, y=y)
    dx, dy = draws.offset(draws.uniform(2.0, 16.0) * canvas.pixel_scale_arcsec)
    partner = star_fluxes(draws, canvas, mag=mag + draws.uniform(0.0, 4.0)) * draws.chance(0.25)
    canvas.points(partner, everyone, sky, x=x + dx, y=y + dy)
    column, row = (p / canvas.pixel_scale_arcsec for p in canvas.around(x=x, y=y))
    sky.addcmul_(_spikes(draws, column, row), fluxes * draws.log_uniform(1e-5, 6e-4))
    halo_fluxes = star_fluxes(draws, canvas, mag=mag) * draws.log_uniform(0.002, 0.06)
    return sky.addcmul_(_halo(draws, column, row), halo_fluxes)


def star_pair(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """Two or three stars of like brightness: but for their colours, a quasar's images."""
    mag = draws.uniform(15.5, 22.5)
    everyone = torch.arange(len(draws), device=x.device)
    fluxes = star_fluxes(draws, canvas, mag=mag)
    sky = canvas.points(fluxes, everyone, canvas.blank(draws), x=x, y=y)
    each, owners = draws.spawn(1 + draws.chance(0.15))
    dx, dy = each.offset(each.log_uniform(0.6, 4.5))
    fluxes = star_fluxes(each, canvas, mag=mag[owners] + each.uniform(0.0, 2.5))
    canvas.points(fluxes, owners, sky, x=x[owners] + dx, y=y[owners] + dy)
    # Chance may put a galaxy behind them, where a lens would be.
    some, rows = each.spawn(each.chance(0.35))
    part, owners = some.uniform(0.0, 1.0), owners[rows]
    x, y = x[owners] + part * dx[rows], y[owners] + part * dy[rows]
    mag = mag[owners] + some.uniform(0.5, 4.0)
    return add_small_galaxies(some, canvas, owners, sky, x=x, y=y, mag=mag)


def _spikes(draws: Draws, column: Tensor, row: Tensor) -> Tensor:
    """Four or six rays."""
    turn = draws.angle()
    is_six = draws.chance(0.5)
    apart = torch.where(is_six, math.pi / 3, math.pi / 2)
    width = draws.uniform(0.5, 1.0)
    rays = torch.zeros((), device=row.device)
    for i in range(3):
        along, across = to_axes(x=column, y=row, angle=turn + i * apart)
        ray = light.gaussian(across.square_(), sigma=width).div_(along.square_().div_(60).add_(1))
        rays = rays + ray * (draws.uniform(0.5, 1.0) * (is_six | (i < 2)))
    return rays


def _halo(draws: Draws, column: Tensor, row: Tensor) -> Tensor:
    """A defocused reflection: an off-centre disk or doughnut of about unit flux."""
    size = draws.uniform(7.0, 45.0)
    dx, dy = draws.offset(size * draws.uniform(0.0, 0.35))
    radius = ((column - dx).square() + (row - dy).square()).sqrt_()
    softness = draws.uniform(1.0, 4.0)
    disk = torch.sigmoid(((size - radius) / softness).clamp_(min=-30))
    hole = torch.sigmoid((radius - size * draws.uniform(-0.6, 0.5)) / softness)
    return disk.mul_(hole).div_(math.pi * size * size)
