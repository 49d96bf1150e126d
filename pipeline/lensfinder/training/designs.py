"""What each member is built with, what it takes as input, and the weights that it starts from."""

from typing import NamedTuple

from lensfinder.bundles.architectures import OWN
from lensfinder.bundles.bundle import Bundle, Network
from lensfinder.errors import InputError
from lensfinder_core.schemes import channels_of, scheme_name
from lensfinder_core.training.recipes import Recipe

PUBLISHED = ("baseline", "residual", "views", "invariant")
SMALL = ("polar", "dihedral", "compact")


class Design(NamedTuple):
    members: tuple[Network, ...]
    preprocessing: str


def preprocessing_of(architecture: str, recipe: Recipe) -> str:
    return scheme_name(architecture) if architecture in SMALL else recipe.preprocessing


def new_design(recipe: Recipe, bands: int) -> Design:
    preprocessing, members = preprocessing_of(recipe.architecture(0), recipe), []
    for name in map(recipe.architecture, range(recipe.members)):
        options = {"channels": channels_of(preprocessing, bands)}
        if name not in (*SMALL, "invariant", *OWN):
            options["passes"] = recipe.passes
        members.append(Network(architecture=name, options=options))
    return Design(tuple(members), preprocessing)


def continued_design(start: Bundle, recipe: Recipe, bands: tuple[str, ...]) -> Design:
    """Members take the networks of `start` in turn."""
    known, specs = start.manifest.bands, start.manifest.committee
    if [band.lower() for band in bands] != [band.lower() for band in known]:
        raise InputError(
            f"--start {start.folder} reads the bands {', '.join(known)}, and the stamps have "
            f"{', '.join(bands)}."
        )
    members = tuple(specs[member % len(specs)] for member in range(recipe.members))
    return Design(members, start.manifest.preprocessing)
