"""Train one member, with checkpoints: the task that a worker runs."""

import threading
from dataclasses import dataclass

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from lensfinder.bundles import architectures
from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError, LensfinderError
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.execution.runners import stop_if_cancelled
from lensfinder.io.files import Folder
from lensfinder.training.curves import Curve
from lensfinder.training.datasets import Dataset
from lensfinder.training.designs import Design, started_from
from lensfinder_core.metrics import auc
from lensfinder_core.nets.paper import Published
from lensfinder_core.schemes import SCHEMES
from lensfinder_core.training.pool import Pool
from lensfinder_core.training.recipes import Schedule
from lensfinder_core.training.samplers import sampler_for
from lensfinder_core.training.trainer import Trainer, seed_globally

_LONGEST_INTERVAL, _FEWEST_CHECKPOINTS = 1000, 4
# A validation reads a thirtieth as many stamps as were learnt since the last, or this many.
_FEWEST_VALIDATED = 200

# PyTorch's generators are global, so the threads of a worker take turns.
_training = threading.Lock()


@dataclass(frozen=True)
class TrainingJob:
    """What the members of a committee share. It travels to workers without stamps or weights."""

    dataset: Dataset
    design: Design
    work: Folder
    device: Device
    own: dict[str, architectures.Factory]
    start: str | None = None
    """The model whose weights the members start from."""

    @property
    def shared(self) -> int:
        """The number of the network that the shared rounds teach, which is no member."""
        return len(self.design.members)

    def schedule(self, member: int) -> Schedule:
        recipe = self.dataset.recipe
        if member == self.shared:
            return Schedule(recipe.shared_rounds * recipe.steps, recipe.steps)
        return recipe.schedule(self.dataset.training_stamps())

    def train(self, member: int) -> int:
        """Bring this member's checkpoint to its last step."""
        architectures.OWN.update(self.own)
        device = resolve_device(self.device)
        gpus = [torch.cuda.current_device()] if device == "cuda" else []
        with _training, torch.random.fork_rng(gpus):
            trainer = self.trainer(member, device)
            if trainer.done < trainer.steps:
                self._fit(member, trainer, device)
        return member

    def trainer(self, member: int, device: str = "cpu") -> Trainer:
        """At the member's checkpoint, or else at its start."""
        recipe, (steps, round_steps) = self.dataset.recipe, self.schedule(member)
        source, scheme = self.dataset.source(member, device), SCHEMES[self.design.preprocessing]
        sampler = sampler_for(recipe, source, scheme, round_steps, member)
        network = self.first_network(member)
        trainer = Trainer(network, recipe, sampler, steps=steps, member=member, device=device)
        if (data := self.work.read_if_present(_checkpoint(member))) is not None:
            try:
                trainer.restore(safetensors.torch.load(data))
            except (SafetensorError, KeyError, RuntimeError) as error:
                raise InputError(
                    f"{self.work}/{_checkpoint(member)} is damaged, or is of another network "
                    f"({str(error).splitlines()[0]}). Delete it to train that member again."
                ) from error
        return trainer

    def first_network(self, member: int) -> nn.Module:
        recipe = self.dataset.recipe
        if recipe.shared_rounds and member != self.shared:
            return self.trainer(self.shared).network
        with torch.random.fork_rng():
            spec = self.design.members[member % self.shared]
            if self.start:
                start = load_bundle(self.start)
                return started_from(start, member % self.shared, spec, self.dataset.bands)
            seed_globally(recipe.seed, member, 0)
            network = architectures.build_network(spec.architecture, spec.options)
        if isinstance(network, Published) and recipe.name != "paper":
            # Random first logits would take a short schedule a third of its steps to unlearn.
            nn.init.zeros_(network.layers[-1].get_parameter("weight"))
        return network

    def _fit(self, member: int, trainer: Trainer, device: str) -> None:
        batch_size = self.dataset.recipe.batch_size
        interval = min(_LONGEST_INTERVAL, -(-trainer.steps // _FEWEST_CHECKPOINTS))
        count = max(interval * batch_size // 30, _FEWEST_VALIDATED)
        scheme = SCHEMES[self.design.preprocessing]
        validation = Pool.collect(self.dataset.held_out(device, count), count, scheme)
        title = (
            "Shared rounds" if member == self.shared else f"Member {member + 1} of {self.shared}"
        )
        curve = Curve(self.work, member, done=trainer.done, steps=trainer.steps, title=f"{title}: ")
        while trainer.done < trainer.steps:
            stop_if_cancelled()
            try:
                curve.add(trainer.step())
            except FloatingPointError as error:
                raise LensfinderError(f"{title}: {error}.") from error
            if trainer.done % interval == 0 or trainer.done == trainer.steps:
                logits = trainer.predict(validation.inputs.split(batch_size))
                curve.save(*_judge(logits, validation.labels == 1))
                self.work.write(_checkpoint(member), safetensors.torch.save(trainer.state()))


def _judge(logits: Tensor, is_lens: Tensor) -> tuple[float, float]:
    """The loss, with the classes weighed equally, and the AUC."""
    lenses, others = logits[is_lens], logits[~is_lens]
    loss = (functional.softplus(-lenses).mean() + functional.softplus(others).mean()) / 2
    return loss.item(), auc(lenses.numpy(), others.numpy())


def _checkpoint(member: int) -> str:
    return f"member-{member + 1}.safetensors"
