"""The two recipes' optimisers. `step` applies the gradients and clears them."""

import torch
from torch import Tensor, nn

from lensfinder_core.optimiser import Optimiser

# Orthogonalising a larger matrix would cost as much as the rest of the step.
_LARGEST_FOR_MUON = 200_000
# Adam moves every weight by about its rate, so a layer's output moves with its number of inputs.
_ADAM_REACH = 1.0
_MOST_ADAM_SHARE = 0.25


class ConstantAdam:
    def __init__(self, network: nn.Module) -> None:
        self._adam = torch.optim.Adam(network.parameters(), fused=True)
        self.parts: list[torch.optim.Optimizer] = [self._adam]

    def step(self, learning_rate: float) -> None:
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()


class FastOptimiser:
    """`Optimiser`, but Adam at a lower rate for large dense layers and for the last layer."""

    def __init__(self, network: nn.Module) -> None:
        weights = list(network.parameters())
        usual = [w for w in weights if not _is_wide(w)]
        # `Optimiser` needs both kernels and other weights.
        if len({w.ndim > 1 for w in usual}) < 2:
            usual = []
        self._usual = Optimiser(nn.ParameterList(usual)) if usual else None
        groups = [
            {"params": [w], "share": min(_MOST_ADAM_SHARE, _ADAM_REACH / _inputs(w))}
            for w in weights
            if _is_wide(w) or not usual
        ]
        self._adam = torch.optim.Adam(groups or [{"params": [], "share": 0}], fused=True)
        self.parts = [self._adam, *(self._usual.parts if self._usual else ())]

    def step(self, learning_rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = learning_rate * group["share"]
        self._adam.step()
        self._adam.zero_grad()
        if self._usual:
            self._usual.step(learning_rate)


def _is_wide(weight: Tensor) -> bool:
    return weight.ndim > 1 and (weight.numel() > _LARGEST_FOR_MUON or len(weight) <= 2)


def _inputs(weight: Tensor) -> int:
    return weight.shape[1:].numel()
