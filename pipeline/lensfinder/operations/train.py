"""The `train` verb: a committee from the simulator or from labelled stamps."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import numpy as np
import psutil
import torch
from astropy.table import Table
from torch import nn

from lensfinder.errors import InputError
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.faults import storage_faults
from lensfinder.operations.models import models
from lensfinder.shipped import cards, regressors
from lensfinder.shipped.sources import Batches, describe_set, from_labelled, from_simulator
from lensfinder.storage.bundles import (
    Bundle,
    Manifest,
    Network,
    ScreenRecord,
    load_bundle,
    null_key,
    save_bundle,
)
from lensfinder.storage.files import Folder, Location, absolute, fingerprint
from lensfinder.surveys.options import Reading
from lensfinder.training import curves, model_folder, origins, rounds
from lensfinder.training.committee import train_members
from lensfinder.training.designs import design
from lensfinder.training.member import split
from lensfinder.training.settings import InstrumentName, RecipeName, TrainSettings
from lensfinder_core import distilling
from lensfinder_core.committee import Committee
from lensfinder_core.ensemble import Recipe, Source
from lensfinder_core.held_out import Bands, score_batches, usual_band_sets
from lensfinder_core.members.recipe import MemberRecipe
from lensfinder_core.preprocessing import input_shape
from lensfinder_core.schemes import SCHEMES
from lensfinder_core.sim.instruments import INSTRUMENTS

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


@storage_faults()
def train(
    out: Location,
    *,
    instrument: InstrumentName | None = None,
    data: Location | None = None,
    labels: Location | None = None,
    radii: Literal["with", "without", "only"] | None = None,
    architecture: str | Sequence[str] | None = None,
    recipe: RecipeName | None = None,
    members: int | None = None,
    shared_rounds: int | None = None,
    member_rounds: int | None = None,
    stamps: int | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    passes: int | None = None,
    held_out: int | None = None,
    seed: int | None = None,
    survey: Location | None = None,
    device: Device = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
    **reading: Unpack[Reading],
) -> Table:
    """Train a model into the folder `out`, and return its row of `lensfinder.models`.

    Call it again to resume. The options are those of `lensfinder train --help`. `client` is a Dask
    client whose workers train the members.
    """
    settings = TrainSettings.checked(
        instrument=instrument, data=data and absolute(data), labels=labels and absolute(labels),
        radii=radii, architecture=architecture, recipe=recipe, members=members,
        shared_rounds=shared_rounds, member_rounds=member_rounds, stamps=stamps, steps=steps,
        epochs=epochs, passes=passes, held_out=held_out, seed=seed,
        survey=survey and str(survey), device=device, workers=workers, scheduler=scheduler,
        reading=reading,
    )  # fmt: skip
    folder = Folder(out)
    bundle = load_bundle(folder.url) if radii == "only" else _committee(folder, settings, client)
    wanted = radii == "only" or (radii != "without" and not bundle.manifest.regressors)
    if instrument and instrument in INSTRUMENTS and wanted:
        plan = regressors.SHIPPED_RECIPES[instrument]
        regressors.add_regressors(
            bundle, INSTRUMENTS[instrument], plan, device=resolve_device(device), log=log.info
        )
    return models(folder.url)


class _Trained(NamedTuple):
    manifest: Manifest
    members: list[nn.Module]
    held_out: Batches
    band_sets: list[Bands]
    lessons: tuple[Source, Recipe] | None = None
    """Where unlimited fresh stamps come from, which a screening network needs."""


def _committee(folder: Folder, settings: TrainSettings, client: Client | None) -> Bundle:
    recipe = settings.resolved()
    # A worker may have the GPU that this process lacks.
    device = resolve_device("auto" if client or settings.scheduler else settings.device)
    device = "cpu" if settings.device == "cpu" else device
    if settings.instrument:
        origin = origins.simulated(
            settings.instrument, recipe.stamps + recipe.held_out, recipe.seed
        )
        _check_memory(recipe, recipe.stamps, len(origin.about["instrument"]["bands"]))
    else:
        data = str(settings.data)
        origin = origins.given(data, settings.labels, survey=settings.survey, **settings.reading)
    made_by = {"stamps": origin.about, "committee": asdict(recipe)}
    mark = fingerprint(made_by)
    bundle = model_folder.finished(folder, mark)
    if bundle is None:
        with model_folder.working_in(folder, mark) as work:
            if isinstance(recipe, Recipe):
                trained = _in_rounds(folder, work, recipe, settings, origin, mark, device)
            else:
                trained = _independently(work, recipe, settings, origin, client)
        count = 1 if isinstance(recipe, Recipe) else recipe.members
        curves.write_curves(folder, [curves.read_curve(work, member) for member in range(count)])
        update = {"recipe": made_by | {"fingerprint": mark, "command": settings.command()}}
        bundle = _finish(folder, trained, update, device)
    cards.write_card(bundle)
    model_folder.tidy(folder)
    return bundle


def _in_rounds(
    folder: Folder,
    work: Folder,
    recipe: Recipe,
    settings: TrainSettings,
    origin: origins.Origin,
    mark: str,
    device: str,
) -> _Trained:
    lessons = None
    if settings.instrument and settings.instrument in INSTRUMENTS:
        material = from_simulator(settings.instrument, recipe, device)
        lessons = material.source, recipe
    else:
        material = from_labelled(origin.open(work), recipe)
    bands = material.manifest.bands
    _check_memory(recipe, recipe.stamps, len(bands))
    members = rounds.run_rounds(folder, work, recipe, material, mark, device)
    spec = Network(architecture=recipe.architecture, options=recipe.options(len(bands)))
    manifest = material.manifest.model_copy(update={"committee": (spec,) * recipe.members})
    return _Trained(manifest, members, material.held_out(), usual_band_sets(bands), lessons)


def _independently(
    work: Folder,
    recipe: MemberRecipe,
    settings: TrainSettings,
    origin: origins.Origin,
    client: Client | None,
) -> _Trained:
    labelled = origin.open(work)
    kept, trained = split(labelled, recipe)
    _check_memory(recipe, min(recipe.stamps, len(trained)), len(labelled.bands))
    members = train_members(labelled, recipe, work, settings, client)
    bands = labelled.bands
    designs = [design(recipe.architecture(i), len(bands), recipe) for i in range(recipe.members)]
    manifest = describe_set(labelled, len(trained), designs[0].preprocessing)
    manifest = manifest.model_copy(update={"committee": tuple(each.network for each in designs)})
    # Networks that never met a stamp without some band are judged in all the bands alone.
    lacks_bands = np.isnan(next(labelled.batches(kept))[0]).all((2, 3)).any()
    band_sets = usual_band_sets(bands) if lacks_bands else [bands]
    return _Trained(manifest, members, labelled.batches(kept), band_sets)


def _check_memory(recipe: Recipe | MemberRecipe, stamps: int, bands: int) -> None:
    scheme = recipe.preprocessing
    if isinstance(recipe, MemberRecipe):
        scheme = design(recipe.architecture(0), bands, recipe).preprocessing
    each = input_shape(SCHEMES[scheme], bands).numel() * torch.float16.itemsize
    needed_gb, total_gb = 1.4 * stamps * each / 1e9, psutil.virtual_memory().total / 1e9
    if needed_gb > total_gb:
        raise InputError(
            f"Holding {stamps:,} stamps needs {needed_gb:.0f} GB, and this machine has "
            f"{total_gb:.0f} GB. Give a smaller --stamps."
        )


def _finish(folder: Folder, trained: _Trained, update: dict[str, Any], device: str) -> Bundle:
    """Save the members with their held-out scores and, if it can be had, a screening network."""
    log.info("Scoring held-out stamps.")
    bands, screen = trained.manifest.bands, None
    committee = Committee(trained.members, SCHEMES[trained.manifest.preprocessing], device=device)
    scored = score_batches(committee, trained.held_out, bands, trained.band_sets)
    held_out = cards.held_out_arrays(*scored)
    if trained.lessons:
        log.info("Training the screening network.")
        null = held_out[null_key(bands)]
        screen = distilling.distil(committee, *trained.lessons, null, len(bands), device=device)
    if screen:
        spec = Network(architecture=distilling.ARCHITECTURE, options=distilling.OPTIONS)
        record = ScreenRecord(network=spec, cut=screen.cut, guards_above=screen.guards_above)
        update = update | {"screen": record}
    return save_bundle(
        folder.url,
        trained.manifest.model_copy(update=update),
        committee=trained.members,
        screen=[screen.network] if screen else None,
        held_out=held_out,
    )
