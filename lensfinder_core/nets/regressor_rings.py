"""Our radius network: convolutions in polar coordinates, and a vote from each radius."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.nets.regressor import Mixture, Regressor
from lensfinder_core.preprocessing.radius_input import CHANNELS_PER_BAND, polar_features


class _Transposed(nn.Conv2d):
    """Its terms are (radius, angle) and its maps (angle, radius): oneDNN likes a long last axis."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.mT.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(x, weight, None, self.stride[::-1], self.padding[::-1])


class _AroundTheRing(nn.Module):
    """A 3x3 convolution that wraps in angle, with batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.conv = _Transposed(inputs, outputs, 3, stride, padding=(1, 0), bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.wrap = 3 - stride[1]

    def forward(self, x: Tensor) -> Tensor:
        # Joined with the channels last, so that the gradient keeps the fast memory layout too.
        x = x.movedim(1, 3)
        x = torch.cat([x, x[:, : self.wrap]], dim=1).movedim(3, 1)
        return functional.relu(self.norm(self.conv(x)), inplace=True)


def _along_the_radius(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Sequential(
        _Transposed(inputs, outputs, (size, 1), padding=(size // 2, 0), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class RingNet(Regressor):
    """For (N, bands, H, W) pixels in units of the noise, NaN invalid.

    Of more bands it reads the first, and the next one present stands in if the last is absent.

    A turn of the stamp only shifts the angle, which is pooled away, and a larger ring only shifts
    the radius, along which the weights are shared. Quarter turns leave the result as it is, and
    `views` adds the mirror image. Every second ring proposes a radius, a width and a weight, so
    two rival readings of an image give two peaks and not a wrong mean.
    """

    def __init__(
        self,
        *,
        bands: int,
        pixel_scale_arcsec: float,
        rings: int = 40,
        step_px: float = 1.0,
        angles: int = 64,
        reach_px: int = 8,
        width: int = 16,
    ) -> None:
        super().__init__()
        if angles % 32 or rings % 2:
            raise ValueError(f"expected 32 n angles and 2 n rings, found {angles} and {rings}")
        self.rings, self.step_px, self.angles, self.reach_px = rings, step_px, angles, reach_px
        self.bands = bands
        self.cell_arcsec = 2 * step_px * pixel_scale_arcsec
        self.fine = nn.Sequential(
            _AroundTheRing(CHANNELS_PER_BAND * bands, width, (1, 2)),
            _AroundTheRing(width, 2 * width, (2, 2)),
        )
        self.radius_code = nn.Parameter(
            torch.linspace(-1, 1, rings // 2)[:, None] * torch.randn(2 * width, 1, 1) / 2
        )
        self.coarse = nn.Sequential(
            _AroundTheRing(2 * width, 3 * width, (1, 2)),
            _AroundTheRing(3 * width, 3 * width, (1, 1)),
        )
        self.pairs = _along_the_radius(6 * width, 4 * width, 5)
        self.profile = _along_the_radius(8 * width, 4 * width, 3)
        self.context = nn.Sequential(
            _along_the_radius(4 * width, 4 * width, 7), _along_the_radius(4 * width, 4 * width, 5)
        )
        self.vote = nn.Linear(4 * width, 3)
        nn.init.zeros_(self.vote.weight)

    def features(self, images: Tensor, present: Sequence[bool] | None = None) -> Tensor:
        bands = np.flatnonzero(present or [True] * images.shape[1])
        # The features of an absent band are 0.
        held = np.unique(bands.clip(max=self.bands - 1)).tolist()
        read = images[:, : len(held)].clone() if len(bands) > len(held) else images
        for band in images[:, len(held) :].unbind(1):
            absent = read[:, -1].isnan().all((1, 2))
            read[absent, -1] = band[absent]
        found = polar_features(
            read,
            rings=self.rings,
            step_px=self.step_px,
            angles=self.angles,
            reach_px=self.reach_px,
        ).unflatten(1, (CHANNELS_PER_BAND, -1))
        features: Tensor = found.new_zeros(*found.shape[:2], self.bands, *found.shape[3:])
        features[:, :, held] = found
        return features.flatten(1, 2)

    def augment(self, features: Tensor, generator: torch.Generator) -> Tensor:
        turn, mirror = torch.randint(self.angles, (2,), generator=generator).tolist()
        features = features.roll(turn, dims=3)
        return features.flip(3) if mirror % 2 else features

    def views(self, features: Tensor) -> list[Tensor]:
        # Laid out as `encode` reads them, once for all the networks.
        turned = features.mT.contiguous(memory_format=torch.channels_last)
        return [turned.mT, turned.flip(2).mT]

    def encode(self, features: Tensor) -> tuple[Tensor, Mixture]:
        x = self.fine(features.mT)
        x = self.coarse(x + self.radius_code.mT.to(x.dtype))
        # The two images of a double lie opposite each other, with the ring midway between them.
        near, far = x.movedim(1, 3).chunk(2, dim=1)
        x = self.pairs(torch.cat([near + far, (near - far).abs()], dim=3).movedim(3, 1))
        sectors = (x.shape[2], 1)
        x = torch.cat([functional.avg_pool2d(x, sectors), functional.max_pool2d(x, sectors)], dim=1)
        x = self.profile(x)
        cells = (x + self.context(x)).squeeze(2).transpose(1, 2).float()
        with torch.autocast(features.device.type, enabled=False):
            logit, offset, spread = self.vote(cells).unbind(dim=2)
            log_weight = logit.log_softmax(dim=1)
            embedding = (log_weight.exp().detach()[..., None] * cells).sum(dim=1)
        position = torch.arange(cells.shape[1], device=cells.device) + 0.5 + offset / 2
        sigma = 0.01 + functional.softplus(spread) / 2
        return embedding, Mixture(
            log_weight, position * self.cell_arcsec, (sigma * self.cell_arcsec).square()
        )
