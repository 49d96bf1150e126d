"""Networks of the user's own. A model holds no code, so it can only name them."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from lensfinder.errors import InputError

if TYPE_CHECKING:
    from torch import nn

type Factory = Callable[[int], nn.Module]

OWN: dict[str, Factory] = {}


def register_architecture(name: str, factory: Factory) -> None:
    """Let `train` build networks called `name`, and the other functions load its models.

    `factory(bands)` returns a new module that maps (N, bands, 101, 101) to N logits.
    """
    from lensfinder_core import nets

    if name in nets.ARCHITECTURES or not re.fullmatch(r"[\w.-]+", name):
        raise InputError(
            f"{name!r} cannot name an architecture. Use letters, digits, dots and dashes, and none "
            f"of {', '.join(nets.ARCHITECTURES)}."
        )
    OWN[name] = factory


def own_among(names: Iterable[str]) -> dict[str, Factory]:
    """The factories that a worker must add to its `OWN` to build these architectures."""
    return {name: OWN[name] for name in names if name in OWN}


def build_network(architecture: str, options: dict[str, Any]) -> nn.Module:
    """A network with fresh weights, as a manifest describes it."""
    from lensfinder_core import nets
    from lensfinder_core.nets.foreign import Foreign

    if architecture in OWN:
        return Foreign(OWN[architecture](options["channels"]))
    if architecture not in nets.ARCHITECTURES:
        raise InputError(
            f"The architecture {architecture!r} is unknown. If it is your own, call "
            "lensfinder.register_architecture first; otherwise upgrade lensfinder."
        )
    return nets.build(architecture, **options)
