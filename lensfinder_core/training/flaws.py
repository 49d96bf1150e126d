"""What real stamps have and simulated ones lack. None of it is a sign of a lens."""

import torch
from torch import Tensor

from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.sim.draws import SHEET_SIGMAS_PX, Draws

_BENT = 0.03
_CLIPPED_STARS, _CLIPPED_OTHERS, _LOWEST_CLIP_SIGMA = 0.5, 0.06, 40.0


def background(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Sky and noise, each (N, B, 1, 1)."""
    sky, noise = measure_background(pixels)
    return sky[..., None, None], noise[..., None, None]


def flawed(
    draws: Draws, pixels: Tensor, sky: Tensor, noise: Tensor, roughness: float, is_star: Tensor
) -> Tensor:
    """Lumps as of dust and shells, colours that change with radius, and cores clipped flat."""
    widest = torch.full((len(draws),), len(SHEET_SIGMAS_PX) - 1, device=draws.device)
    lumps = draws.field(widest, pixels.shape[-1]).mul_(draws.uniform() ** 2 * roughness)
    sigmas = (pixels - sky).div_(noise)
    powers = torch.cat([draws.normal(0.0, _BENT) for _ in range(pixels.shape[1])], 1)
    sigmas *= (sigmas.abs() / 4).log1p_().mul_(powers).add_(lumps).exp_()

    peak = sigmas.nan_to_num(0.0, 0.0, 0.0).amax((2, 3), keepdim=True)
    is_star = is_star.view(-1, 1, 1, 1)
    level = peak * torch.where(is_star, draws.log_uniform(0.01, 0.8), draws.uniform(0.3, 0.9))
    clipped = draws.chance(torch.where(is_star, _CLIPPED_STARS, _CLIPPED_OTHERS))
    level = torch.where(clipped, level.clamp(min=_LOWEST_CLIP_SIGMA), torch.inf)
    return sigmas.clamp_(max=level).mul_(noise).add_(sky)
