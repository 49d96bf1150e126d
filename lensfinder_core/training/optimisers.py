"""Muon (Jordan et al. 2024) for a network's kernels, and Adam for its other weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from lensfinder_core.inference.folding import fastest_dtype

# Orthogonalising a larger matrix would cost as much as the rest of the step.
_LARGEST_FOR_MUON = 200_000
_WIDE = 256
_MOMENTUM, _DECAY = 0.9, 0.03
# Of the quintic whose iteration drives every singular value towards 1.
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def optimisers(network: nn.Module, *, adam_only: bool = False) -> list[Optimizer]:
    """Each group of weights has a `factor` on the learning rate."""
    weights = list(network.parameters())
    if adam_only:
        return [Adam([{"params": weights, "factor": 1.0}], fused=True)]
    kernels = [w for w in weights if w.ndim > 1 and len(w) > 2 and w.numel() <= _LARGEST_FOR_MUON]
    others = [
        {"params": [weight], "factor": _adam_factor(weight.shape[1:].numel())}
        for weight in weights
        if not any(weight is kernel for kernel in kernels)
    ]
    return [
        Muon([{"params": kernels, "factor": 1.0}], {"lr": 1e-3}),
        Adam(others or [{"params": [], "factor": 0.0}], betas=(0.9, 0.99), fused=True),
    ]


def _adam_factor(inputs: int) -> float:
    """Adam moves every weight by about its rate, so a wide layer's output would leap."""
    return 0.25 if inputs < _WIDE else 1 / inputs


class Muon(Optimizer):
    """PyTorch's own always works in bfloat16, which takes 40% of a step on a CPU without it."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            rate = group["lr"] * math.sqrt(max(1, len(update) / update.shape[1]))
            weight.mul_(1 - group["lr"] * _DECAY).sub_(update.reshape(weight.shape), alpha=rate)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _COEFFICIENTS
    x: Tensor = (matrix / matrix.norm().clamp(min=1e-7)).to(fastest_dtype(matrix.device))
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
