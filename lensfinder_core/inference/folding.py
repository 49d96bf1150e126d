"""Fold batch norm into the convolutions, and put each layer in the numbers that suit it."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from lensfinder_core.inference.int8 import in_integers
from lensfinder_core.nets.foreign import Foreign
from lensfinder_core.nets.polar import Polar


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it: emulation is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = torch.backends.cpu.get_cpu_capability() == "AVX512" and any(
            features.get(name) for name in ("avx512_bf16", "amx_bf16")
        )
    return torch.bfloat16 if native else torch.float32


class Optimised(nn.Module):
    """A copy of `network` that convolves in `dtype`, or if it is polar, in 8-bit integers.

    Its input holds just the `shown` channels, if they are given, and the others count as 0.
    """

    places: Tensor | None

    def __init__(
        self,
        network: nn.Module,
        dtype: torch.dtype,
        shown: Sequence[bool] | None = None,
        *,
        int8: bool = False,
    ) -> None:
        super().__init__()
        expand: Any = getattr(network, "expanded", None)
        plain: Any = (expand() if expand else copy.deepcopy(network)).eval().cpu()
        self.dtype, self.channels, self.prior = dtype, len(shown or ()), None
        places = None if shown is None else torch.tensor(shown).nonzero()[:, 0]
        if isinstance(network, Polar):
            if places is not None:
                # The first convolution is the dearest, and most of its input may be absent.
                plain[1].weight, places = nn.Parameter(plain[1].weight[:, places]), None
            plain = in_integers(plain) if int8 else plain
            self.prior, self.hints = copy.deepcopy((network.prior, network.hints))
        self.layers: Any = _rewritten(plain, dtype)
        self.register_buffer("places", places)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._with_prior(self.layers(self._widened(inputs.to(self.dtype))), inputs)

    def with_kinds(self, inputs: Tensor) -> Tensor:
        """Of a polar network: each logit, followed by what `Polar.kind_probabilities` gives."""
        *trunk, head, _ = self.layers
        maps = inputs.to(self.dtype)
        for layer in trunk:
            maps = layer(maps)
        kinds = self.hints(maps.float().unflatten(1, (2, -1)).mean(1))[:, 1:].softmax(1)
        return torch.cat([self._with_prior(head(maps)[:, 0], inputs)[:, None], kinds], 1)

    def _with_prior(self, logits: Tensor, inputs: Tensor) -> Tensor:
        return logits.float() + self.prior(inputs) if self.prior else logits.float()

    def _widened(self, images: Tensor) -> Tensor:
        if self.places is None:
            return images
        wide = images.new_zeros(len(images), *images.shape[2:], self.channels)
        return wide.movedim(3, 1).index_copy_(1, self.places, images)


def _rewritten(layer: nn.Module, dtype: torch.dtype) -> nn.Module:
    if isinstance(layer, Foreign):
        return layer
    if isinstance(layer, nn.Linear):
        return _Dense(layer)
    if isinstance(layer, nn.Conv2d):
        layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        return layer.to(dtype)
    if isinstance(layer, nn.MaxPool2d):
        return _Halve()
    if isinstance(layer, nn.AdaptiveMaxPool2d):
        return _Highest()
    if isinstance(layer, nn.Sequential):
        for i, (conv, norm) in enumerate(pairwise(list(layer))):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layer[i], layer[i + 1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    for name, child in list(layer.named_children()):
        layer.add_module(name, _rewritten(child, dtype))
    return layer


class _Halve(nn.Module):
    """A 2 x 2 max pool. PyTorch's own is slow to note where each value was."""

    def forward(self, maps: Tensor) -> Tensor:
        rows = torch.maximum(maps[:, :, :-1:2], maps[:, :, 1::2])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


class _Highest(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3), keepdim=True)


class _Dense(nn.Module):
    """A dense layer in float32, because logits rounded to bfloat16 would tie.

    The last works in float64, or a logit's rounding would depend on its place in a batch.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer.double() if layer.out_features == 1 else layer

    def forward(self, features: Tensor) -> Any:
        return self.layer(features.to(self.layer.weight.dtype)).float()
