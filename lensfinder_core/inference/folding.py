"""Fold batch norm into the convolutions, and put each layer in the numbers that suit it."""

import copy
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


def optimise(
    network: nn.Module, device: torch.device, dtype: torch.dtype, *, int8: bool = False
) -> nn.Module:
    """A copy for input of `dtype`. With `int8`, a polar network works in 8-bit integers."""
    expand: Any = getattr(network, "expanded", None)
    plain = (expand() if expand else copy.deepcopy(network)).eval().to(device)
    if int8 and isinstance(network, Polar):
        plain = in_integers(plain)
    plain = _rewritten(plain, dtype)
    if isinstance(network, Polar) and network.prior:
        return _Sum(plain, copy.deepcopy(network.prior).to(device))
    return plain


class _Sum(nn.Sequential):
    def forward(self, inputs: Tensor) -> Any:
        return sum(term(inputs) for term in self)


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
