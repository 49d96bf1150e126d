"""A classifier whose score no flip or rotation by 90° of the stamp can change.

Every feature exists in the 8 orientations of the square, which share their weights (Cohen and
Welling 2016; the "invariant" network of Schaefer et al. 2018). Channel `g * features + f` holds
feature f in orientation g.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.nets.compact import (
    COMPACT_WIDTHS,
    DEPTHS,
    CompactLayer,
    compact_layout,
    plain_classifier,
)
from lensfinder_core.nets.symmetry import ORIENTATIONS, tied_places


class TiedBlock(nn.Module):
    """Convolution, batch norm and ReLU that commute with flips and rotations."""

    tying: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, layer: CompactLayer, *, lifts: bool) -> None:
        super().__init__()
        if layer.outputs % ORIENTATIONS:
            raise ValueError(f"widths must be multiples of {ORIENTATIONS}, got {layer.outputs}")
        self.layer = layer
        features = layer.outputs // ORIENTATIONS
        shape = torch.Size((features, layer.inputs, layer.kernel, layer.kernel))
        self.weight = nn.Parameter(torch.randn(shape).flatten(1) * (3 * shape[1:].numel()) ** -0.5)
        self.scale = nn.Parameter(torch.ones(features))
        self.shift = nn.Parameter(torch.zeros(features))
        self.register_buffer("tying", tied_places(shape, lifts), persistent=False)
        self.register_buffer("running_mean", torch.zeros(layer.outputs))
        self.register_buffer("running_var", torch.ones(layer.outputs))

    def kernel(self) -> Tensor:
        tied = self.weight.flatten().index_select(0, self.tying.flatten())
        return tied.view(self.tying.shape).permute(0, 3, 1, 2)

    def norm(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Mean, variance, scale and shift. Out of training, orientations pool their statistics."""
        mean, var = self.running_mean, self.running_var
        if not self.training:
            mean, var = (s.view(ORIENTATIONS, -1).mean(0).repeat(ORIENTATIONS) for s in (mean, var))
        return mean, var, self.scale.repeat(ORIENTATIONS), self.shift.repeat(ORIENTATIONS)

    def forward(self, maps: Tensor) -> Tensor:
        maps = functional.conv2d(maps, self.kernel(), None, self.layer.stride, self.layer.padding)
        return functional.batch_norm(maps, *self.norm(), training=self.training).relu_()


class Dihedral(nn.Module):
    """(N, channels, 65, 65) to (N,) logits, with the layout and the cost of `compact`."""

    def __init__(
        self,
        *,
        channels: int,
        widths: Sequence[int] = COMPACT_WIDTHS,
        depths: Sequence[int] = DEPTHS,
    ) -> None:
        super().__init__()
        self.layers = list(compact_layout(channels, widths, depths))
        self.blocks = nn.Sequential(
            *(TiedBlock(layer, lifts=i == 0) for i, layer in enumerate(self.layers))
        )
        self.head = nn.Linear(self.layers[-1].outputs // ORIENTATIONS, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.blocks(inputs).mean((2, 3)).unflatten(1, (ORIENTATIONS, -1)).mean(1)
        logits: Tensor = self.head(features).flatten()
        return logits

    @torch.no_grad()
    def expanded(self) -> nn.Module:
        """An equal network of plain layers, for inference."""
        was_training = self.training
        self.eval()
        plain = plain_classifier(self.layers).to(self.head.weight.device).eval()
        state = plain.state_dict()
        for i, block in enumerate(self.blocks):
            assert isinstance(block, TiedBlock)
            state[f"{3 * i}.weight"].copy_(block.kernel())
            names = ("running_mean", "running_var", "weight", "bias")
            for name, value in zip(names, block.norm(), strict=True):
                state[f"{3 * i + 1}.{name}"].copy_(value)
        head = len(plain) - 2
        state[f"{head}.weight"].copy_(self.head.weight.repeat(1, ORIENTATIONS) / ORIENTATIONS)
        state[f"{head}.bias"].copy_(self.head.bias)
        self.train(was_training)
        return plain
