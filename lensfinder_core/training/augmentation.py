"""Random changes to a network's input that leave its label as it is."""

import torch
from torch import Tensor, nn

from lensfinder_core.nets.polar import Polar
from lensfinder_core.nets.symmetry import ORIENTATIONS, orient
from lensfinder_core.training.recipes import Recipe


def augment(network: nn.Module, inputs: Tensor, recipe: Recipe) -> Tensor:
    """For each stamp a flip or a turn, a gain and an offset, from PyTorch's global generator."""
    if isinstance(network, Polar):
        # A polar image's channels are contrasts and positions, which no gain would scale.
        return inputs.roll(int(torch.randint(inputs.shape[2], ())), 2)
    drawn = torch.randint(ORIENTATIONS, (len(inputs),)).tolist()
    inputs = torch.stack([orient(image, g) for image, g in zip(inputs, drawn, strict=True)])
    gain, offset = torch.empty(2, len(inputs), 1, 1, 1).uniform_(-1, 1).to(inputs.device)
    return torch.addcmul(offset * recipe.offset, inputs, 1 + gain * recipe.gain)
