"""What each member is built with, what it takes as input, and the weights that it starts from."""

from typing import NamedTuple

from torch import nn

from lensfinder.bundles.architectures import OWN, build_network
from lensfinder.bundles.bundle import Bundle, Network
from lensfinder.errors import InputError
from lensfinder_core.nets.band_transfer import classifier_channels, transplant
from lensfinder_core.schemes import POLAR, POLAR_LED, channels_of, scheme_name
from lensfinder_core.training.curriculum import PRIORS, TRAINING_INSTRUMENTS, member_options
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


def simulated_design(recipe: Recipe, instrument: str, start: Bundle | None) -> Design:
    """As the shipped models are: polar members that differ, with a prior on brightness."""
    seen = TRAINING_INSTRUMENTS[instrument]
    design = (
        continued_design(start, recipe, seen.bands)
        if start
        else new_design(recipe, len(seen.bands))
    )
    if design.preprocessing != POLAR:
        return design
    members = []
    for member, spec in enumerate(design.members):
        shape = {} if start else member_options(member)
        options = {**shape, "prior": list(PRIORS[instrument]), **spec.options}
        members.append(Network(architecture="polar", options=options))
    return Design(tuple(members), POLAR_LED if seen.coarse_bands else POLAR)


def continued_design(start: Bundle, recipe: Recipe, bands: tuple[str, ...]) -> Design:
    """Members take the networks of `start` in turn. Our own architectures can take more bands."""
    known, specs = start.manifest.bands, start.manifest.committee
    sources, scheme = _band_sources(start, bands), start.manifest.preprocessing
    if recipe.colours_only and (len(bands) < 2 or any(s.architecture != "polar" for s in specs)):
        raise InputError("--colours-only needs polar networks, and stamps in several bands.")
    if sources != list(range(len(known))):
        ours = all(spec.architecture in SMALL for spec in specs)
        if not ours or not set(range(len(known))) <= set(sources):
            raise InputError(
                f"--start {start.folder} reads the bands {', '.join(known)}, and the stamps have "
                f"{', '.join(bands)}."
            )
        wider = {"channels": channels_of(scheme, len(bands))}
        specs = tuple(spec.model_copy(update={"options": spec.options | wider}) for spec in specs)
    return Design(tuple(specs[member % len(specs)] for member in range(recipe.members)), scheme)


def started_from(start: Bundle, member: int, spec: Network, bands: tuple[str, ...]) -> nn.Module:
    """The network `spec`, with the weights of `start`. Those for new colours are zero."""
    manifest, place = start.manifest, member % len(start.manifest.committee)
    network = start.networks()[place]
    if spec == manifest.committee[place]:
        return network
    sources = _band_sources(start, bands)
    channels = classifier_channels(sources, len(manifest.bands), manifest.preprocessing)
    return transplant(network, build_network(spec.architecture, spec.options), channels)


def _band_sources(start: Bundle, bands: tuple[str, ...]) -> list[int | None]:
    known = [band.lower() for band in start.manifest.bands]
    return [known.index(band.lower()) if band.lower() in known else None for band in bands]
