"""What every radius network gives, and the mean-variance network of Agarwal et al. (2024)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Mixture(NamedTuple):
    """A distribution of the Einstein radius: K Gaussians for each object, each field (N, K)."""

    log_weight: Tensor
    mean_arcsec: Tensor
    variance_arcsec2: Tensor


class Regressor(nn.Module):
    """A network from images to a `Mixture`.

    `features` has no weights, so training computes it once for each image and keeps the result.
    """

    def features(self, images: Tensor, present: Sequence[bool] | None = None) -> Tensor:
        """If the images lack some bands, `present` tells which they hold."""
        return images

    def augment(self, features: Tensor, generator: torch.Generator) -> Tensor:
        """A batch of features under a random symmetry that leaves the radius as it is."""
        return features

    def views(self, features: Tensor) -> list[Tensor]:
        """The versions of a batch over which a prediction is averaged."""
        return [features]

    def encode(self, features: Tensor) -> tuple[Tensor, Mixture]:
        """The (N, D) embedding that adaptation aligns, and the radius."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Mixture:
        return self.encode(self.features(images))[1]


def _stage(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2),
    ]


class MeanVarianceNet(Regressor):
    """Table 3 of Agarwal et al. (2024), for (N, bands, 40, 40) raw pixels.

    The variance is a softplus where theirs is a ReLU, which can reach zero and blow up the loss.
    """

    def __init__(self, bands: int = 3) -> None:
        super().__init__()
        self.trunk = nn.Sequential(*_stage(bands, 8), *_stage(8, 16), *_stage(16, 32), nn.Flatten())
        output = nn.Linear(32, 2)
        self.head = nn.Sequential(
            nn.Linear(800, 128), nn.Sigmoid(), nn.Linear(128, 32), nn.Sigmoid(), output
        )
        # A mean that starts below zero would get no gradient through its ReLU.
        output.bias.data = torch.tensor([2.0, -1.0])

    def encode(self, features: Tensor) -> tuple[Tensor, Mixture]:
        embedding = self.trunk(features).float()
        with torch.autocast(features.device.type, enabled=False):
            mean, variance = self.head(embedding).split(1, dim=1)
        return embedding, Mixture(
            torch.zeros_like(mean), mean.relu(), functional.softplus(variance) + 1e-7
        )
