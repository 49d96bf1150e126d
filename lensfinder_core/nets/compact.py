"""A small strided classifier, and the layout that it shares with the dihedral one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import nn

COMPACT_WIDTHS = (32, 32, 64, 128)
DEPTHS = (1, 2, 2, 2)
EMBEDDING = 256


class CompactLayer(NamedTuple):
    inputs: int
    outputs: int
    kernel: int
    stride: int
    padding: int


def compact_layout(
    channels: int, widths: Sequence[int], depths: Sequence[int]
) -> Iterator[CompactLayer]:
    """The convolutions, in order. Each stage halves the map: 65, 33, 17, 9, 5.

    Sizes stay odd, so that every stride samples a grid that flips and rotations map onto itself.
    """
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        kernel = 5 if stage == 0 else 3
        yield CompactLayer(channels, width, kernel, 2, kernel // 2)
        for _ in range(depth - 1):
            yield CompactLayer(width, width, 3, 1, 1)
        channels = width
    yield CompactLayer(channels, EMBEDDING, 3, 2, 0)


def plain_classifier(layers: Sequence[CompactLayer]) -> nn.Sequential:
    """Convolution, batch norm and ReLU for each layer, then a mean over the map and a logit."""
    modules: list[nn.Module] = []
    for layer in layers:
        modules += [nn.Conv2d(*layer, bias=False), nn.BatchNorm2d(layer.outputs), nn.ReLU(True)]
    head = nn.Linear(layers[-1].outputs, 1)
    return nn.Sequential(*modules, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head, nn.Flatten(0))


def compact(
    *, channels: int, widths: Sequence[int] = COMPACT_WIDTHS, depths: Sequence[int] = DEPTHS
) -> nn.Module:
    """(N, channels, 65, 65) to (N,) logits."""
    return plain_classifier(list(compact_layout(channels, widths, depths)))
