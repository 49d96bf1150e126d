"""A classifier of polar images, whose score no flip or quarter turn of the stamp can change.

A quarter turn shifts the angles by a whole cell of the last map, and convolutions wrap around.
A flip reverses the angles, so every feature has a mirror image that shares its weights.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.nets.prior import BrightnessPrior

WIDTHS = (32, 64, 96, 160)
AUXILIARY = 16
"""Further outputs: the logarithm of the Einstein radius, then a logit for each kind of object."""


class Layer(NamedTuple):
    """Pairs are (angle, ring). Only rings are padded with zeros."""

    inputs: int
    outputs: int
    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]


def layout(channels: int, widths: Sequence[int]) -> list[Layer]:
    """Maps of 32 x 17, 16 x 9, 8 x 5 and 4 x 1: the last sees every ring, and then every angle.

    With three widths there is no first map, and the input is 32 x 17.
    """
    *first, b, c, d = widths
    fine = [Layer(channels, width, (5, 5), (2, 2), (0, 2)) for width in first]
    return [
        *fine,
        Layer(fine[0].outputs if fine else channels, b, (3, 3), (2, 2), (0, 1)),
        Layer(b, b, (3, 3), (1, 1), (0, 1)),
        Layer(b, c, (3, 3), (2, 2), (0, 1)),
        Layer(c, c, (3, 3), (1, 1), (0, 1)),
        Layer(c, d, (3, 5), (2, 1), (0, 0)),
        Layer(d, d, (3, 1), (1, 1), (0, 0)),
    ]


class Wrap(nn.Module):
    """Continue the angles around the circle, by `cells` on each side."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, maps: Tensor) -> Tensor:
        return _wrapped(maps, self.cells, 2)


def _wrapped(maps: Tensor, cells: int, axis: int) -> Tensor:
    return torch.cat([maps.narrow(axis, -cells, cells), maps, maps.narrow(axis, 0, cells)], axis)


class _WrapLastAxis(torch.autograd.Function):
    """Autograd's own gradient would fill a whole map, in the slow layout, for each of the rims."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, cells: int) -> Tensor:
        ctx.cells = cells
        return _wrapped(maps, cells, 3)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        cells = ctx.cells
        total = gradient[..., cells:-cells].clone(memory_format=torch.channels_last)
        total[..., -cells:] += gradient[..., :cells]
        total[..., :cells] += gradient[..., -cells:]
        return total, None


class MirroredBlock(nn.Module):
    """Convolution, batch norm and ReLU. The second half of the channels mirrors the first.

    Its maps are (ring, angle), because oneDNN is quicker where the last axis is the longer.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, layer: Layer, *, lifts: bool) -> None:
        super().__init__()
        if layer.outputs % 2:
            raise ValueError(f"widths must be even, got {layer.outputs}")
        self.layer, self.lifts, self.rim = layer, lifts, layer.kernel[0] // 2
        weight = torch.randn(layer.outputs // 2, layer.inputs, *layer.kernel)
        self.weight = nn.Parameter(weight * (3 * weight[0].numel()) ** -0.5)
        self.scale = nn.Parameter(torch.ones(len(weight)))
        self.shift = nn.Parameter(torch.zeros(len(weight)))
        self.register_buffer("running_mean", torch.zeros(layer.outputs))
        self.register_buffer("running_var", torch.ones(layer.outputs))

    def kernel(self) -> Tensor:
        mirrored = self.weight.flip(2)
        if not self.lifts:
            mirrored = mirrored.roll(self.layer.inputs // 2, 1)
        return torch.cat([self.weight, mirrored])

    def norm(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Mean, variance, scale and shift. Out of training, mirror images pool their statistics."""
        mean, var = self.running_mean, self.running_var
        if not self.training:
            mean, var = (s.view(2, -1).mean(0).repeat(2) for s in (mean, var))
        return mean, var, self.scale.repeat(2), self.shift.repeat(2)

    def forward(self, maps: Tensor) -> Tensor:
        maps = _WrapLastAxis.apply(maps, self.rim)
        stride, padding = self.layer.stride[::-1], self.layer.padding[::-1]
        maps = functional.conv2d(maps, _transposed(self.kernel()), None, stride, padding)
        return functional.batch_norm(maps, *self.norm(), training=self.training).relu_()


def _transposed(maps: Tensor) -> Tensor:
    return maps.mT.contiguous(memory_format=torch.channels_last)


class Polar(nn.Module):
    """(N, channels, 64, 33) to (N,) logits.

    It does not look at the channels in `ignores`. `prior` holds the terms of a `BrightnessPrior`,
    which scoring adds and training does not.
    """

    seen: Tensor

    def __init__(
        self,
        *,
        channels: int,
        widths: Sequence[int] = WIDTHS,
        ignores: Sequence[int] = (),
        prior: Sequence[float] = (),
    ) -> None:
        super().__init__()
        self.prior = BrightnessPrior(*prior) if prior else None
        seen = torch.tensor([float(channel not in ignores) for channel in range(channels)])
        self.register_buffer("seen", seen.view(-1, 1, 1), persistent=False)
        self.layers = layout(channels, widths)
        self.blocks = nn.Sequential(
            *(MirroredBlock(layer, lifts=i == 0) for i, layer in enumerate(self.layers))
        )
        self.head = nn.Linear(widths[-1] // 2, 1)
        # Stored weights go by this name.
        self.hints = nn.Linear(widths[-1] // 2, AUXILIARY)

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.with_auxiliary(inputs)[0]
        return logits + self.prior(inputs) if self.prior else logits

    def features(self, inputs: Tensor) -> Tensor:
        """(N, feature): what the last layer reads. No flip or quarter turn changes them."""
        pairs: Tensor = (
            self.blocks(_transposed(inputs * self.seen)).amax((2, 3)).unflatten(1, (2, -1))
        )
        return pairs.mean(1)

    def with_auxiliary(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(inputs)
        return self.head(features).flatten(), self.hints(features)

    @torch.no_grad()
    def kind_probabilities(self, inputs: Tensor) -> Tensor:
        """(N, kind), in the order of the simulator's kinds, if its training stamps had them."""
        return self.with_auxiliary(inputs)[1][:, 1:].softmax(1)

    @torch.no_grad()
    def expanded(self) -> nn.Module:
        """An equal network of plain layers, for inference, but for the prior."""
        was_training = self.training
        self.eval()
        modules: list[nn.Module] = []
        for block in self.blocks:
            assert isinstance(block, MirroredBlock)
            conv, norm = nn.Conv2d(*block.layer, bias=False), nn.BatchNorm2d(block.layer.outputs)
            conv.weight.copy_(block.kernel() * (self.seen if block.lifts else 1))
            names = ("running_mean", "running_var", "weight", "bias")
            norm.load_state_dict(dict(zip(names, block.norm(), strict=True)), strict=False)
            modules += [Wrap(block.rim), conv, norm, nn.ReLU(True)]
        head = nn.Linear(self.layers[-1].outputs, 1)
        head.weight.copy_(self.head.weight.repeat(1, 2) / 2)
        head.bias.copy_(self.head.bias)
        self.train(was_training)
        plain = nn.Sequential(*modules, nn.AdaptiveMaxPool2d(1), nn.Flatten(), head, nn.Flatten(0))
        return plain.to(self.head.weight.device).eval()
