"""Run chains of convolutions in 8-bit integers, for a first pass over stamps on a CPU.

The steps come from the weights alone, so a stamp's score does not depend on the others.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from lensfinder_core.nets.polar import Wrap
from lensfinder_core.stamps_last import StampsFirst, StampsLast, with_third_axis

# An activation saturates this many standard deviations above its mean. Bright galaxies give long
# tails: less clips them, and more makes the steps too coarse.
REACH_SIGMA = 20.0
# Without a batch norm to tell that, it saturates at this multiple of the most that probes bring.
REACH_PROBES = 3.0
# As a share of the scatter of the probes' scores.
MOST_ERROR = 0.05
_LEVELS = 255
# These only move or select values, so they work on integers as they are.
_TRANSPARENT = (Wrap, nn.MaxPool2d)


def has_integer_instructions() -> bool:
    """Without VNNI, oneDNN's 8-bit sums overflow."""
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(wide and torch.cpu.get_capabilities().get("avx512_vnni"))


@dataclass
class _Block:
    """A convolution, any batch norm, a ReLU, and the transparent layers after them."""

    conv: nn.Conv2d
    norm: nn.BatchNorm2d | None
    after: list[nn.Module] = field(default_factory=list)


@torch.no_grad()
def in_integers(network: nn.Module, probes: Callable[[], Tensor]) -> nn.Module:
    """`network` with the chain that begins each `Sequential` in integers, if it bears that.

    A chain's first block stays in floating point, where faint arcs are still small ripples on a
    bright galaxy. `probes` gives typical inputs. `network` is used up.
    """
    found = [(m, *_chain(list(m))) for m in network.modules() if type(m) is nn.Sequential]
    chains = [chain for chain in found if len(chain[2]) > 1]
    unnormed = [block.conv for chain in chains for block in chain[2] if block.norm is None]
    unrounded = copy.deepcopy(network) if unnormed else None
    highest = _highest_outputs(network, unnormed, probes()[::2]) if unnormed else {}
    for sequence, before, blocks, rest in chains:
        del sequence[:]
        between = {type(m) for m in [*before, *(m for block in blocks for m in block.after)]}
        is_polar = between == {Wrap}
        layers = [*before, *_converted(blocks, highest, stamps_last=is_polar)]
        sequence.extend([StampsLast(), *layers, StampsFirst()] if is_polar else layers)
        sequence.extend(rest)
    if unrounded is not None:
        logits = unrounded(probes()[1::2])
        if not (network(probes()[1::2]) - logits).std() <= MOST_ERROR * logits.std():
            return unrounded
    return network


def _chain(layers: list[Any]) -> tuple[list[nn.Module], list[_Block], list[nn.Module]]:
    """The layers before the first convolution, the blocks from there on, and the rest."""
    start = at = next((i for i, m in enumerate(layers) if _is_plain(m)), len(layers))
    blocks: list[_Block] = []
    while at < len(layers):
        layer, kinds = layers[at], [type(m) for m in layers[at + 1 : at + 3]]
        if isinstance(layer, _TRANSPARENT):
            blocks[-1].after.append(Halve() if isinstance(layer, nn.MaxPool2d) else layer)
        elif _is_plain(layer) and kinds == [nn.BatchNorm2d, nn.ReLU]:
            blocks.append(_Block(layer, layers[at + 1]))
            at += 2
        elif _is_plain(layer) and kinds[:1] == [nn.ReLU] and layer.bias is not None:
            blocks.append(_Block(layer, None))
            at += 1
        else:
            break
        at += 1
    return layers[:start], blocks, layers[at:]


def _is_plain(layer: nn.Module) -> bool:
    if type(layer) is not nn.Conv2d:
        return False
    return layer.groups == 1 and layer.padding_mode == "zeros" and isinstance(layer.padding, tuple)


def _highest_outputs(
    network: nn.Module, convs: list[nn.Conv2d], inputs: Tensor
) -> dict[nn.Module, Tensor]:
    highest: dict[nn.Module, Tensor] = {}

    def note(conv: nn.Module, _: Any, maps: Tensor) -> None:
        highest[conv] = maps.amax((0, 2, 3))

    hooks = [conv.register_forward_hook(note) for conv in convs]
    network(inputs)
    for hook in hooks:
        hook.remove()
    return highest


def _converted(
    blocks: list[_Block], highest: dict[nn.Module, Tensor], *, stamps_last: bool
) -> list[nn.Module]:
    layers: list[nn.Module] = []
    step = None
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        conv: Any = fuse_conv_bn_eval(block.conv, block.norm) if block.norm else block.conv
        out_step = None
        if following:
            out_step = _reach(block, following, highest).clamp(min=1e-6) / _LEVELS
        conv, step = _rescaled(conv, step, out_step), out_step
        conv = with_third_axis(conv) if stamps_last else conv
        if block is blocks[0]:
            # Conversion to integers truncates.
            conv.bias.data += 0.5
            layers += [conv, nn.Hardtanh(0, _LEVELS), ToBytes(), *block.after]
        else:
            layers += [IntegerConv(conv, last=out_step is None), *block.after]
    return layers


def _reach(block: _Block, following: _Block, highest: dict[nn.Module, Tensor]) -> Tensor:
    """Where each of the block's channels saturates."""
    if block.norm:
        return block.norm.bias + REACH_SIGMA * block.norm.weight.abs()
    # No probe may have shown a channel what it looks for, so each gets a usual reach at least.
    # That is judged by its effect: a silent channel can have huge weights in the next layer.
    gains = following.conv.weight.square().mean((0, 2, 3)).sqrt().clamp(min=1e-20)
    effects = highest[block.conv] * gains
    return REACH_PROBES * effects.clamp(min=float(effects.quantile(0.75))) / gains


def _rescaled(conv: Any, in_step: Tensor | None, out_step: Tensor | None) -> Any:
    """`conv` for input and output that count in steps of these sizes, one for each channel."""
    if in_step is not None:
        conv.weight.data *= in_step[:, None, None]
    if out_step is not None:
        conv.weight.data /= out_step[:, None, None, None]
        conv.bias.data /= out_step
    return conv


class Halve(nn.Module):
    """A 2 x 2 max pool. PyTorch's own is slow to note where each value was, and refuses bytes."""

    def forward(self, maps: Tensor) -> Tensor:
        rows = torch.maximum(maps[:, :, :-1:2], maps[:, :, 1::2])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


class ToBytes(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        # Four times quicker than in one step, which PyTorch does not vectorise.
        return maps.to(torch.int16).to(torch.uint8)


class IntegerConv(nn.Module):
    """A convolution with ReLU on values of 0 to 255. The last of a chain puts out float32."""

    def __init__(self, conv: Any, *, last: bool) -> None:
        super().__init__()
        weight = conv.weight.detach()
        self.scale = weight.flatten(1).abs().amax(1).clamp(min=1e-20) / 127
        steps = weight.flatten(1) / self.scale[:, None]
        self.weight, self.last = steps.round().to(torch.int8).view(weight.shape), last
        self.geometry = (conv.stride, conv.padding, conv.dilation, 1)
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
