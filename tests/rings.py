"""A task that any classifier learns in a second."""

import torch

from lensfinder_core import nets
from lensfinder_core.schemes import SCHEMES, scheme_name
from lensfinder_core.training import Pool, fit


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


def pool_of(architecture, batch):
    return Pool.collect([batch], len(batch[0]), 1, SCHEMES[scheme_name(architecture)])


def trained(architecture, pool, device="cpu"):
    torch.manual_seed(0)
    network = nets.build(architecture, channels=pool.inputs.shape[1], widths=[16] * 4)
    return fit(network, pool, steps=50, batch_size=16, device=device)
