"""The paper's layers as plain convolutions, ReLUs and pools, for inference.

No convolution is padded, so every scale and shift folds exactly into the one that follows it.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lensfinder_core.nets import paper_layers as paper
from lensfinder_core.nets.symmetry import ORIENTATIONS


class Affine(NamedTuple):
    """The true maps are `scale * maps + shift`, with a value for each channel or one for all."""

    scale: Tensor
    shift: Tensor

    def then(self, scale: Tensor, shift: Tensor) -> Affine:
        return Affine(self.scale * scale, self.shift * scale + shift)


def identity() -> Affine:
    return Affine(torch.ones(1), torch.zeros(1))


def _after_relu(gain: float = 1.0) -> Affine:
    return Affine(
        torch.tensor([paper.RELU_GAIN * gain]), torch.tensor([-paper.RELU_MEAN * paper.RELU_GAIN])
    )


@torch.no_grad()
def fold(layers: Iterable[nn.Module], pending: Affine) -> tuple[list[nn.Module], Affine]:
    """Plain layers, on the CPU, and the scale and shift that their output still needs."""
    plain: list[nn.Module] = []
    summed = False
    for layer in layers:
        if isinstance(layer, paper.Conv):
            plain += [_convolution(layer, pending, summed)] + [nn.ReLU(True)] * (not layer.linear)
            pending, summed = identity() if layer.linear else _after_relu(), False
        elif isinstance(layer, paper.Pooling):
            # It follows an activation, whose positive scale does not change which value is largest.
            plain.append(nn.MaxPool2d(2))
            pending = pending.then(*(term.cpu() for term in layer.affine()))
        elif isinstance(layer, paper.Norm):
            mean, variance = (term.cpu() for term in layer.statistics())
            gain = (variance + paper.EPSILON).rsqrt()
            pending = pending.then(gain, -mean * gain).then(
                *(term.cpu() for term in layer.affine())
            )
        elif isinstance(layer, paper.Residual):
            plain.append(PlainResidual(layer, pending))
            pending = _after_relu(1 / math.sqrt(2))
        elif isinstance(layer, paper.Summed):
            summed = True
        elif not isinstance(layer, paper.Drop):
            raise TypeError(f"cannot fold {type(layer).__name__}")
    return plain, pending


@torch.no_grad()
def ending_in_dense(plain: list[nn.Module], count: int = 1) -> list[nn.Module]:
    """The last `count` convolutions as dense layers, which scoring runs in full precision."""
    first = [i for i, layer in enumerate(plain) if isinstance(layer, nn.Conv2d)][-count]
    tail = [_dense(layer) if isinstance(layer, nn.Conv2d) else layer for layer in plain[first:]]
    return [*plain[:first], nn.Flatten(), *tail]


def _dense(conv: nn.Conv2d) -> nn.Linear:
    dense = nn.Linear(conv.in_channels, conv.out_channels, device="meta")
    dense.weight, dense.bias = nn.Parameter(conv.weight.flatten(1)), conv.get_parameter("bias")
    return dense


def _convolution(layer: paper.Conv, pending: Affine, summed: bool = False) -> nn.Conv2d:
    kernel = layer.kernel().cpu()
    if summed:
        kernel = kernel.repeat(1, ORIENTATIONS, 1, 1) / math.sqrt(ORIENTATIONS)
    shifts = (kernel.sum((2, 3)) * pending.shift).sum(1)
    conv = nn.Conv2d(kernel.shape[1], len(kernel), layer.size, device="meta")
    conv.weight = nn.Parameter((kernel * pending.scale[:, None, None]).contiguous())
    conv.bias = nn.Parameter(layer.bias.cpu().repeat(layer.copies) + shifts)
    return conv


class PlainResidual(nn.Module):
    """ReLU of the branch plus the shortcut, which is a convolution or a scale for each channel."""

    scale: Tensor

    def __init__(self, block: paper.Residual, pending: Affine) -> None:
        super().__init__()
        self.rim = len(block.branch)
        self.branch = nn.Sequential(*fold(block.branch, pending)[0])
        self.shortcut = _convolution(block.shortcut, pending) if block.shortcut else None
        if not block.shortcut:
            self.register_buffer("scale", pending.scale[:, None, None].clone())
            self.branch[-1].get_parameter("bias").add_(pending.shift)

    def forward(self, maps: Tensor) -> Tensor:
        kept = maps[:, :, self.rim : -self.rim, self.rim : -self.rim]
        total: Tensor = self.branch(maps)
        if self.shortcut:
            kept = kept.contiguous(memory_format=torch.channels_last)
            return total.add_(self.shortcut(kept)).relu_()
        return total.addcmul_(kept, self.scale.to(total.dtype)).relu_()
