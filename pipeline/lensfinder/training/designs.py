"""What each architecture that `train` offers is built with, and what it takes as input."""

from typing import NamedTuple

from lensfinder.architectures import OWN
from lensfinder.storage.bundles import Network
from lensfinder_core.ensemble import Recipe
from lensfinder_core.members.batches import Turns
from lensfinder_core.members.recipe import MemberRecipe

PUBLISHED = ("baseline", "residual", "views", "invariant")
# Those that the recipe in rounds trains too.
SMALL = ("polar", "dihedral", "compact")
_TURNS: dict[str, Turns] = {"invariant": "none", "dihedral": "none", "polar": "any angle"}


class Design(NamedTuple):
    network: Network
    preprocessing: str
    turns: Turns


def design(architecture: str, bands: int, recipe: MemberRecipe) -> Design:
    turns = _TURNS.get(architecture, "square")
    if architecture in SMALL:
        usual = Recipe(architecture=architecture)
        network = Network(architecture=architecture, options=usual.options(bands))
        return Design(network, usual.preprocessing, turns)
    options = {"channels": bands}
    if turns == "square" and architecture not in OWN:
        options["passes"] = recipe.passes
    return Design(Network(architecture=architecture, options=options), recipe.preprocessing, turns)
