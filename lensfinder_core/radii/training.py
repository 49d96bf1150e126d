"""Fit one radius network, with or without unlabelled images of another domain."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lensfinder_core.inference.folding import fastest_dtype
from lensfinder_core.nets.losses import beta_nll, mmd
from lensfinder_core.nets.regressor import Mixture, Regressor


@dataclass(frozen=True)
class LabelledFeatures:
    """The output of `Regressor.features` for N lenses, and their (N,) true radii."""

    features: Tensor
    theta_e_arcsec: Tensor

    def __len__(self) -> int:
        return len(self.theta_e_arcsec)

    def __getitem__(self, rows: slice | Tensor) -> LabelledFeatures:
        return LabelledFeatures(self.features[rows], self.theta_e_arcsec[rows])


@dataclass(frozen=True)
class RadiusSchedule:
    """`batch` counts the images of each domain. `mmd_weight` acts only if there is a target."""

    steps: int
    batch: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    beta: float = 0.5
    mmd_weight: float = 1.4
    checkpoints: int = 4
    freeze_statistics: bool = False
    seed: int = 0


def train_network(
    network: Regressor,
    source: LabelledFeatures,
    validation: LabelledFeatures,
    schedule: RadiusSchedule,
    *,
    target: Tensor | None = None,
    device: str = "cpu",
) -> float:
    """Train in place, keep the checkpoint with the least validation loss, and return that loss.

    `target` holds features and nothing else, so neither the steps nor the choice of checkpoint can
    depend on a label of that domain. Both domains share each batch, and so its statistics: batch
    norm that saw them apart would be a second, hidden adaptation.
    """
    generator = torch.Generator().manual_seed(schedule.seed)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(
        network.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    batches = _batches(network, source, target, schedule.batch, generator)
    every = math.ceil(schedule.steps / schedule.checkpoints)
    best, best_state = math.inf, None
    network.train(not schedule.freeze_statistics)
    for step, (features, truth) in enumerate(itertools.islice(batches, schedule.steps), start=1):
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * _rate(step / schedule.steps)
        optimiser.zero_grad()
        _loss(network, features.to(device), truth.to(device), schedule).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        optimiser.step()
        if step % every == 0 or step == schedule.steps:
            loss = _validation_loss(network.eval(), validation, target, schedule, device)
            network.train(not schedule.freeze_statistics)
            if loss < best:
                best, best_state = loss, copy.deepcopy(network.state_dict())
    if best_state is None:
        raise FloatingPointError("the radius network's loss was never finite")
    network.load_state_dict(best_state)
    network.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return best


def _rate(progress: float) -> float:
    """A short warm-up, then a straight line down to nearly zero."""
    return min(progress / 0.05, (1.005 - progress) / 0.955)


def _rows(count: int, batch: int, generator: torch.Generator) -> Iterator[Tensor]:
    batch = min(batch, count)
    while True:
        order = torch.randperm(count, generator=generator)
        yield from order[: count - count % batch].split(batch)


def _batches(
    network: Regressor,
    source: LabelledFeatures,
    target: Tensor | None,
    batch: int,
    generator: torch.Generator,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Source features, then target features if any, with the source's radii."""
    target_rows = iter(()) if target is None else _rows(len(target), batch, generator)
    for rows in _rows(len(source), batch, generator):
        features = source.features[rows]
        if target is not None:
            features = torch.cat([features, target[next(target_rows)].to(features.dtype)])
        yield network.augment(features, generator), source.theta_e_arcsec[rows]


def _loss(network: Regressor, features: Tensor, truth: Tensor, schedule: RadiusSchedule) -> Tensor:
    features = features.float().contiguous(memory_format=torch.channels_last)
    reduced = fastest_dtype(features.device) == torch.bfloat16
    with torch.autocast(features.device.type, torch.bfloat16, enabled=reduced):
        embedding, radius = network.encode(features)
    labelled = len(truth)
    loss = beta_nll(Mixture(*(part[:labelled] for part in radius)), truth, beta=schedule.beta)
    if len(features) > labelled:
        loss = loss + schedule.mmd_weight * mmd(embedding[:labelled], embedding[labelled:])
    return loss


@torch.no_grad()
def _validation_loss(
    network: Regressor,
    validation: LabelledFeatures,
    target: Tensor | None,
    schedule: RadiusSchedule,
    device: str,
) -> float:
    """The plain likelihood of held-out source radii, plus the MMD term.

    The beta weight is left out: it pulls the loss towards zero as the errors shrink.
    """
    plain = RadiusSchedule(1, beta=0.0, mmd_weight=schedule.mmd_weight)
    batches = _batches(
        network, validation, target, schedule.batch, torch.Generator().manual_seed(0)
    )
    losses = [
        _loss(network, features.to(device), truth.to(device), plain)
        for features, truth in itertools.islice(batches, max(1, len(validation) // schedule.batch))
    ]
    return float(torch.stack(losses).mean())
