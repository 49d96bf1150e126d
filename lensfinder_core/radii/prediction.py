"""From stamps to features, and from those to one radius and one error for each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lensfinder_core.cutting import Floats
from lensfinder_core.nets.regressor import Mixture, Regressor
from lensfinder_core.preprocessing.background import measure_background

RADIUS_BATCH = 64
StampPixels = NDArray[np.float32] | Tensor


class Prediction(NamedTuple):
    """The median of the ensemble's distribution, two measures of its width, and the embeddings.

    `core_arcsec` is half of the central 68% interval and `tail_arcsec` a quarter of the central
    95% one: both are sigma for a Gaussian. `embeddings` is (N, networks, D).
    """

    theta_e_arcsec: Floats
    core_arcsec: Floats
    tail_arcsec: Floats
    embeddings: Floats


@torch.no_grad()
def extract(network: Regressor, images: Tensor, dtype: torch.dtype = torch.float16) -> Tensor:
    """`network.features` of many images, a batch at a time, in a type that is cheap to keep."""
    return torch.cat([network.features(batch).to(dtype) for batch in images.split(RADIUS_BATCH)])


@torch.no_grad()
def predict(networks: Sequence[Regressor], features: Tensor, device: str = "cpu") -> Prediction:
    """Pool the distributions of all networks and views, so that disagreement widens the error.

    The networks share one `features`, are in evaluation mode and live on `device`.
    """
    quantiles, embeddings = [], []
    for batch in features.split(RADIUS_BATCH):
        views = networks[0].views(batch.to(device, torch.float32))
        outputs = [network.encode(view) for network in networks for view in views]
        parts = zip(*(radius for _, radius in outputs), strict=True)
        quantiles.append(_quantiles(Mixture(*(torch.cat(part, dim=1) for part in parts))))
        stacked = torch.stack([embedding for embedding, _ in outputs], dim=1)
        embeddings.append(stacked.unflatten(1, (len(networks), len(views))).mean(dim=2))
    lowest, low, median, high, highest = torch.cat(quantiles).double().cpu().numpy().T
    pooled = torch.cat(embeddings).double().cpu().numpy()
    return Prediction(median, (high - low) / 2, (highest - lowest) / 4, pooled)


def _quantiles(radius: Mixture) -> Tensor:
    """(N, 5) radii where a Gaussian would be at -2, -1, 0, 1 and 2 sigma, by bisection."""
    weight = radius.log_weight.softmax(dim=1)[..., None]
    mean, sigma = radius.mean_arcsec[:, None], radius.variance_arcsec2.sqrt()[:, None]
    levels = torch.special.ndtr(torch.arange(-2.0, 3.0, device=mean.device))
    low, high = (mean - 3 * sigma).amin(dim=2), (mean + 3 * sigma).amax(dim=2)
    guess, step = ((low + high) / 2).repeat(1, 5), (high - low) / 4
    for _ in range(18):
        below = (torch.special.ndtr((guess[..., None] - mean) / sigma) @ weight)[..., 0]
        guess, step = guess + step * (levels - below).sign(), step / 2
    return guess


@torch.no_grad()
def stamp_features(
    network: Regressor,
    pixels: StampPixels,
    dtype: torch.dtype = torch.float32,
    present: Sequence[bool] | None = None,
) -> Tensor:
    """Features of (N, bands, 101, 101) stamps in any flux unit, with NaN for invalid pixels.

    The stamps are scaled by the committee's measure of sky and noise, but keep their own pixels:
    the committee's coarser grid would blur the radius. If they lack some bands, `present` tells
    which they hold.
    """
    parts = []
    step = len(pixels) if isinstance(pixels, Tensor) and pixels.is_cuda else RADIUS_BATCH
    for start in range(0, len(pixels), step):
        batch = torch.asarray(pixels[start : start + step], dtype=torch.float32, copy=True)
        sky, noise = measure_background(batch)
        batch.sub_(sky[..., None, None]).div_(noise[..., None, None])
        parts.append(network.features(batch, present).to(dtype))
    return torch.cat(parts)


def halved(pixels: StampPixels) -> Tensor:
    """The stamps at half their size about the same centre, padded with NaN."""
    images = torch.asarray(pixels, dtype=torch.float32, copy=True)
    size = images.shape[-1]
    for _ in range(2):
        images = (images[..., 1:-3:2] + 2 * images[..., 2:-2:2] + images[..., 3:-1:2]).mT
    return functional.pad(images, [(size - images.shape[-1]) // 2] * 4, value=torch.nan)
