"""A network of Zoobot's size scores Cutana's stamps, on one core in eager float32.

python -m benchmarks.peers.with_convnext FOLDER COUNT OUT.npz

It is ConvNeXt-Nano (Liu et al. 2022; Wightman's sizes) at 224 pixels, with random weights.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
import zarr
from torch import nn
from torch.nn import functional

WIDTHS, DEPTHS, INPUT_PX = (80, 160, 320, 640), (2, 2, 8, 2), 224
BATCHES = (1, 4, 16)


class ChannelNorm(nn.LayerNorm):
    def forward(self, maps):
        return super().forward(maps.movedim(1, 3)).movedim(3, 1)


class Block(nn.Sequential):
    def __init__(self, width):
        super().__init__(
            nn.Conv2d(width, width, 7, padding=3, groups=width),
            ChannelNorm(width),
            nn.Conv2d(width, 4 * width, 1),
            nn.GELU(),
            nn.Conv2d(4 * width, width, 1),
        )

    def forward(self, maps):
        return maps + super().forward(maps)


def convnext_nano():
    layers = [nn.Conv2d(3, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0])]
    for before, width, depth in zip((None, *WIDTHS), WIDTHS, DEPTHS, strict=False):
        layers += [ChannelNorm(before), nn.Conv2d(before, width, 2, 2)] if before else []
        layers += [Block(width) for _ in range(depth)]
    head = [nn.AdaptiveAvgPool2d(1), ChannelNorm(width), nn.Flatten(), nn.Linear(width, 1)]
    return nn.Sequential(*layers, *head).eval().to(memory_format=torch.channels_last)


@torch.inference_mode()
def seconds_for(network, stamps, batch):
    start = time.perf_counter()
    for some in stamps.split(batch):
        images = functional.interpolate(some.nan_to_num().asinh(), INPUT_PX, mode="bilinear")
        network(images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
    return time.perf_counter() - start


def main(folder, count, out):
    """Saves the seconds for each stamp at the best batch size, and those that trying took."""
    images = zarr.open(next(Path(folder).rglob("*.zarr")), mode="r")["images"]
    stamps = torch.from_numpy(images[: int(count)]).reshape(-1, 1, *images.shape[1:3])
    network = convnext_nano()
    times = [seconds_for(network, stamps, batch) for batch in BATCHES]
    np.savez(out, each=min(times) / len(stamps), tried=sum(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
