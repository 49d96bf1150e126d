"""Surface brightness profiles. Arguments broadcast as in `mass`."""

import math

import torch
from torch import Tensor


def elliptical_radius2(*, x: Tensor, y: Tensor, axis_ratio: Tensor, angle: Tensor) -> Tensor:
    """The squared radius of the circle with the area of the isophote through (x, y)."""
    cos, sin = torch.cos(angle), torch.sin(angle)
    root = axis_ratio.sqrt()
    along = torch.addcmul(x * (cos * root), y, sin * root)
    across = torch.addcmul(y * (cos / root), x, -sin / root)
    return along.square_().addcmul_(across, across)


def sersic_b(index: Tensor) -> Tensor:
    """The constant that puts half the light inside the effective radius (Capaccioli 1989)."""
    return 1.9992 * index - 0.3271


def sersic(radius2: Tensor, *, r_eff: Tensor, index: Tensor) -> Tensor:
    """Sersic (1968) profile of unit total flux, per unit area, at squared radius `radius2`."""
    b = sersic_b(index)
    log_centre = (
        2 * index * torch.log(b)
        - torch.lgamma(2 * index)
        - torch.log(2 * math.pi * index * r_eff * r_eff)
    )
    power = (radius2 / (r_eff * r_eff)).log_().mul_(0.5 / index).exp_()
    return fade(power.mul_(-b).add_(log_centre))


def gaussian(radius2: Tensor, *, sigma: Tensor) -> Tensor:
    """Gaussian with a peak of 1."""
    return fade(radius2 * (-0.5 / (sigma * sigma)))


def fade(exponent: Tensor) -> Tensor:
    """exp() in place, stopping short of subnormal numbers, which CPUs handle very slowly."""
    return exponent.clamp_(min=-40.0).exp_()
