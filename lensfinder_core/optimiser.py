"""Muon (Jordan et al. 2024) for a network's kernels, and Adam for its other weights."""

import torch
from torch import nn

_ADAM_SHARE = 0.25
_DECAY = 0.03


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        self._network = network
        weights = list(network.parameters())
        self._kernels = [w for w in weights if w.ndim > 1 and len(w) > 1]
        # torch's Muon takes matrices only, so it gets views that share the kernels' memory.
        self._matrices = [w.detach().view(len(w), -1) for w in self._kernels]
        self._muon = torch.optim.Muon(self._matrices, weight_decay=_DECAY, momentum=0.9)
        others = [w for w in weights if w.ndim == 1 or len(w) == 1]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self.parts: list[torch.optim.Optimizer] = [self._muon, self._adam]

    def step(self, learning_rate: float) -> None:
        """Apply the gradients and clear them."""
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else kernel.grad.reshape(matrix.shape)
        self._muon.param_groups[0]["lr"] = learning_rate
        self._adam.param_groups[0]["lr"] = learning_rate * _ADAM_SHARE
        self._muon.step()
        self._adam.step()
        self._network.zero_grad()
