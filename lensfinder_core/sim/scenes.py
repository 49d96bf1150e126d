"""Noiseless scenes: an object of a given kind, and the field around it."""

from dataclasses import replace
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from lensfinder_core.sim import disks, galaxies
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.deflector import Deflector, draw_deflector
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.pictures import GalaxyPictures
from lensfinder_core.sim.stars import star, star_pair


class Painter(Protocol):
    def __call__(self, draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
        """N noiseless objects at these positions, as (N, B, size, size) before the PSF."""


def _early_type(
    draws: Draws, canvas: Canvas, x: Tensor, y: Tensor, pictures: GalaxyPictures | None
) -> tuple[galaxies.Galaxy, Tensor]:
    """A picture has lost its cusp to seeing and saturation, so a smooth model is mixed in."""
    host = galaxies.draw_early_type(draws, x=x, y=y)
    sky = galaxies.paint_early_type(draws, canvas, host)
    if pictures:
        sky.lerp_(pictures.early_type(draws, canvas, host), draws.uniform(0.4, 1.0))
    return host, sky


def lens_galaxy(
    draws: Draws,
    canvas: Canvas,
    *,
    x: Tensor,
    y: Tensor,
    theta_e_arcsec: Tensor,
    pictures: GalaxyPictures | None = None,
) -> tuple[Tensor, Deflector]:
    """The light and the mass of lenses. The first other member of a group deflects too."""
    host, sky = _early_type(draws, canvas, x, y, pictures)
    chance = torch.where(theta_e_arcsec > 1.6, 0.5, 0.22)
    members = galaxies.add_members(draws, canvas, host, sky, chance=chance)
    shape = host.shape
    deflector = draw_deflector(
        draws,
        x=x,
        y=y,
        theta_e_arcsec=theta_e_arcsec,
        axis_ratio=shape.axis_ratio,
        angle=shape.angle,
    )
    first = members.owners.diff(prepend=members.owners.new_tensor([-1])) > 0
    rows, other = members.owners[first], members.galaxy
    # Faber and Jackson: the Einstein radius grows as the square root of the luminosity.
    ratio = 10 ** (-0.2 * (other.mag[first] - host.mag[rows]))
    radius = (draws.uniform(0.2, 0.7) * theta_e_arcsec)[rows] * ratio
    none = torch.zeros_like(x)
    return sky, replace(
        deflector,
        neighbour_x=none.index_copy(0, rows, other.shape.x[first] - deflector.x[rows]),
        neighbour_y=none.index_copy(0, rows, other.shape.y[first] - deflector.y[rows]),
        neighbour_theta_e_arcsec=none.index_copy(0, rows, radius),
    )


def elliptical(
    draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor, pictures: GalaxyPictures | None = None
) -> Tensor:
    """A lens's galaxy, or its group, with nothing behind it."""
    host, sky = _early_type(draws, canvas, x, y, pictures)
    galaxies.add_members(draws, canvas, host, sky, chance=0.3)
    return sky


def companions(
    draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor, pictures: GalaxyPictures | None = None
) -> Tensor:
    """An elliptical with small galaxies that chance has put where images would be."""
    sky = elliptical(draws, canvas, x=x, y=y, pictures=pictures)
    each, owners = draws.spawn(1 + 4 * draws.uniform() ** 2)
    dx, dy = each.offset(each.log_uniform(0.8, 4.5))
    mag = each.uniform(21.0, 25.0)
    return galaxies.add_small_galaxies(
        each, canvas, owners, sky, x=x[owners] + dx, y=y[owners] + dy, mag=mag
    )


def faint(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """What most detections are: a small galaxy, sometimes in a chance cluster of others."""
    everyone = torch.arange(len(draws), device=x.device)
    mag = draws.uniform(20.5, 25.0)
    sky = galaxies.add_small_galaxies(
        draws, canvas, everyone, canvas.blank(draws), x=x, y=y, mag=mag
    )
    each, owners = draws.spawn(5 * draws.uniform() ** 2)
    dx, dy = each.offset(each.log_uniform(0.5, 3.5))
    mag = mag[owners] + each.uniform(-0.7, 2.0)
    return galaxies.add_small_galaxies(
        each, canvas, owners, sky, x=x[owners] + dx, y=y[owners] + dy, mag=mag
    )


def _nothing(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    return canvas.blank(draws)


IMPOSTORS: dict[str, Painter] = {
    "elliptical": elliptical,
    "companions": companions,
    "spiral": disks.spiral,
    "ring": disks.ring,
    "merger": disks.merger,
    "edge_on": disks.edge_on,
    "irregular": disks.irregular,
    "compact_disk": disks.compact_disk,
    "faint": faint,
    "star": star,
    "star_pair": star_pair,
    "knot": disks.knot,
    # The detector, not the sky, makes these.
    "artefact": _nothing,
}
# These give way to pictures, whose own kind is unknown.
DISKS = ("spiral", "edge_on", "irregular", "compact_disk")
EARLY_TYPES = {"elliptical": elliptical, "companions": companions}
_LARGE_NEIGHBOURS = {
    "elliptical": 0.25,
    "spiral": 0.2,
    "edge_on": 0.15,
    "irregular": 0.15,
    "star": 0.25,
}


def painter(kind: str, pictures: GalaxyPictures | None) -> Painter:
    if pictures and kind in DISKS:
        return partial(disks.real_disk, pictures=pictures)
    if pictures and kind in EARLY_TYPES:
        return partial(EARLY_TYPES[kind], pictures=pictures)
    return IMPOSTORS[kind]


def add_field(
    draws: Draws, canvas: Canvas, sky: Tensor, *, per_arcmin2: float, large_chance: Tensor
) -> Tensor:
    """Add unrelated objects: many faint galaxies, and by chance one large or bright thing."""
    half = canvas.size_px * canvas.pixel_scale_arcsec / 2
    expected = per_arcmin2 * (half / 30) ** 2
    each, owners = draws.spawn(draws.uniform(0.0, 2 * expected) + draws.uniform())
    mag = (25.8 + 3.2 * each.uniform().log10()).clamp(min=20.0)
    x, y = each.uniform(-half, half), each.uniform(-half, half)
    galaxies.add_small_galaxies(each, canvas, owners, sky, x=x, y=y, mag=mag)
    has_large = draws.chance(large_chance).flatten()
    kinds = draws.choice(list(_LARGE_NEIGHBOURS.values()))
    for number, kind in enumerate(_LARGE_NEIGHBOURS):
        each, owners = draws.spawn(has_large & (kinds == number))
        if len(each):
            x, y = each.offset(half * each.uniform(0.08, 1.0).sqrt())
            sky.index_add_(0, owners, IMPOSTORS[kind](each, canvas, x=x, y=y))
    return sky
