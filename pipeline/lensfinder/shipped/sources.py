"""Where a committee's stamps come from: the simulator, or a labelled set."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from lensfinder.shipped import recipes
from lensfinder.storage.bundles import Manifest
from lensfinder.storage.labelled import Columns, LabelledSet, pixel_scale_range
from lensfinder_core.ensemble import Recipe, Source
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.lessons import lessons
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training import Batch

Batches = Iterator[tuple[NDArray[np.float32], Columns]]
_HELD_OUT_SHARE = 0.2
_HELD_OUT_LENS_FRACTION = 0.1


@dataclass(frozen=True)
class Material:
    """`manifest` has no networks and no recipe yet."""

    manifest: Manifest
    source: Source
    held_out: Callable[[], Batches]


def from_simulator(name: str, recipe: Recipe, device: str) -> Material:
    instrument = INSTRUMENTS[name]

    def source(round_: int, count: int) -> Iterator[Batch]:
        faint_sigma = recipe.faint_sigma if round_ >= recipe.shared_rounds else 0.0
        for stamps in lessons(
            instrument, round_, count, seed=recipe.seed, faint_sigma=faint_sigma, device=device
        ):
            yield stamps.pixels, stamps.truth

    def held_out() -> Batches:
        population = Population(lens_fraction=_HELD_OUT_LENS_FRACTION)
        simulator = Simulator(
            replace(instrument, drops_bands=False), population, recipe.seed, device
        )
        for stamps in simulator.batches(recipe.held_out):
            yield stamps.pixels.cpu().numpy(), stamps.truth

    manifest = Manifest(
        name=name,
        description=recipes.DESCRIPTIONS[name],
        bands=instrument.bands,
        pixel_scale_arcsec=instrument.pixel_scale_arcsec,
        pixel_scale_range_arcsec=recipes.PIXEL_SCALE_RANGES_ARCSEC[name],
        psf_fwhm_range_arcsec=recipes.PSF_FWHM_RANGES_ARCSEC[name],
        preprocessing=recipe.preprocessing,
        committee=(),
    )
    return Material(manifest, source, held_out)


def from_labelled(labelled: LabelledSet, recipe: Recipe) -> Material:
    """A fifth of each class is held out, and every round draws afresh from the rest."""
    kept, trained = _split(labelled, recipe)

    def source(round_: int, count: int) -> Iterator[Batch]:
        rows = np.random.default_rng([recipe.seed, round_]).permutation(trained)[:count]
        for pixels, truth in labelled.batches(rows):
            yield torch.from_numpy(pixels), truth

    manifest = describe_set(labelled, len(trained), recipe.preprocessing)
    return Material(manifest, source, lambda: labelled.batches(kept))


def describe_set(labelled: LabelledSet, trained: int, preprocessing: str) -> Manifest:
    """The manifest, as yet without networks, of a model trained on so many of these stamps."""
    return Manifest(
        name="trained",
        description=f"Trained on {trained:,} labelled stamps.",
        bands=labelled.bands,
        pixel_scale_arcsec=labelled.pixel_scale_arcsec,
        pixel_scale_range_arcsec=pixel_scale_range(labelled.pixel_scale_arcsec),
        psf_fwhm_range_arcsec=_psf_range(labelled),
        preprocessing=preprocessing,
        committee=(),
    )


def _split(labelled: LabelledSet, recipe: Recipe) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    rng = np.random.default_rng(recipe.seed)
    classes = [rng.permutation(rows) for rows in labelled.classes()]
    share = min(_HELD_OUT_SHARE, recipe.held_out / len(labelled))
    kept = np.concatenate([rows[: max(1, int(share * len(rows)))] for rows in classes])
    return kept, np.setdiff1d(np.arange(len(labelled)), kept)


def _psf_range(labelled: LabelledSet) -> tuple[float, float]:
    """As the set records it, or else the widths that its pixels sample."""
    usual = labelled.pixel_scale_arcsec * np.array([1.0, 7.0])
    widths = labelled.truth.get("psf_fwhm_arcsec", usual)
    return round(float(np.nanmin(widths)), 3), round(float(np.nanmax(widths)), 3)
