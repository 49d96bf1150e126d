"""Train one member: the task that a worker runs."""

import math
import threading
from dataclasses import dataclass, field

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from lensfinder import architectures
from lensfinder.errors import InputError, LensfinderError
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.execution.runners import stop_if_abandoned
from lensfinder.storage.files import Folder
from lensfinder.storage.labelled import LabelledSet
from lensfinder.storage.stamps import CHUNK_STAMPS
from lensfinder.training.curves import Curve
from lensfinder.training.designs import Design, design
from lensfinder_core.members.batches import Feed, Rows
from lensfinder_core.members.recipe import MemberRecipe, check_interval
from lensfinder_core.members.trainer import Trainer, seed_globally
from lensfinder_core.metrics import auc
from lensfinder_core.schemes import SCHEMES

# The paper's 3,000 of 20,000.
_VALIDATION_SHARE = 0.15
# A check on the way reads an eighth as many stamps as were learnt since the last, or this many.
_FEWEST_CHECKED = 200

# PyTorch's generators are global, so the threads of a worker take turns.
_training = threading.Lock()


def split(labelled: LabelledSet, recipe: MemberRecipe) -> tuple[Rows, Rows]:
    """The rows that validate, which are the first of each class, and those that train."""
    lenses, others = labelled.classes()
    count = min(recipe.held_out, round(_VALIDATION_SHARE * len(labelled)))
    of_lenses = min(max(round(count * len(lenses) / len(labelled)), 1), count - 1)
    kept = np.sort(np.concatenate([lenses[:of_lenses], others[: count - of_lenses]]))
    return kept, np.setdiff1d(np.arange(len(labelled)), kept)


@dataclass(frozen=True)
class Job:
    """What the members of a committee share. It travels to workers without stamps or weights."""

    url: str
    bands: tuple[str, ...]
    recipe: MemberRecipe
    work: Folder
    device: Device
    own: dict[str, architectures.Factory]
    # Members that one process trains in turn share the stamps that it holds.
    _held: dict[bytes, Tensor] = field(default_factory=dict)

    def design(self, member: int) -> Design:
        return design(self.recipe.architecture(member), len(self.bands), self.recipe)

    def train(self, member: int) -> int:
        """Bring this member's checkpoint to its last step."""
        architectures.OWN.update(self.own)
        labelled, device = LabelledSet(self.url, self.bands), resolve_device(self.device)
        gpus = [torch.cuda.current_device()] if device == "cuda" else []
        with _training, torch.random.fork_rng(gpus):
            self._fit(member, labelled, self.trainer(member, labelled, device))
        return member

    def trainer(self, member: int, labelled: LabelledSet, device: str = "cpu") -> Trainer:
        """At the member's checkpoint, or else at its start."""
        steps = self.recipe.steps(len(split(labelled, self.recipe)[1]))
        trainer = Trainer(
            self.network(member), self.recipe, member=member, steps=steps,
            turns=self.design(member).turns, device=device,
        )  # fmt: skip
        if (data := self.work.read_if_present(_checkpoint(member))) is not None:
            try:
                trainer.restore(safetensors.torch.load(data))
            except (SafetensorError, KeyError, RuntimeError) as error:
                raise InputError(
                    f"{self.work}/{_checkpoint(member)} is damaged, or is of another network "
                    f"({str(error).splitlines()[0]}). Delete it to train that member again."
                ) from error
        return trainer

    def network(self, member: int) -> nn.Module:
        spec = self.design(member).network
        with torch.random.fork_rng():
            seed_globally(self.recipe.seed, member, 0)
            return architectures.build(spec.architecture, spec.options)

    def _fit(self, member: int, labelled: LabelledSet, trainer: Trainer) -> None:
        if trainer.done == trainer.steps:
            return
        recipe, is_lens, interval = (
            self.recipe,
            labelled.truth["is_lens"],
            check_interval(trainer.steps),
        )
        kept, trained = split(labelled, recipe)
        feed = Feed(
            trained, is_lens, lambda rows: self._window(labelled, rows), recipe,
            member=member, block=CHUNK_STAMPS,
        )  # fmt: skip
        share = max(interval * recipe.batch_size / 8, _FEWEST_CHECKED) / len(kept)
        classes = (kept[is_lens[kept] == value] for value in (True, False))
        checked = np.sort(np.concatenate([c[: math.ceil(share * len(c))] for c in classes]))
        validation = self._inputs(labelled, checked).split(recipe.batch_size)
        title = f"Member {member + 1} of {recipe.members}: "
        curve = Curve(self.work, member, done=trainer.done, steps=trainer.steps, title=title)
        while trainer.done < trainer.steps:
            stop_if_abandoned()
            loss = trainer.step(*feed.batch(trainer.done))
            if not math.isfinite(loss):
                raise LensfinderError(f"{title}the loss is {loss} at step {trainer.done}.")
            curve.add(loss)
            if trainer.done % interval == 0 or trainer.done == trainer.steps:
                curve.save(*_judge(trainer.predict(validation), torch.from_numpy(is_lens[checked])))
                self.work.write(_checkpoint(member), safetensors.torch.save(trainer.state()))

    def _window(self, labelled: LabelledSet, rows: Rows) -> Tensor:
        key = rows.tobytes()
        if key not in self._held:
            self._held.clear()
            self._held[key] = self._inputs(labelled, rows)
        return self._held[key]

    def _inputs(self, labelled: LabelledSet, rows: Rows) -> Tensor:
        scheme, inputs, done = SCHEMES[self.design(0).preprocessing], torch.empty(0), 0
        for pixels, _ in labelled.batches(rows):
            part = scheme(torch.from_numpy(pixels))
            if not done:
                inputs = torch.empty((len(rows), *part.shape[1:]), dtype=torch.float16)
            inputs[done : done + len(part)] = part
            done += len(part)
        return inputs


def _judge(logits: Tensor, is_lens: Tensor) -> tuple[float, float]:
    """The loss, with the classes weighed equally as in training, and the AUC."""
    lenses, others = logits[is_lens], logits[~is_lens]
    loss = (functional.softplus(-lenses).mean() + functional.softplus(others).mean()) / 2
    return loss.item(), auc(lenses.numpy(), others.numpy())


def _checkpoint(member: int) -> str:
    return f"member-{member + 1}.safetensors"
