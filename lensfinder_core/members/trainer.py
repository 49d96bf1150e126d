"""One member's weights and optimisers, a step at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.inference import fastest_dtype
from lensfinder_core.members.batches import Turns, augment
from lensfinder_core.members.optimisers import ConstantAdam, FastOptimiser
from lensfinder_core.members.recipe import MemberRecipe
from lensfinder_core.nets.paper import Published, Views
from lensfinder_core.nets.paper_layers import Drop, Norm

_PHASE_STEPS = 10_000
_WARM_UP = 0.06


def seed_globally(*keys: int) -> None:
    """Layers draw their first weights and their dropout from PyTorch's global generators."""
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0]))


class Trainer:
    """Trains `network` in place for `steps` steps."""

    def __init__(
        self,
        network: nn.Module,
        recipe: MemberRecipe,
        *,
        member: int,
        steps: int,
        turns: Turns = "square",
        device: str = "cpu",
    ) -> None:
        self.network, self.steps, self.done = network.to(device), steps, 0
        self._recipe, self._member, self._turns = recipe, member, turns
        self._device = torch.device(device)
        self._is_paper = recipe.name == "paper"
        self._in_bf16 = not self._is_paper and fastest_dtype(self._device) == torch.bfloat16
        self._optimiser = self._new_optimiser()
        if isinstance(network, Published) and not self._is_paper:
            # Random first logits would take a short schedule a third of its steps to unlearn.
            nn.init.zeros_(network.layers[-1].get_parameter("weight"))

    def step(self, inputs: Tensor, labels: Tensor) -> float:
        """Learn from one batch, and return its loss."""
        seed_globally(self._recipe.seed, self._member, self.done + 1)
        self.network.train()
        rate = self._recipe.learning_rate
        if self._is_paper:
            self._follow_the_paper()
        else:
            share = (self.done + 0.5) / self.steps
            rate *= min(share / _WARM_UP, 1 - share)
        logits = self._logits(augment(inputs.to(self._device), self._recipe, self._turns))
        loss = functional.binary_cross_entropy_with_logits(logits, labels.to(self._device))
        loss.backward()
        self._optimiser.step(rate)
        self.done += 1
        return loss.item()

    @torch.no_grad()
    def predict(self, batches: Iterable[Tensor]) -> Tensor:
        """Logits from a single pass, with the weights as they are now."""
        self.network.eval()
        return torch.cat([self._logits(batch.to(self._device).float()).cpu() for batch in batches])

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network.{key}": value for key, value in self.network.state_dict().items()}
        for i, part in enumerate(self._optimiser.parts if self.done < self.steps else ()):
            for weight, state in part.state_dict()["state"].items():
                tensors |= {f"{i}.{weight}.{key}": value for key, value in state.items()}
        tensors["done"] = torch.tensor(self.done)
        return {key: value.cpu().contiguous().clone() for key, value in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.done = int(tensors["done"])
        self.network.load_state_dict(
            {k: tensors[f"network.{k}"] for k in self.network.state_dict()}
        )
        for i, part in enumerate(self._optimiser.parts):
            state: dict[int, dict[str, Any]] = {}
            for name in (name for name in tensors if name.startswith(f"{i}.")):
                _, weight, key = name.split(".")
                state.setdefault(int(weight), {})[key] = tensors[name]
            part.load_state_dict(part.state_dict() | {"state": state})

    def _new_optimiser(self) -> ConstantAdam | FastOptimiser:
        return ConstantAdam(self.network) if self._is_paper else FastOptimiser(self.network)

    def _logits(self, inputs: Tensor) -> Tensor:
        run = self.network.once if isinstance(self.network, Published) else self.network
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bf16):
            logits: Tensor = run(inputs.contiguous(memory_format=torch.channels_last))
        return logits.float()

    def _follow_the_paper(self) -> None:
        """Dropout rises and batch norm freezes; `views` trains each branch alone, then both."""
        age = self.done
        if isinstance(self.network, Views):
            length = max(1, min(_PHASE_STEPS, self.steps // 3))
            phase = min(self.done // length, 2)
            age -= phase * length
            self.network.branches.wide.requires_grad_(phase != 1)
            self.network.branches.central.requires_grad_(phase != 0)
            if age == 0:
                self._optimiser = self._new_optimiser()
        for layer in self.network.modules():
            if isinstance(layer, Norm):
                layer.blend = 0.6 ** (age / 1000)
            elif isinstance(layer, Drop):
                layer.p = 0.5 - 0.5 * 0.5 ** (age / 2000)
