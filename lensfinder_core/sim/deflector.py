"""The mass of a lens: an ellipsoid that loosely follows the light, shear, and a neighbour."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.sim import mass
from lensfinder_core.sim.draws import Draws

_NEWTON_STEPS = 6
_IMAGES = 4


@dataclass(frozen=True)
class Deflector:
    """N lenses; every field is (N, 1, 1, 1), and lengths are in arcsec.

    The neighbour is an isothermal sphere, placed relative to the main mass.
    """

    x: Tensor
    y: Tensor
    theta_e_arcsec: Tensor
    axis_ratio: Tensor
    angle: Tensor
    gamma1: Tensor
    gamma2: Tensor
    neighbour_x: Tensor
    neighbour_y: Tensor
    neighbour_theta_e_arcsec: Tensor

    def trace(self, *, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The source-plane position seen at (x, y), relative to that behind the main mass."""
        x, y = x - self.x, y - self.y
        return self._with_neighbour(x, y, *self._alone(x, y))

    def trace_grid(self, *, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """`trace` for a `grid` of an even size. Half its rays mirror the others."""
        x, y = x - self.x, y - self.y
        halves = self._alone(x, y[:, :, : y.shape[2] // 2])
        beta_x, beta_y = (torch.cat([h, h.flatten(2).flip(2).neg_().view_as(h)], 2) for h in halves)
        return self._with_neighbour(x, y, beta_x, beta_y)

    def _alone(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        main_x, main_y = mass.sie_deflection(
            x=x, y=y, theta_e=self.theta_e_arcsec, axis_ratio=self.axis_ratio, angle=self.angle
        )
        shear_x, shear_y = mass.shear_deflection(x=x, y=y, gamma1=self.gamma1, gamma2=self.gamma2)
        return main_x.add_(shear_x).neg_().add_(x), main_y.add_(shear_y).neg_().add_(y)

    def _with_neighbour(
        self, x: Tensor, y: Tensor, beta_x: Tensor, beta_y: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.neighbour_theta_e_arcsec.any():
            here_x, here_y = self._neighbour(x, y)
            centre_x, centre_y = self._neighbour(0 * self.x, 0 * self.y)
            beta_x.sub_(here_x).add_(centre_x)
            beta_y.sub_(here_y).add_(centre_y)
        return beta_x, beta_y

    def grid(self, half_width_arcsec: Tensor, samples: int) -> tuple[Tensor, Tensor]:
        """Evenly spaced x, (N, 1, 1, samples), and y, (N, 1, samples, 1), around each lens."""
        steps = torch.linspace(-1, 1, samples, device=self.x.device) * half_width_arcsec
        return self.x + steps, self.y + steps.mT

    def point_images(self, *, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """x, y and |magnification| of up to four images of a point, each (N, 4, 1, 1).

        Newton's method refines the rays of a coarse grid that land closest. Unused slots have
        no magnification.
        """
        grid_x, grid_y = self.grid(2.2 * self.theta_e_arcsec, 64)
        beta_x, beta_y = self.trace(x=grid_x, y=grid_y)
        nearness = -torch.hypot(beta_x - x, beta_y - y)
        peaks = nearness.masked_fill(nearness < functional.max_pool2d(nearness, 3, 1, 1), -1e9)
        best = peaks.flatten(1).topk(2 * _IMAGES).indices
        at_x = grid_x.flatten(1).gather(1, best % 64)[..., None, None].double()
        at_y = grid_y.flatten(1).gather(1, best // 64)[..., None, None].double()
        for _ in range(_NEWTON_STEPS):
            at_x, at_y, miss, determinant = self._newton(at_x, at_y, x, y)
        found = miss < 1e-3
        same = torch.hypot(at_x - at_x.transpose(1, 2), at_y - at_y.transpose(1, 2)) < 0.02
        repeated = (same & found.transpose(1, 2))[..., 0].tril(-1).any(2)[..., None, None]
        magnification, kept = torch.where(found & ~repeated, 1 / determinant.abs(), 0).topk(
            _IMAGES, 1
        )
        at_x, at_y = (p.gather(1, kept).nan_to_num(0, 0, 0).float() for p in (at_x, at_y))
        return at_x, at_y, magnification.float()

    def _newton(
        self, x: Tensor, y: Tensor, goal_x: Tensor, goal_y: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A better position, and the miss and the Jacobian's determinant at the present one."""
        step = 1e-5
        here, right, up = (self.trace(x=x + i, y=y + j) for i, j in ((0, 0), (step, 0), (0, step)))
        xx, yx, xy, yy = ((there[k] - here[k]) / step for there in (right, up) for k in (0, 1))
        determinant = xx * yy - xy * yx
        miss_x, miss_y = goal_x - here[0], goal_y - here[1]
        limit = 0.3 * self.theta_e_arcsec.double()
        move_x = ((yy * miss_x - xy * miss_y) / determinant).clamp(-limit, limit)
        move_y = ((xx * miss_y - yx * miss_x) / determinant).clamp(-limit, limit)
        return x + move_x, y + move_y, torch.hypot(miss_x, miss_y), determinant

    def _neighbour(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return mass.sis_deflection(
            x=x - self.neighbour_x, y=y - self.neighbour_y, theta_e=self.neighbour_theta_e_arcsec
        )


def draw_deflector(
    draws: Draws, *, x: Tensor, y: Tensor, theta_e_arcsec: Tensor, axis_ratio: Tensor, angle: Tensor
) -> Deflector:
    """Mass for galaxies whose light has this position and shape: rounder, and a little askew."""
    dx, dy = draws.offset(draws.normal(0.0, 0.03) * theta_e_arcsec)
    mass_ratio = (0.25 + 0.7 * axis_ratio + draws.normal(0.0, 0.1)).clamp(0.35, 0.99)
    mass_angle = angle + draws.normal(0.0, 0.35) * axis_ratio
    gamma1, gamma2 = draws.normal(0.0, 0.05), draws.normal(0.0, 0.05)
    none = torch.zeros_like(x)
    return Deflector(
        x + dx, y + dy, theta_e_arcsec, mass_ratio, mass_angle, gamma1, gamma2, none, none, none
    )
