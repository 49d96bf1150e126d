"""Convolve small maps with the stamps as a third, innermost axis: (1, channel, y, x, stamp).

oneDNN works along the last axis. Rows of 5 or 9 cells leave its registers idle; a batch does not.
"""

import torch
from torch import Tensor, nn


class StampsLast(nn.Module):
    """Copies nothing if its input comes from `in_order`."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(2, 3, 0, 1).contiguous()[None].permute(0, 4, 1, 2, 3)


class StampsFirst(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps[0].permute(3, 0, 1, 2)


def in_order(images: Tensor, dtype: torch.dtype) -> Tensor:
    """The same (N, channel, y, x) images, which lie in memory as `StampsLast` wants them."""
    cells = images.reshape(images.shape[:2].numel(), -1).T.contiguous().to(dtype)
    return cells.view(*images.shape[2:], *images.shape[:2]).permute(2, 3, 0, 1)


def with_third_axis(conv: nn.Conv2d) -> nn.Conv3d:
    """`conv` for each stamp along that axis."""
    assert isinstance(conv.padding, tuple)
    pairs = conv.kernel_size, conv.stride, conv.dilation
    size, stride, dilation = ((y, x, 1) for y, x in pairs)
    rows, columns = conv.padding
    wider = nn.Conv3d(
        conv.in_channels, conv.out_channels, size, stride, (rows, columns, 0), dilation,
        device="meta",
    )  # fmt: skip
    wider.weight, wider.bias = nn.Parameter(conv.weight[..., None]), conv.bias
    return wider
