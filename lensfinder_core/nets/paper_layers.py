"""The layers of Schaefer et al. (2018), plain or tied over the flips and rotations of the square.

A tied layer holds every feature in 8 orientations: channel `g * features + f` is feature f in
orientation g. A dense layer is a convolution as wide as its input, so maps are always 4-D.
"""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.nets.symmetry import ORIENTATIONS, tied_places

# They give the ReLU of a standard normal variable zero mean and unit variance.
RELU_MEAN = 1 / math.sqrt(2 * math.pi)
RELU_GAIN = math.sqrt(2 * math.pi / (math.pi - 1))
EPSILON = 1e-3
_MOMENTUM = 0.1

Tying = Literal["none", "lift", "group"]


def normalised_relu(values: Tensor) -> Tensor:
    return (values.relu() - RELU_MEAN) * RELU_GAIN


class Conv(nn.Module):
    """An unpadded convolution with bias, and unless `linear` the normalised ReLU.

    `inputs` and `outputs` count channels. "lift" applies each kernel in its 8 orientations, and
    "group" also permutes the orientations of its input (the paper's equations 7 and 8).
    """

    places: Tensor

    def __init__(
        self, inputs: int, outputs: int, size: int, *, linear: bool = False, tying: Tying = "none"
    ) -> None:
        super().__init__()
        self.size, self.linear = size, linear
        self.copies = 1 if tying == "none" else ORIENTATIONS
        features, fan_in = outputs // self.copies, inputs * size**2
        self.weight = nn.Parameter(torch.randn(features, fan_in) / math.sqrt(fan_in))
        self.bias = nn.Parameter(torch.zeros(features))
        if self.copies > 1:
            places = tied_places(torch.Size((1, inputs, size, size)), tying == "lift")
            self.register_buffer("places", places.flatten(1), persistent=False)

    def kernel(self) -> Tensor:
        """The weights of the equal plain convolution, channels last."""
        weight: Tensor = self.weight
        if self.copies > 1:
            weight = torch.cat([weight.index_select(1, places) for places in self.places])
        return weight.view(len(weight), self.size, self.size, -1).permute(0, 3, 1, 2)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[-1] == self.size:
            values = self._dense(maps.permute(0, 2, 3, 1).flatten(1))[..., None, None]
            return values if self.linear else normalised_relu(values)
        bias = self.bias.repeat(self.copies)
        if self.linear:
            return functional.conv2d(maps, self.kernel(), bias)
        # With its constants in the weights, the activation is a single pass over the maps.
        maps = functional.conv2d(maps, self.kernel() * RELU_GAIN, (bias - RELU_MEAN) * RELU_GAIN)
        return _Floor.apply(maps, -RELU_MEAN * RELU_GAIN)  # type: ignore[no-any-return]

    def _dense(self, values: Tensor) -> Tensor:
        if self.copies > 1:
            # Permuting a batch of inputs is far cheaper than permuting the weights.
            sources = self.places.argsort(1)
            values = values.index_select(1, sources.flatten()).unflatten(1, sources.shape)
        return functional.linear(values, self.weight, self.bias).flatten(1)


class _Floor(torch.autograd.Function):
    """`clamp_(min=floor)`, which keeps its output for the gradient and not a copy of its input."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, floor: float) -> Tensor:
        ctx.floor = torch.tensor(floor, dtype=maps.dtype).item()
        ctx.mark_dirty(maps.clamp_(min=floor))
        ctx.save_for_backward(maps)
        return maps

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, ctx.floor), None


class _Affine(nn.Module):
    """A trainable scale and shift for each feature."""

    def __init__(self, channels: int, copies: int, scale: float, shift: float) -> None:
        super().__init__()
        self.copies = copies
        self.scale = nn.Parameter(torch.full((channels // copies,), scale))
        self.shift = nn.Parameter(torch.full((channels // copies,), shift))

    def affine(self) -> tuple[Tensor, Tensor]:
        return self.scale.repeat(self.copies), self.shift.repeat(self.copies)


class Pooling(_Affine):
    """A 2 x 2 maximum, then a scale and a shift that start by undoing its change of the moments."""

    def __init__(self, channels: int, copies: int = 1) -> None:
        super().__init__(channels, copies, *((0.83, -0.92) if copies == 1 else (0.77, -1.0)))

    def forward(self, maps: Tensor) -> Tensor:
        scale, shift = self.affine()
        # A batch norm with fixed statistics is PyTorch's one fused scale and shift.
        mean, variance = torch.zeros_like(scale), torch.full_like(scale, 1 - EPSILON)
        pooled = functional.max_pool2d(maps, 2)
        return functional.batch_norm(pooled, mean, variance, scale, shift, eps=EPSILON)


class Norm(_Affine):
    """Batch norm. Once `blend` is set it is the paper's, which always uses running statistics.

    Each training batch then enters them with the weight `blend`.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int, copies: int = 1) -> None:
        super().__init__(channels, copies, 1.0, 0.0)
        self.blend: float | None = None
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.ones(channels))

    def statistics(self) -> tuple[Tensor, Tensor]:
        """The running mean and variance, which a feature's orientations share."""
        mean, variance = (s.view(self.copies, -1).mean(0) for s in (self.mean, self.variance))
        return mean.repeat(self.copies), variance.repeat(self.copies)

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and self.blend is None:
            running = self.mean, self.variance
            return functional.batch_norm(maps, *running, *self.affine(), True, _MOMENTUM, EPSILON)
        if self.training and self.blend:
            total = maps.detach().float().unflatten(1, (self.copies, -1)).sum(1)
            variance, mean = torch.var_mean(total, (0, 2, 3), correction=0)
            self.mean.lerp_((mean / self.copies).repeat(self.copies), self.blend)
            self.variance.lerp_((variance / self.copies).repeat(self.copies), self.blend)
        return functional.batch_norm(maps, *self.statistics(), *self.affine(), eps=EPSILON)


class Drop(nn.Dropout):
    """Dropout that does nothing until a recipe sets its rate."""

    def __init__(self) -> None:
        super().__init__(0.0)


class Residual(nn.Module):
    """`depth` convolutions beside a cropped shortcut, and the activation of their sum."""

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        widths = [inputs] + [outputs] * (depth - 1)
        self.branch = nn.Sequential(
            *(Conv(width, outputs, 3, linear=i == depth - 1) for i, width in enumerate(widths))
        )
        self.shortcut = Conv(inputs, outputs, 1, linear=True) if inputs != outputs else None

    def forward(self, maps: Tensor) -> Tensor:
        rim = len(self.branch)
        kept = functional.pad(maps, [-rim] * 4)
        total: Tensor = self.branch(maps) + (self.shortcut(kept) if self.shortcut else kept)
        return total.relu_().mul(RELU_GAIN / math.sqrt(2)).sub_(RELU_MEAN * RELU_GAIN)


class Summed(nn.Module):
    """Adds up each feature's orientations, which makes an equivariant map invariant."""

    def forward(self, maps: Tensor) -> Tensor:
        total: Tensor = maps.unflatten(1, (ORIENTATIONS, -1)).sum(1)
        return total / math.sqrt(ORIENTATIONS)
