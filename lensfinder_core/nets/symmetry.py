"""The flips and rotations of the square, and weights that are tied over them."""

import torch
from torch import Tensor

ORIENTATIONS = 8


def orient(images: Tensor, orientation: int) -> Tensor:
    """One of the 8 flips and rotations of the last two axes; 0 changes nothing."""
    flipped = images.flip(-1) if orientation >= 4 else images
    return torch.rot90(flipped, orientation % 4, (-2, -1))


def _product(first: int, second: int) -> int:
    """The orientation that equals `second` followed by `first`."""
    probe = torch.arange(4).view(2, 2)
    target = orient(orient(probe, second), first)
    return next(g for g in range(ORIENTATIONS) if torch.equal(orient(probe, g), target))


def tied_places(shape: torch.Size, lifts: bool) -> Tensor:
    """For each weight of the plain convolution, its place among the free weights."""
    free = torch.arange(shape.numel()).view(shape)
    blocks = []
    for g in range(ORIENTATIONS):
        turned = orient(free, g)
        if not lifts:
            sources = torch.tensor([_product(g, h) for h in range(ORIENTATIONS)]).argsort()
            turned = turned.unflatten(1, (ORIENTATIONS, -1))[:, sources].flatten(1, 2)
        blocks.append(turned)
    return torch.cat(blocks).permute(0, 2, 3, 1).contiguous()
