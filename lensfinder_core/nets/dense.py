"""A few dense layers on a tiny image, which take microseconds."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def dense(*, inputs: int, widths: Sequence[int]) -> nn.Module:
    """Images of `inputs` values to (N,) logits."""
    layers: list[nn.Module] = [nn.Flatten()]
    for sizes in pairwise([inputs, *widths]):
        layers += [nn.Linear(*sizes), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1), nn.Flatten(0))
