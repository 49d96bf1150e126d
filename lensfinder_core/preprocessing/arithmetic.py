"""Steps that preprocessing repeats for every stamp, each in its quickest form on a CPU."""

import numpy as np
import torch
from torch import Tensor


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
    """Not by NumPy, whose rounding depends on the number of threads."""
    return matrix @ (images @ matrix.T)


def constant(values: np.ndarray, device: torch.device) -> Tensor:
    """A tensor to cache: training can use it even if scoring was the first to ask."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def as_averages(weights: np.ndarray, device: torch.device) -> Tensor:
    return constant(weights / weights.sum(1, keepdims=True), device)


def binning(edges_px: np.ndarray, device: torch.device) -> Tensor:
    """(cell, pixel) weights of the means between edges, which count from an image's centre."""
    side = round(2 * edges_px[-1])
    centres = np.arange(side) - side // 2
    highs = np.minimum(edges_px[1:, None], centres + 0.5)
    return as_averages((highs - np.maximum(edges_px[:-1, None], centres - 0.5)).clip(min=0), device)
