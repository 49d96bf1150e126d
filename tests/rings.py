"""A task that any classifier learns in a second."""

import torch

from lensfinder_core import nets
from lensfinder_core.schemes import SCHEMES, input_shape, scheme_name
from lensfinder_core.training.recipes import Recipe
from lensfinder_core.training.samplers import sampler_for
from lensfinder_core.training.trainer import Trainer


def rings_and_blanks(count, seed):
    """Galaxies a little off centre, of which every second has a ring."""
    generator = torch.Generator().manual_seed(seed)
    x, y = torch.arange(101.0) - 50 - torch.randn((2, count, 1, 1, 1), generator=generator)
    radius = torch.hypot(x, y.mT)
    is_lens = torch.arange(count) % 2 == 1
    light = 30 * torch.exp(-radius / 2) + 2 * torch.exp(-((radius - 9) ** 2) / 4) * is_lens.view(
        -1, 1, 1, 1
    )
    return light + torch.randn(light.shape, generator=generator), {"is_lens": is_lens.numpy()}


def prepared(architecture, pixels):
    return SCHEMES[scheme_name(architecture)](pixels)


def trainer_of(architecture, source, device="cpu", *, round_steps=50):
    torch.manual_seed(0)
    scheme, recipe = SCHEMES[scheme_name(architecture)], Recipe(stamps=128, batch_size=16)
    network = nets.build(architecture, channels=input_shape(scheme, 1)[0], widths=[16] * 4)
    sampler = sampler_for(recipe, source, scheme, round_steps)
    return Trainer(network, recipe, sampler, steps=50, device=device)


def trained(architecture, batch, device="cpu"):
    return trainer_of(architecture, lambda *_: [batch], device).finish()
