"""Steps that preprocessing repeats for every stamp, each in its quickest form on a CPU."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def asinh(values: Tensor) -> Tensor:
    """Several times faster than torch.asinh, which is not vectorised. Inexact far below zero."""
    squares = (values * values).add_(1)
    if not values.is_cpu or values.requires_grad:
        return (squares.sqrt() + values).log()
    # NumPy's root and logarithm are over twice as quick as PyTorch's on AMD CPUs.
    array = squares.numpy()
    np.sqrt(array, out=array)
    squares += values
    np.log(array, out=array)
    return squares


def signed_asinh(values: Tensor) -> Tensor:
    return asinh(values.abs().clamp_(max=1e8)).copysign_(values)


def on_both_axes(matrix: Tensor, images: Tensor) -> Tensor:
    """`matrix @ images @ matrix.T`, for a constant `matrix` that is mostly zeros."""
    with torch.autocast(images.device.type, enabled=False):
        if not (images.is_cpu and images.numel() and torch.backends.mkldnn.is_available()):
            return matrix @ (images @ matrix.T)
        sources, starts, weights = _row_sums(matrix, images.shape[:-2].numel())
        rows = functional.embedding_bag(
            sources, images.flatten(0, -2), starts, mode="sum", per_sample_weights=weights
        )
        # On AMD CPUs, oneDNN's product is twice as quick as the one behind `@`.
        both: Tensor = torch.ops.mkldnn._linear_pointwise(rows, matrix, None, "none", [], "")
        return both.view(*images.shape[:-2], len(matrix), len(matrix))


@lru_cache(maxsize=32)
def _row_sums(matrix: Tensor, images: int) -> tuple[Tensor, Tensor, Tensor]:
    """The rows that each new row of each image adds up, where its rows begin, and their weights."""
    with torch.inference_mode(False):
        targets, sources = matrix.nonzero(as_tuple=True)
        image = torch.arange(images)[:, None]
        starts = torch.searchsorted(targets.contiguous(), torch.arange(len(matrix)))
        return (
            (sources + image * matrix.shape[1]).flatten(),
            (starts + image * len(targets)).flatten(),
            matrix[targets, sources].repeat(images),
        )
