"""The networks, by the names that bundles use."""

from collections.abc import Callable
from typing import Any

from torch import nn

from lensfinder_core.nets import paper
from lensfinder_core.nets.compact import compact
from lensfinder_core.nets.dense import dense
from lensfinder_core.nets.dihedral import Dihedral
from lensfinder_core.nets.polar import Polar
from lensfinder_core.nets.regressor import MeanVarianceNet
from lensfinder_core.nets.regressor_rings import RingNet

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "polar": Polar,
    "compact": compact,
    "dihedral": Dihedral,
    "screen-dense": dense,
    "baseline": paper.baseline,
    "residual": paper.residual,
    "views": paper.Views,
    "invariant": paper.invariant,
    "mean-variance": MeanVarianceNet,
    "rings": RingNet,
}


def build(architecture: str, **options: Any) -> nn.Module:
    """A network with fresh weights. Options are JSON values, as a manifest stores them."""
    if architecture not in ARCHITECTURES:
        raise ValueError(f"unknown architecture {architecture!r}; known: {sorted(ARCHITECTURES)}")
    return ARCHITECTURES[architecture](**options)
