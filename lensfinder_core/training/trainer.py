"""One network's weights, optimisers and sampler, a step at a time."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.inference.folding import fastest_dtype
from lensfinder_core.nets.paper import Published, Views
from lensfinder_core.nets.paper_layers import Drop, Norm
from lensfinder_core.nets.polar import Polar
from lensfinder_core.nets.symmetry import ORIENTATIONS, orient
from lensfinder_core.schemes import POLAR, channels_of
from lensfinder_core.training.optimisers import optimisers
from lensfinder_core.training.pool import UNKNOWN_KIND, Pool
from lensfinder_core.training.recipes import Recipe
from lensfinder_core.training.samplers import Sampler

_PHASE_STEPS = 10_000
_WARM_UP = 0.06
_AUXILIARY_WEIGHT = 0.5


def seed_globally(*keys: int) -> None:
    """Layers draw their first weights and their dropout from PyTorch's global generators."""
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0]))


class Trainer:
    """Trains `network` in place for `steps` steps. `state()` resumes it after any of them."""

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        sampler: Sampler,
        *,
        steps: int,
        member: int = 0,
        device: str = "cpu",
    ) -> None:
        self.network, self.steps, self.done = network.to(device), steps, 0
        self._recipe, self._sampler, self._member = recipe, sampler, member
        self._device = torch.device(device)
        self._is_paper = recipe.name == "paper"
        self._in_bf16 = not self._is_paper and fastest_dtype(self._device) == torch.bfloat16
        self._optimisers = optimisers(network, adam_only=self._is_paper or recipe.colours_only)
        if recipe.colours_only:
            _freeze_all_but_colours(network)

    def step(self) -> float:
        """Learn from one batch, and return its cross-entropy."""
        batch = self._sampler.batch(self.done).to(self._device)
        seed_globally(self._recipe.seed, self._member, self.done + 1)
        self.network.train(not self._recipe.colours_only)
        progress = (self.done + 0.5) / self.steps
        rate = 1.0 if self._is_paper else min(progress / _WARM_UP, 1 - progress)
        if self._is_paper:
            self._follow_the_paper()
        logits, auxiliary = self._outputs(augment(self.network, batch.inputs.float(), self._recipe))
        loss = functional.binary_cross_entropy_with_logits(logits, batch.labels)
        if not math.isfinite(value := loss.item()):
            raise FloatingPointError(f"the loss is {value} at step {self.done + 1}")
        (loss if auxiliary is None else loss + _auxiliary_loss(auxiliary, batch)).backward()
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * self._recipe.learning_rate * group["factor"]
            optimiser.step()
        self.network.zero_grad()
        self._sampler.observe(self.done, (logits.detach().sigmoid() - batch.labels).abs().cpu())
        self.done += 1
        return value

    def finish(self) -> nn.Module:
        """Take the remaining steps, and return the network on the CPU, ready to score."""
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            while self.done < self.steps:
                self.step()
        return self.network.cpu().eval()

    @torch.no_grad()
    def predict(self, batches: Iterable[Tensor]) -> Tensor:
        """Logits from a single pass, with the weights as they are now."""
        self.network.eval()
        return torch.cat([self._outputs(x.to(self._device).float())[0].cpu() for x in batches])

    def state(self) -> dict[str, Tensor]:
        parts: dict[str, Any] = {"network": self.network.state_dict()}
        if self.done < self.steps:
            parts["sampler"] = self._sampler.state()
            for i, optimiser in enumerate(self._optimisers):
                parts |= {f"{i}-{j}": own for j, own in optimiser.state_dict()["state"].items()}
        tensors = {f"{part}.{key}": t for part, held in parts.items() for key, t in held.items()}
        tensors["steps.done"] = torch.tensor(self.done)
        return {key: value.cpu().contiguous().clone() for key, value in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for name, value in tensors.items():
            part, _, key = name.partition(".")
            parts.setdefault(part, {})[key] = value
        self.done = int(parts["steps"]["done"])
        self.network.load_state_dict(parts["network"])
        self._sampler.restore(parts.get("sampler", {}))
        for i, optimiser in enumerate(self._optimisers):
            own = {int(p[2:]): held for p, held in parts.items() if p.startswith(f"{i}-")}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": own})

    def _outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        inputs, network = inputs.contiguous(memory_format=torch.channels_last), self.network
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bf16):
            if isinstance(network, Polar):
                logits, auxiliary = network.with_auxiliary(inputs)
                return logits.float(), auxiliary.float()
            run = network.once if isinstance(network, Published) else network
            return run(inputs).float(), None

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
                self._optimisers = optimisers(self.network, adam_only=True)
        for layer in self.network.modules():
            if isinstance(layer, Norm):
                layer.blend = 0.6 ** (age / 1000)
            elif isinstance(layer, Drop):
                layer.p = 0.5 - 0.5 * 0.5 ** (age / 2000)


def _freeze_all_but_colours(network: nn.Module) -> None:
    first = network.requires_grad_(False).get_parameter("blocks.0.weight").requires_grad_(True)
    is_colour = torch.arange(first.shape[1], device=first.device) >= channels_of(POLAR, 1)
    first.register_hook(is_colour.view(-1, 1, 1).mul)


def _auxiliary_loss(outputs: Tensor, batch: Pool) -> Tensor:
    """Naming the kind of object and the Einstein radius teaches more than one bit for a stamp."""
    kinds = functional.cross_entropy(
        outputs[:, 1:], batch.kinds, ignore_index=UNKNOWN_KIND, reduction="sum"
    )
    known = (batch.radii_arcsec > 0) & (batch.labels > 0)
    radii = (outputs[known, 0] - batch.radii_arcsec[known].log()).abs().sum()
    return _AUXILIARY_WEIGHT * (kinds + 2 * radii) / len(batch)


def in_half_precision(network: nn.Module) -> nn.Module:
    """With its weights rounded, a bundle is half the size, and no score moves noticeably."""
    for weight in network.parameters():
        weight.data = weight.data.half().float()
    return network


def augment(network: nn.Module, inputs: Tensor, recipe: Recipe) -> Tensor:
    """For each stamp an orientation, a gain and an offset, from PyTorch's global generator."""
    if isinstance(network, Polar):
        # A polar image's channels are contrasts and positions, which no gain would scale.
        return inputs.roll(int(torch.randint(inputs.shape[2], ())), 2)
    drawn, inputs = torch.randint(ORIENTATIONS, (len(inputs),)), inputs.clone()
    for orientation in range(1, ORIENTATIONS):
        rows = (drawn == orientation).nonzero()[:, 0].to(inputs.device)
        inputs[rows] = orient(inputs[rows], orientation)
    gain, offset = torch.empty(2, len(inputs), 1, 1, 1).uniform_(-1, 1).to(inputs.device)
    return torch.addcmul(offset * recipe.offset, inputs, 1 + gain * recipe.gain)
