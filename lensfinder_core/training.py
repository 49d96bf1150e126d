"""Fit one classifier to a pool of stamps, dwelling on those that it gets wrong."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.inference import fastest_dtype
from lensfinder_core.nets.dihedral import ORIENTATIONS, orient
from lensfinder_core.nets.polar import Polar
from lensfinder_core.optimiser import Optimiser
from lensfinder_core.preprocessing import Scheme, input_shape
from lensfinder_core.sim.populations import KINDS

Batch = tuple[Tensor, Mapping[str, NDArray[Any]]]
"""Pixels, and the column `is_lens`. `kind`, `theta_e_arcsec` and `population` help if present."""

# A stamp is drawn in proportion to its last error, kept within these limits: easy ones are not
# forgotten, and hopeless ones do not take over.
_EASIEST, _HARDEST = 0.04, 0.35
_STEPS_PER_DRAW = 25
_WARM_UP = 0.04
_HINT_WEIGHT = 0.5
_UNKNOWN = -1


@dataclass(frozen=True)
class Pool:
    """`inputs` is a scheme's output as float16. `errors`, the last |probability - label|."""

    inputs: Tensor
    labels: Tensor
    kinds: Tensor
    radii_arcsec: Tensor
    populations: Tensor
    errors: Tensor

    @classmethod
    def collect(
        cls,
        batches: Iterable[Batch],
        count: int,
        bands: int,
        scheme: Scheme,
        *,
        first: "Pool | None" = None,
    ) -> "Pool":
        """The stamps of `first`, then batches that hold at most `count`."""
        done = len(first) if first else 0
        shape = input_shape(scheme, bands)
        inputs = torch.empty(
            (done + count, *shape), dtype=torch.float16, memory_format=torch.channels_last
        )
        truths = []
        if first:
            inputs[:done] = first.inputs
            truths.append(first.columns()[1:])
        for pixels, truth in batches:
            inputs[done : done + len(pixels)] = scheme(pixels)
            truths.append(_columns(truth))
            done += len(pixels)
        return cls(inputs[:done], *map(torch.cat, zip(*truths, strict=True)))

    def __len__(self) -> int:
        return len(self.labels)

    def columns(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    def hardest_non_lenses(self, count: int) -> "Pool":
        rows = (self.labels == 0).nonzero().flatten()
        rows = rows[self.errors[rows].topk(min(count, len(rows))).indices]
        return Pool(*(column[rows] for column in self.columns()))


def _columns(truth: Mapping[str, NDArray[Any]]) -> list[Tensor]:
    count = len(truth["is_lens"])
    kinds = [KINDS.index(k) if k in KINDS else _UNKNOWN for k in truth.get("kind", [""] * count)]
    return [
        torch.tensor(truth["is_lens"], dtype=torch.float32),
        torch.tensor(kinds, dtype=torch.long),
        torch.tensor(truth.get("theta_e_arcsec", np.full(count, np.nan)), dtype=torch.float32),
        torch.tensor(truth.get("population", np.full(count, _UNKNOWN)), dtype=torch.long),
        torch.full((count,), _HARDEST),
    ]


def fit(
    network: nn.Module,
    pool: Pool,
    *,
    steps: int,
    learning_rates: tuple[float, float] = (0.02, 0.0),
    emphasis: Tensor | None = None,
    batch_size: int = 64,
    seed: int = 0,
    device: str = "cpu",
    on_step: Callable[[float], None] | None = None,
) -> nn.Module:
    """Train `network` in place, new or not, and return it on the CPU, ready to score.

    The learning rate goes from the first of `learning_rates` to the second. `emphasis` multiplies
    each stamp's chance of being drawn. `pool.errors` is kept up to date, and `on_step` is told
    each step's loss.
    """
    generator = torch.Generator().manual_seed(seed)
    target = torch.device(device)
    network.to(target).train()
    optimiser, dtype = Optimiser(network), fastest_dtype(target)
    waiting: list[Tensor] = []
    for step in range(steps):
        waiting = waiting or _draw_batches(pool, emphasis, batch_size, generator)
        rows = waiting.pop()
        inputs, labels = pool.inputs[rows].to(target, dtype), pool.labels[rows].to(target)
        with torch.autocast(target.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            logits, hints = _turned_forward(network, inputs, generator)
        loss = functional.binary_cross_entropy_with_logits(logits.float(), labels)
        extra = 0 if hints is None else _HINT_WEIGHT * _hint_loss(hints.float(), pool, rows)
        (loss + extra).backward()
        done, (first, last) = (step + 0.5) / steps, learning_rates
        optimiser.step(min(done / _WARM_UP, 1) * (first + (last - first) * done))
        pool.errors[rows] = (logits.detach().float().sigmoid() - labels).abs().cpu()
        if on_step:
            on_step(loss.item())
    return network.cpu().eval()


def _draw_batches(
    pool: Pool, emphasis: Tensor | None, batch_size: int, generator: torch.Generator
) -> list[Tensor]:
    chances = pool.errors.clamp(_EASIEST, _HARDEST).double()
    ends = (chances if emphasis is None else chances * emphasis).cumsum(0)
    darts = torch.rand((_STEPS_PER_DRAW, batch_size), generator=generator, dtype=torch.float64)
    return list(torch.searchsorted(ends, darts * ends[-1]))


def _turned_forward(
    network: nn.Module, inputs: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor | None]:
    """Logits and any hints, of a polar image turned by any angle or a square one reoriented."""
    if isinstance(network, Polar):
        turned = inputs.roll(int(torch.randint(inputs.shape[2], (), generator=generator)), 2)
        return network.with_hints(turned)
    turned = orient(inputs, int(torch.randint(ORIENTATIONS, (), generator=generator)))
    return network(turned.contiguous(memory_format=torch.channels_last)), None


def kind_probabilities(network: Polar, inputs: Tensor) -> dict[str, NDArray[np.float32]]:
    """What a network that was told the kinds of its stamps takes these for."""
    shares = network.with_hints(inputs)[1][:, 1:].softmax(1).numpy()
    return dict(zip(KINDS, shares.T, strict=False))


def _hint_loss(hints: Tensor, pool: Pool, rows: Tensor) -> Tensor:
    """Naming the kind of object and the Einstein radius teaches more than one bit for a stamp."""
    kinds, radii = pool.kinds[rows].to(hints.device), pool.radii_arcsec[rows].to(hints.device)
    named = functional.cross_entropy(hints[:, 1:], kinds, ignore_index=_UNKNOWN, reduction="sum")
    known = (radii > 0) & (pool.labels[rows].to(hints.device) > 0)
    return (named + 2 * (hints[known, 0] - radii[known].log()).abs().sum()) / len(rows)
