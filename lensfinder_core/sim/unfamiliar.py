"""A sky that no shipped model was trained on, for testing thresholds and adaptation."""

import torch
from torch import Tensor

from lensfinder_core.sim import disks, galaxies, scenes
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.populations import IMPOSTOR_SHARES, Population

# No member's sources are both so large and so clumpy, and rings and mergers are more common.
POPULATION = Population(
    impostor_shares=IMPOSTOR_SHARES | {"ring": 0.1, "merger": 0.1},
    theta_e_median_arcsec=1.4,
    source_r_eff_arcsec=0.3,
    clump_flux_fraction=0.55,
    neighbours_per_arcmin2=90.0,
)
# The share of a mock survey's non-lenses that are of the kinds below.
SHARE = 0.25


def polar_ring(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """An elliptical with a fainter ring galaxy around the same centre."""
    host = scenes.elliptical(draws, canvas, x=x, y=y)
    return _with_share(host, disks.ring(draws, canvas, x=x, y=y), draws.uniform(0.1, 0.6))


def hot_spots(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """An elliptical with five to ten knots along a tilted circle."""
    host = scenes.elliptical(draws, canvas, x=x, y=y)
    radius, tilt, turn = draws.uniform(1.2, 3.0), draws.uniform(0.4, 0.9), draws.angle()
    each, owners = draws.spawn(draws.uniform(5, 11))
    along, across = each.offset(radius[owners])
    place = torch.complex(along, across * tilt[owners]) * torch.exp(1j * turn[owners])
    mag = draws.uniform(22.5, 24.5)[owners] + each.normal(0.0, 0.3)
    return galaxies.add_small_galaxies(
        each, canvas, owners, host, x=x[owners] + place.real, y=y[owners] + place.imag, mag=mag
    )


def infall(draws: Draws, canvas: Canvas, *, x: Tensor, y: Tensor) -> Tensor:
    """An elliptical that is swallowing a spiral."""
    host = scenes.elliptical(draws, canvas, x=x, y=y)
    dx, dy = draws.offset(draws.uniform(0.3, 1.5))
    return _with_share(host, disks.spiral(draws, canvas, x=x + dx, y=y + dy), draws.uniform(0.1, 1))


def _with_share(host: Tensor, guest: Tensor, share: Tensor) -> Tensor:
    ratio = host.sum((1, 2, 3), keepdim=True) / guest.sum((1, 2, 3), keepdim=True)
    return host.addcmul_(guest, share * ratio)


UNFAMILIAR_IMPOSTORS: dict[str, scenes.Painter] = {
    "polar_ring": polar_ring,
    "hot_spots": hot_spots,
    "infall": infall,
}
