"""Carry trained weights over to a network for other bands."""

from collections.abc import Sequence

import torch
from torch import nn

from lensfinder_core.nets.dihedral import TiedBlock
from lensfinder_core.nets.polar import MirroredBlock
from lensfinder_core.preprocessing.radius_input import CHANNELS_PER_BAND
from lensfinder_core.schemes import channels_of

ChannelSources = Sequence[int | None]
"""For each new band or input channel, the old one whose weights it takes; None for none."""


def classifier_channels(bands: ChannelSources, old_bands: int, scheme: str) -> ChannelSources:
    """The channels of the stack carry over as they are, and a colour goes with its band."""
    shared = channels_of(scheme, 1)
    colours = [None if band is None or old_bands == 1 else shared + band for band in bands]
    return [*range(shared), *colours][: channels_of(scheme, len(bands))]


def regressor_channels(bands: ChannelSources, old_bands: int) -> ChannelSources:
    return [
        None if band is None else feature * old_bands + band
        for feature in range(CHANNELS_PER_BAND)
        for band in bands
    ]


def transplant(old: nn.Module, new: nn.Module, channels: ChannelSources) -> nn.Module:
    """Load `old`'s weights into `new`. A channel without a source starts with no effect."""
    state = old.state_dict()
    name, first = next(
        (name, layer)
        for name, layer in old.named_modules()
        if isinstance(layer, nn.Conv2d | TiedBlock | MirroredBlock)
    )
    inputs = first.in_channels if isinstance(first, nn.Conv2d) else first.layer.inputs
    weight = first.weight.detach().reshape(len(first.weight), inputs, -1)
    columns = [torch.zeros_like(weight[:, 0]) if c is None else weight[:, c] for c in channels]
    shape = new.state_dict()[f"{name}.weight"].shape
    state[f"{name}.weight"] = torch.stack(columns, 1).reshape(shape)
    new.load_state_dict(new.state_dict() | state)
    return new.eval()
