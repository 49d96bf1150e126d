"""A bundle's networks and manifest, carried over to other bands."""

from dataclasses import dataclass

from torch import nn

from lensfinder.adaptation.sample import Sample
from lensfinder.bundles.bundle import Bundle, Manifest, Network
from lensfinder.simulation.observing import nearest_band
from lensfinder.surveys.images.bands import wavelength_nm
from lensfinder_core import nets
from lensfinder_core.nets.band_transfer import (
    ChannelSources,
    classifier_channels,
    regressor_channels,
    transplant,
)
from lensfinder_core.schemes import channels_of


@dataclass(frozen=True)
class Draft:
    """A model that has yet to be saved."""

    manifest: Manifest
    committee: list[nn.Module]
    regressors: list[nn.Module]


def in_bands(base: Bundle, bands: tuple[str, ...], sample: Sample) -> Draft:
    """`base` for `bands`. Those that it knows keep their weights; it has yet to learn the rest."""
    manifest, committee, regressors = base.manifest, base.networks(), base.networks("regressors")
    if bands == manifest.bands:
        return Draft(manifest, committee, regressors)
    sources, old = _sources(manifest.bands, bands, sample), len(manifest.bands)
    members = _with(manifest.committee, channels=channels_of(manifest.preprocessing, len(bands)))
    # The radius networks learn no new band, and need one that they know.
    read = manifest.regressors[0].options["bands"] if manifest.regressors else 0
    known = [None if source is None or source >= read else source for source in sources]
    radii = _with(manifest.regressors, bands=len(bands)) if set(known) != {None} else ()
    scales = [
        part.layout.tile.image(band).grid.pixel_scale_arcsec
        for part in sample.fields
        for band in part.new.values()
    ]
    low, high = manifest.pixel_scale_range_arcsec
    update = {
        "bands": bands,
        "committee": members,
        "regressors": radii,
        "pixel_scale_range_arcsec": (min(low, 0.95 * min(scales)), max(high, 1.05 * max(scales))),
        "recipe": _recipe(manifest, bands, known),
    }
    return Draft(
        manifest.model_copy(update=update),
        _moved(committee, members, classifier_channels(sources, old, manifest.preprocessing)),
        _moved(regressors, radii, regressor_channels(known, read)),
    )


def _sources(old: tuple[str, ...], new: tuple[str, ...], sample: Sample) -> ChannelSources:
    """A band takes the weights of its namesake, or else of the band that it stood in for."""
    part = sample.fields[0]
    stood_in = {image: band for band, image in part.old.items()}
    names = [band if band in old else stood_in.get(part.new[band]) for band in new]
    return [old.index(name) if name else None for name in names]


def _with(specs: tuple[Network, ...], **options: int) -> tuple[Network, ...]:
    return tuple(spec.model_copy(update={"options": spec.options | options}) for spec in specs)


def _moved(
    old: list[nn.Module], specs: tuple[Network, ...], channels: ChannelSources
) -> list[nn.Module]:
    return [
        transplant(network, nets.build(spec.architecture, **spec.options), channels)
        for network, spec in zip(old, specs, strict=False)
    ]


def _recipe(
    manifest: Manifest, bands: tuple[str, ...], sources: ChannelSources
) -> dict[str, object]:
    """The radius networks are adapted on simulations, which must now be in the new bands."""
    if not (radii := manifest.recipe.get("regressors")):
        return manifest.recipe
    shallower = radii["instrument"]["shallower_mag"]
    instrument = radii["instrument"] | {
        "bands": [nearest_band(wavelength_nm(band) or 620) for band in bands],
        "shallower_mag": [0.0 if source is None else shallower[source] for source in sources],
    }
    return manifest.recipe | {"regressors": radii | {"instrument": instrument}}
