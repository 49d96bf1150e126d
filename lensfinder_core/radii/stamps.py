"""From survey stamps to the features that the radius networks read."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lensfinder_core.nets.regressor import Regressor
from lensfinder_core.preprocessing.background import measure_background
from lensfinder_core.radii.prediction import BATCH

Stamps = NDArray[np.float32] | Tensor


@torch.no_grad()
def stamp_features(
    network: Regressor, pixels: Stamps, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Features of (N, bands, 101, 101) stamps in any flux unit, with NaN for invalid pixels.

    The stamps are scaled by the committee's measure of sky and noise, but keep their own pixels:
    the committee's coarser grid would blur the radius.
    """
    parts = []
    for start in range(0, len(pixels), BATCH):
        batch = torch.asarray(pixels[start : start + BATCH], dtype=torch.float32, copy=True)
        sky, noise = measure_background(batch)
        batch.sub_(sky[..., None, None]).div_(noise[..., None, None])
        parts.append(network.features(batch).to(dtype))
    return torch.cat(parts)


def halved(pixels: Stamps) -> Tensor:
    """The stamps at half their size about the same centre, padded with NaN."""
    images = torch.asarray(pixels, dtype=torch.float32, copy=True)
    size = images.shape[-1]
    for _ in range(2):
        images = (images[..., 1:-3:2] + 2 * images[..., 2:-2:2] + images[..., 3:-1:2]).mT
    return functional.pad(images, [(size - images.shape[-1]) // 2] * 4, value=torch.nan)
