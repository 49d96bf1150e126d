"""The galaxies most often mistaken for lenses: spirals, rings, mergers and their relatives.

Each function draws N noiseless objects at the given positions and returns (N, B, size, size).
"""

from dataclasses import replace

import torch
from torch import Tensor

from lensfinder_core.sim import light
from lensfinder_core.sim.canvas import Canvas, Shape
from lensfinder_core.sim.colours import redshift_of
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.galaxies import (
    Galaxy,
    add_small_galaxies,
    draw_early_type,
    paint_early_type,
)
from lensfinder_core.sim.mass import to_axes
from lensfinder_core.sim.pictures import GalaxyPictures


def spiral(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """A bulge, often a bar, an old disk, and one to four arms strewn with young knots."""
    galaxy = _draw_disk(draws, x, y, draws.uniform(16.5, 20.0) + draws.uniform(0.0, 2.8))
    radius, azimuth = _polar(canvas, galaxy.shape)
    count = draws.choice((0.1, 0.62, 0.18, 0.1)).view(-1, 1, 1, 1) + 1.0
    winding = torch.where(draws.chance(0.5), 1.0, -1.0) / draws.uniform(0.14, 0.6).tan()
    phase = torch.addcmul(azimuth + draws.angle(), radius.log(), winding)
    lopsided = (phase + draws.angle()).cos_().mul_(draws.uniform(0.0, 0.6)).add_(1)
    arms = phase.mul_(count).cos_().sub_(1).mul_(draws.log_uniform(0.4, 3.0))
    start = draws.uniform(0.2, 0.9)
    arms -= (start / radius).square_()
    arms.addcmul_(radius, -draws.uniform(1.0, 1.9))
    arms += _texture(draws, canvas, galaxy, draws.uniform(0.1, 0.9))
    disk = _old_disk(draws, radius)
    young = draws.uniform(0.05, 0.7)
    age = draws.uniform(0.1, 0.9)
    sky = _unit(disk) * (galaxy.fluxes(draws, canvas, age=age) * (1 - young))
    blue = galaxy.fluxes(draws, canvas, age=age * draws.uniform(-0.2, 0.6)) * young
    sky.addcmul_(_unit(light.fade(arms).mul_(lopsided)), blue)
    return _add_centre(draws, canvas, galaxy, sky, draws.log_uniform(0.02, 1.0), bar_length=start)


def ring(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """A resonance ring around a bar and a disk, or a collisional one around a displaced core."""
    galaxy = _draw_disk(draws, x, y, draws.uniform(17.0, 21.5))
    radius, azimuth = _polar(canvas, galaxy.shape)
    size = draws.uniform(0.9, 1.8)
    band = ((radius - size) / (size * draws.uniform(0.11, 0.3))).square_().mul_(-0.5)
    band.addcmul_((azimuth + draws.angle()).cos_(), draws.uniform(0.0, 0.45))
    band += _texture(draws, canvas, galaxy, draws.uniform(0.0, 0.55))
    sky = _unit(light.fade(band)) * galaxy.fluxes(draws, canvas, age=draws.uniform(0.0, 0.8))
    sky *= draws.uniform(0.15, 0.6)
    old = galaxy.fluxes(draws, canvas, age=draws.uniform(0.4, 1.0)) * draws.uniform(0.15, 0.8)
    sky.addcmul_(_unit(_old_disk(draws, radius)), old)
    dx, dy = draws.offset(draws.chance(0.2) * draws.uniform(0, 0.5) * galaxy.shape.r_eff_arcsec)
    core = replace(galaxy, shape=replace(galaxy.shape, x=x + dx, y=y + dy))
    return _add_centre(draws, canvas, core, sky, draws.log_uniform(0.1, 1.0), bar_length=size)


def merger(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """Two nuclei, and a tidal tail or a broad shell of the same stars."""
    first = draw_early_type(draws, x=x, y=y)
    reach = first.shape.r_eff_arcsec + 0.4
    dx, dy = draws.offset(reach * draws.uniform(0.5, 2.5))
    second = draw_early_type(draws, x=x + dx, y=y + dy, mag=first.mag + draws.uniform(0.0, 3.0))
    second = Galaxy(replace(second.shape, index=draws.uniform(0.7, 3)), second.mag, first.redshift)
    sky = paint_early_type(draws, canvas, first)
    age = draws.uniform(0.2, 1.0)
    canvas.sersic(second.shape, second.fluxes(draws, canvas, age=age), sky)
    plane = replace(first.shape, r_eff_arcsec=reach, angle=draws.angle())
    radius, azimuth = _polar(canvas, plane)
    is_shell = draws.chance(0.25)
    opening = torch.where(is_shell, 0.0, draws.uniform(0.3, 1.0))
    opening = torch.where(draws.chance(0.5), opening, -opening)
    track = (azimuth * opening).exp_().mul_(draws.uniform(1.0, 2.5))
    tail = ((radius - track) / (track * draws.uniform(0.14, 0.35))).square_().mul_(-0.5)
    tail -= (azimuth / draws.uniform(0.7, 1.5)).square_()
    tail += _texture(draws, canvas, first, draws.uniform(0.0, 0.5) * ~is_shell)
    fluxes = first.fluxes(draws, canvas, age=torch.where(is_shell, 1.0, age))
    share = draws.log_uniform(0.04, 0.4) * torch.where(is_shell, 0.3, 1.0)
    return sky.addcmul_(_unit(light.fade(tail)), fluxes * share)


def edge_on(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """A thin, slightly warped disk with a bulge, often split by a lane of dust."""
    galaxy = _draw_disk(draws, x, y, draws.uniform(17.0, 23.0))
    length = galaxy.shape.r_eff_arcsec * 1.2
    dx, dy = canvas.around(x=x, y=y)
    along, across = to_axes(x=dx / length, y=dy / length, angle=galaxy.shape.angle)
    thickness = draws.uniform(0.08, 0.25).clamp(min=0.5 * canvas.pixel_scale_arcsec / length)
    height = (across + along.pow(3).clamp_(-30, 30) * draws.normal(0.0, 0.008)) / thickness
    disk = (along.square() + height.square() + 0.2).sqrt_().mul_(-1.4) - 0.12 * along.square()
    disk += _texture(draws, canvas, galaxy, draws.uniform(0.0, 0.35))
    sky = _unit(light.fade(disk)) * galaxy.fluxes(draws, canvas, age=draws.uniform(0.0, 1.0))
    _add_centre(draws, canvas, galaxy, sky, draws.log_uniform(0.01, 0.8), bar_length=0 * length)
    lane = light.gaussian((height - draws.normal(0, 0.3)).square_(), sigma=draws.uniform(0.3, 0.6))
    reddening = 620 / torch.tensor(canvas.wavelengths_nm, device=x.device).view(-1, 1, 1)
    return sky.mul_((lane * (-reddening * draws.chance(0.4) * draws.uniform(0.3, 1.3))).exp_())


def irregular(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """A clumpy star-forming galaxy, with no old centre."""
    galaxy = _draw_disk(draws, x, y, draws.uniform(19.0, 23.8))
    radius, _ = _polar(canvas, galaxy.shape)
    disk = _old_disk(draws, radius)
    knots = _texture(draws, canvas, galaxy, draws.uniform(0.3, 1.4)).exp_().mul_(disk)
    young = draws.uniform(0.2, 0.9)
    sky = _unit(disk) * (galaxy.fluxes(draws, canvas, age=draws.uniform(0, 0.6)) * (1 - young))
    return sky.addcmul_(_unit(knots), galaxy.fluxes(draws, canvas, age=-0.05) * young)


def compact_disk(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """A small, flat-topped disk with a sharp rim, which seeing blurs as it does a small ring."""
    galaxy = _draw_disk(draws, x, y, draws.uniform(18.8, 22.8))
    size = galaxy.shape.r_eff_arcsec * draws.uniform(0.55, 1.1)
    shape = replace(galaxy.shape, r_eff_arcsec=size, axis_ratio=galaxy.shape.axis_ratio.sqrt())
    galaxy = replace(galaxy, shape=shape)
    radius, azimuth = _polar(canvas, shape)
    disk = radius.log().mul_(draws.uniform(1.6, 5.0)).exp_().mul_(-0.5)
    disk.addcmul_(radius, draws.uniform(-0.8, 0.5))
    disk.addcmul_((azimuth + draws.angle()).cos_(), draws.uniform(0.0, 0.3))
    disk += _texture(draws, canvas, galaxy, draws.uniform(0.0, 0.6))
    sky = _unit(light.fade(disk)) * galaxy.fluxes(draws, canvas, age=draws.uniform(0.0, 0.7))
    return _add_centre(draws, canvas, galaxy, sky, draws.log_uniform(0.02, 0.6), bar_length=size**0)


def knot(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """A star-forming region among others, on the patchy disk of a galaxy that fills the stamp."""
    galaxy = _draw_disk(draws, x, y, draws.uniform(15.0, 19.5))
    size = draws.log_uniform(0.15, 1.0) * canvas.size_px * canvas.pixel_scale_arcsec
    dx, dy = draws.offset(size * draws.uniform(0.2, 1.6))
    galaxy = replace(galaxy, shape=replace(galaxy.shape, x=x + dx, y=y + dy, r_eff_arcsec=size))
    radius, azimuth = _polar(canvas, galaxy.shape)
    phase = 2 * azimuth + radius.log() * draws.normal(0.0, 6.0) + draws.angle()
    disk = radius.mul_(-1.68).addcmul_(phase.cos_(), draws.uniform(0.0, 1.0))
    disk += _texture(draws, canvas, galaxy, draws.uniform(0.05, 0.6))
    sky = _unit(light.fade(disk)) * galaxy.fluxes(draws, canvas, age=draws.uniform(0.0, 0.7))
    mag = (galaxy.mag + draws.uniform(2.5, 7.0)).clamp(max=24.0)
    each, owners = draws.spawn(draws.log_uniform(1.5, 30.0))
    first = (owners.diff(prepend=owners.new_tensor([-1])) > 0).view(-1, 1, 1, 1)
    dx, dy = each.offset(~first * each.log_uniform(4.0, 55.0) * canvas.pixel_scale_arcsec)
    mag = mag[owners] + ~first * each.uniform(-0.5, 2.5)
    return add_small_galaxies(
        each, canvas, owners, sky, x=x[owners] + dx, y=y[owners] + dy, mag=mag
    )


def real_disk(
    draws: Draws, canvas: Canvas, pictures: GalaxyPictures, *, x: Tensor, y: Tensor
) -> Tensor:
    galaxy = _draw_disk(draws, x, y, draws.uniform(16.8, 20.0) + draws.uniform(0.0, 2.8))
    return pictures.late_type(draws, canvas, galaxy)


def _draw_disk(draws: Draws, x: Tensor, y: Tensor, mag: Tensor) -> Galaxy:
    r_eff = draws.log_normal(1.15 * torch.exp(-0.27 * (mag - 20)), 0.33).clamp(0.2, 6.0)
    shape = Shape(x, y, r_eff, torch.ones_like(x), draws.uniform(0.3, 1.0), draws.angle())
    return Galaxy(shape, mag, redshift_of(draws, mag) * 0.7)


def _polar(canvas: Canvas, shape: Shape) -> tuple[Tensor, Tensor]:
    """Radius, in effective radii, and azimuth, in the plane of a tilted disk."""
    dx, dy = canvas.around(x=shape.x, y=shape.y)
    along, across = to_axes(x=dx, y=dy, angle=shape.angle)
    across = across.div_(shape.axis_ratio)
    radius = (along.square() + 1e-4).addcmul_(across, across).sqrt_()
    return radius.mul_(shape.axis_ratio.sqrt() / shape.r_eff_arcsec), torch.atan2(across, along)


def _old_disk(draws: Draws, radius: Tensor) -> Tensor:
    """An exponential, or a flatter disk with a sharper rim."""
    truncation = draws.uniform()
    return light.fade((radius * (-0.7 * truncation)).sub_(1.68 * (1 - truncation)).mul_(radius))


def _texture(draws: Draws, canvas: Canvas, galaxy: Galaxy, strength: Tensor) -> Tensor:
    """The logarithm of a patchy pattern, coarser in larger galaxies."""
    size_px = galaxy.shape.r_eff_arcsec / canvas.pixel_scale_arcsec
    sheet = (1.6 + size_px.log() + draws.uniform(0.0, 1.5)).clamp(3, 6)
    return draws.field(sheet, canvas.size_px).mul_(strength)


def _add_centre(
    draws: Draws, canvas: Canvas, galaxy: Galaxy, sky: Tensor, share: Tensor, *, bar_length: Tensor
) -> Tensor:
    """Add a red bulge with `share` of the disk's flux, and to half of them a bar."""
    shape, smallest = galaxy.shape, 0.8 * canvas.pixel_scale_arcsec
    fluxes = galaxy.fluxes(draws, canvas, age=draws.uniform(0.6, 1.15))
    bulge = replace(
        shape,
        r_eff_arcsec=(shape.r_eff_arcsec * draws.uniform(0.1, 0.45)).clamp(min=smallest),
        index=draws.uniform(1.0, 3.5),
        axis_ratio=draws.uniform(shape.axis_ratio.sqrt(), 1.0),
    )
    bar = replace(
        shape,
        r_eff_arcsec=(0.35 * bar_length * shape.r_eff_arcsec).clamp(min=smallest),
        index=draws.uniform(0.4, 0.8),
        axis_ratio=draws.uniform(0.25, 0.55),
        angle=shape.angle + draws.normal(0.0, 1.5) * shape.axis_ratio**2,
    )
    bar_share = draws.chance(0.5) * draws.uniform(0.05, 0.3) * bar_length.clamp(max=1)
    return canvas.sersic(bar, fluxes * bar_share, canvas.sersic(bulge, fluxes * share, sky))


def _unit(image: Tensor) -> Tensor:
    # The small term keeps an object that falls off the canvas from being scaled back up.
    return image.div_(image.sum((2, 3), keepdim=True) + 0.1)
