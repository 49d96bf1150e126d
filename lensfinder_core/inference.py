"""Turn a trained network into one that gives the same output faster."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils import fuse_conv_bn_eval

from lensfinder_core.integers import Halve, IntegerConv, in_integers
from lensfinder_core.stamps_last import StampsLast, in_order

_PIECE = 4
_Conv = nn.Conv2d | nn.Conv3d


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
    network: nn.Module,
    device: torch.device,
    dtype: torch.dtype,
    *,
    probes: Callable[[], Tensor] | None = None,
) -> nn.Module:
    """A copy for input of `dtype`, with batch norm folded and activations fused.

    Given `probes`, which makes typical inputs, it works in integers where it can.
    """
    expand: Any = getattr(network, "expanded", None)
    plain = (expand() if expand else copy.deepcopy(network)).eval().to(device)
    if probes:
        plain = in_integers(plain, probes)
    if device.type == "cpu":
        for sequence in [m for m in plain.modules() if type(m) is nn.Sequential]:
            _split_large_maps(sequence, dtype)
    return _rewritten(plain, dtype)


def layout_for(networks: Sequence[nn.Module], dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """What turns float32 images into the input that suits these optimised networks."""
    if all(any(isinstance(m, StampsLast) for m in network.modules()) for network in networks):
        return lambda images: in_order(images, dtype)
    return lambda images: images.to(dtype).contiguous(memory_format=torch.channels_last)


def _split_large_maps(sequence: nn.Sequential, dtype: torch.dtype) -> None:
    """Maps before a second pool fill the cache with a few stamps, while dense layers need many."""
    layers = list(sequence)
    pools = [i for i, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
    convs = [i for i, layer in enumerate(layers) if isinstance(layer, nn.Conv2d)]
    if len(pools) > 1 and convs and convs[0] < pools[0]:
        start, end = convs[0], pools[1] + 1
        front = _InPieces(_rewritten(nn.Sequential(*layers[start:end]), dtype))
        del sequence[:]
        sequence.extend([*layers[:start], front, *layers[end:]])


def _rewritten(plain: nn.Module, dtype: torch.dtype) -> nn.Module:
    traced = fx.GraphModule(plain, _Tracer().trace(plain))
    for node in list(traced.graph.nodes):
        layer = _layer(traced, node)
        if isinstance(layer, nn.Linear):
            traced.set_submodule(str(node.target), _Dense(layer))
        elif isinstance(layer, _Conv):
            traced.set_submodule(str(node.target), _fuse(traced, node, layer, dtype))
        elif isinstance(layer, nn.MaxPool2d) and (layer.kernel_size, layer.stride) == (2, 2):
            traced.set_submodule(str(node.target), Halve())
        elif isinstance(layer, nn.AdaptiveMaxPool2d) and layer.output_size == 1:
            traced.set_submodule(str(node.target), _Highest())
    traced.recompile()
    return traced


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        opaque = isinstance(m, IntegerConv | _InPieces | StampsLast)
        return opaque or super().is_leaf_module(m, module_qualified_name)


def _layer(traced: fx.GraphModule, node: fx.Node) -> nn.Module | None:
    return traced.get_submodule(str(node.target)) if node.op == "call_module" else None


def _absorb(traced: fx.GraphModule, node: fx.Node, kind: type[nn.Module]) -> Any:
    """Take the layer after `node` out of the graph and return it, if it is a `kind`."""
    if len(node.users) != 1:
        return None
    (follower,) = node.users
    layer = _layer(traced, follower)
    if not isinstance(layer, kind):
        return None
    follower.replace_all_uses_with(node)
    traced.graph.erase_node(follower)
    return layer


def _fuse(traced: fx.GraphModule, node: fx.Node, conv: _Conv, dtype: torch.dtype) -> nn.Module:
    if norm := _absorb(traced, node, nn.BatchNorm2d):
        conv = fuse_conv_bn_eval(conv, norm)
    conv.weight.data = conv.weight.data.to(dtype).movedim(1, -1).contiguous().movedim(-1, 1)
    packable = conv.padding_mode == "zeros" and not isinstance(conv.padding, str)
    if packable and conv.weight.is_cpu and torch.backends.mkldnn.is_available():
        return _PackedConv(
            conv, _absorb(traced, node, nn.ReLU) or _absorb(traced, node, nn.Hardtanh)
        )
    return conv.to(dtype)


class _InPieces(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.layers(piece) for piece in images.split(_PIECE)])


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


class _PackedConv(nn.Module):
    """oneDNN's convolution and activation in one pass, with the weights laid out once.

    These are the operators that torch.compile emits, without its start-up time or C++ compiler.
    """

    def __init__(self, conv: _Conv, activation: nn.ReLU | nn.Hardtanh | None) -> None:
        super().__init__()
        self.weight = conv.weight.detach()
        self.bias = None if conv.bias is None else conv.bias.detach().to(self.weight.dtype)
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.activation: tuple[str, list[float]] = ("relu" if activation else "none", [])
        if isinstance(activation, nn.Hardtanh):
            self.activation = ("hardtanh", [activation.min_val, activation.max_val])
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, images: Tensor) -> Any:
        # A chain of integer convolutions puts out float32.
        ops, images = torch.ops.mkldnn, images.to(self.weight.dtype)
        if images.shape not in self.packed:
            self.packed[images.shape] = ops._reorder_convolution_weight(
                self.weight, *self.geometry, images.shape
            )
        return ops._convolution_pointwise.default(
            images, self.packed[images.shape], self.bias, *self.geometry, *self.activation, ""
        )
