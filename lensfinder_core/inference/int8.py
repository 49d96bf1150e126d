"""Run a polar network's convolutions in 8-bit integers, for a first pass over stamps on a CPU.

The steps come from the weights alone, so a stamp's score does not depend on the others. PyTorch
has no public operator for this, so `supports_int8` tries the private one before it is used.
"""

from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

# An activation saturates this many standard deviations above its mean. Bright galaxies give long
# tails: less clips them, and more makes the steps too coarse.
REACH_SIGMA = 20.0
_LEVELS = 255


@cache
@torch.no_grad()
def supports_int8() -> bool:
    """Whether this CPU gains from integers, and this PyTorch sums the largest of them rightly."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    terms = {"weight": torch.ones(8, 8, 1, 1), "bias": torch.zeros(8)}
    conv = SimpleNamespace(**terms, stride=(1, 1), padding=(0, 0))
    maps = torch.full((1, 8, 2, 2, 2), _LEVELS)
    try:
        sums = IntegerConv(conv, last=True)(maps.byte())
    except AttributeError, RuntimeError, TypeError:
        return False
    return torch.allclose(sums, 8.0 * maps)


@torch.no_grad()
def in_integers(plain: nn.Module) -> nn.Sequential:
    """`Polar.expanded()`, whose blocks are a wrap, a convolution, a batch norm and a ReLU.

    The first block stays in floating point, where faint arcs are still small ripples on a bright
    galaxy.
    """
    given: list[Any] = list(plain.children())
    places = [i for i, layer in enumerate(given) if isinstance(layer, nn.Conv2d)]
    layers: list[nn.Module] = []
    step = torch.ones(1)
    for place in places:
        wrap, conv, norm = given[place - 1 : place + 2]
        conv = fuse_conv_bn_eval(conv, norm)
        conv.weight *= step[:, None, None]
        if place != places[-1]:
            step = (norm.bias + REACH_SIGMA * norm.weight.abs()).clamp(min=1e-6) / _LEVELS
            conv.weight /= step[:, None, None, None]
            conv.bias /= step
        if place == places[0]:
            # Conversion to integers truncates.
            conv.bias += 0.5
            layers += [wrap, conv, _ToBytes()]
        else:
            layers += [wrap, IntegerConv(conv, last=place == places[-1])]
    return nn.Sequential(*layers, _StampsFirst(), *given[places[-1] + 3 :])


def _largest_weight() -> int:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, which larger weights overflow."""
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return 127 if wide and torch.cpu.get_capabilities().get("avx512_vnni") else 63


class _ToBytes(nn.Module):
    """To (1, channel, y, x, stamp), since oneDNN works along the last axis.

    Rows of 5 or 9 cells leave its registers idle, and a batch does not.
    """

    def forward(self, maps: Tensor) -> Tensor:
        # Four times quicker than in one step, which PyTorch does not vectorise.
        levels = maps.clamp_(0, _LEVELS).to(torch.int16).to(torch.uint8)
        return levels.permute(2, 3, 0, 1).contiguous()[None].permute(0, 4, 1, 2, 3)


class _StampsFirst(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps[0].permute(3, 0, 1, 2)


class IntegerConv(nn.Module):
    """A convolution with ReLU on values of 0 to 255. The last of a chain puts out float32."""

    def __init__(self, conv: Any, *, last: bool) -> None:
        super().__init__()
        weight = conv.weight.detach()[..., None]
        self.scale = weight.flatten(1).abs().amax(1).clamp(min=1e-20) / _largest_weight()
        steps = weight.flatten(1) / self.scale[:, None]
        self.weight, self.last = steps.round().to(torch.int8).view(weight.shape), last
        self.geometry = ((*conv.stride, 1), (*conv.padding, 0), (1, 1, 1), 1)
        self.terms = (self.scale, torch.zeros(len(weight), dtype=torch.long), conv.bias.detach())
        # Bytes saturate at 0, which is their ReLU.
        self.output = (1.0, 0, torch.float32 if last else None, "none", (), "")
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, maps: Tensor) -> Any:
        ops = torch.ops.onednn
        if maps.shape not in self.packed:
            self.packed[maps.shape] = ops.qconv_prepack(
                self.weight, self.scale, 1.0, 0, *self.geometry, maps.shape
            )
        maps = ops.qconv_pointwise.default(
            maps, 1.0, 0, self.packed[maps.shape], *self.terms, *self.geometry, *self.output
        )
        return maps.relu_() if self.last else maps
