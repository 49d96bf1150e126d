"""The stages of `train`: the members, their held-out scores, a screen, and the radius networks."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import psutil
import torch
from torch import nn

from lensfinder.bundles import architectures
from lensfinder.bundles.bundle import (
    Bundle,
    Manifest,
    Network,
    ScreenRecord,
    load_bundle,
    null_key,
    save_bundle,
)
from lensfinder.errors import InputError
from lensfinder.execution.clusters import resolve_device
from lensfinder.io.files import Folder, fingerprint
from lensfinder.io.outputs import Outputs
from lensfinder.training import cards, curves, model_folder, pending_sets, regressors
from lensfinder.training.committee import train_members
from lensfinder.training.datasets import Dataset, SimulatedStamps, StoredStamps
from lensfinder.training.designs import Design, continued_design, new_design, simulated_design
from lensfinder.training.galaxy_pictures import GalaxyFiles
from lensfinder.training.member import TrainingJob
from lensfinder.training.settings import TrainSettings
from lensfinder_core.committee import Committee
from lensfinder_core.schemes import SCHEMES, input_shape
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import KINDS
from lensfinder_core.training import distillation
from lensfinder_core.training.curriculum import TRAINING_INSTRUMENTS
from lensfinder_core.training.held_out import score_batches, usual_band_sets
from lensfinder_core.training.recipes import Recipe

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


def train_bundle(outputs: Outputs, settings: TrainSettings, client: Client | None) -> None:
    # A worker may have the GPU that this process lacks.
    elsewhere = (client or settings.scheduler) and settings.device != "cpu"
    device = resolve_device("auto" if elsewhere else settings.device)
    name, only = settings.instrument, settings.radii == "only"
    bundle = (
        load_bundle(outputs.folder.url) if only else _committee(outputs, settings, client, device)
    )
    lacks_radii = settings.radii != "without" and not bundle.manifest.regressors
    if name in INSTRUMENTS and (only or lacks_radii):
        plan = regressors.SHIPPED_RECIPES[name]
        regressors.add_regressors(bundle, INSTRUMENTS[name], plan, device=device, log=log.info)


def _committee(
    outputs: Outputs, settings: TrainSettings, client: Client | None, device: str
) -> Bundle:
    recipe = settings.resolved(on_gpu="cuda" in (device, settings.device))
    start = load_bundle(settings.start) if settings.start else None
    about, open_dataset = _stamps(settings, recipe, start.manifest.bands if start else ())
    made_by = {"stamps": about, "committee": asdict(recipe)}
    if start:
        made_by["start"] = {"name": start.manifest.name, "weights": start.fingerprint()}
    mark = fingerprint(made_by)
    if bundle := model_folder.finished(outputs, mark):
        return bundle
    inputs = [settings.data, settings.labels, f"{start.folder.url}/" if start else None]
    with model_folder.working_in(outputs, mark, inputs) as work:
        dataset = open_dataset(work)
        bands = dataset.bands
        design = _design(dataset, start)
        held = min(recipe.stamps, dataset.training_stamps())
        _require_memory(held, len(bands), design.preprocessing)
        own = architectures.own_among(spec.architecture for spec in design.members)
        job = TrainingJob(dataset, design, work, settings.device, own, settings.start)
        members = train_members(job, settings, client)
        curves.write_curves(outputs.folder, [curves.read_curve(work, i) for i in range(job.shared)])
        manifest = Manifest(
            **dataset.manifest_fields(),
            bands=bands,
            preprocessing=design.preprocessing,
            committee=design.members,
            kinds=_kinds(dataset, design),
            recipe=made_by | {"fingerprint": mark, "command": settings.command()},
        )
        bundle = _save(outputs.folder, manifest, members, dataset, device)
        cards.write_card(bundle)
    return bundle


def _design(dataset: Dataset, start: Bundle | None) -> Design:
    if isinstance(dataset, SimulatedStamps):
        return simulated_design(dataset.recipe, dataset.name, start)
    if start:
        return continued_design(start, dataset.recipe, dataset.bands)
    return new_design(dataset.recipe, len(dataset.bands))


def _kinds(dataset: Dataset, design: Design) -> tuple[str, ...]:
    polar = all(spec.architecture == "polar" for spec in design.members)
    return KINDS if polar and isinstance(dataset, SimulatedStamps) else ()


def _stamps(
    settings: TrainSettings, recipe: Recipe, known_bands: tuple[str, ...]
) -> tuple[dict[str, Any], Callable[[Folder], Dataset]]:
    """What the manifest says of the stamps, and what opens them, given a folder to copy them to.

    A stored set that has only some of `known_bands` is read as if the rest were masked.
    """
    name = settings.instrument
    if name:
        # Before they are simulated.
        _require_memory(recipe.stamps, 1, new_design(recipe, 1).preprocessing)
    if name in INSTRUMENTS and recipe.epochs is None:
        about = {"source": "simulator", "instrument": asdict(TRAINING_INSTRUMENTS[name])}
        if not settings.galaxies:
            return about, lambda _: SimulatedStamps(name, recipe)
        files = GalaxyFiles.find(settings.galaxies)
        about["galaxies"] = {"count": files.count, "fingerprint": files.fingerprint}
        return about, lambda work: SimulatedStamps(name, recipe, files.stored_in(work))
    if name:
        pending = pending_sets.from_simulator(name, recipe.stamps + recipe.held_out, recipe.seed)
    else:
        data = str(settings.data)
        pending = pending_sets.from_files(
            data, settings.labels, survey=settings.survey, **settings.reading
        )

    def opened(work: Folder) -> Dataset:
        labelled = pending.open(work)
        fits = {band.lower() for band in labelled.bands} <= {band.lower() for band in known_bands}
        bands = known_bands if fits else labelled.bands
        return StoredStamps(labelled.folder.url, labelled.bands, bands, recipe)

    return pending.about, opened


def _require_memory(stamps: int, bands: int, preprocessing: str) -> None:
    shape = input_shape(SCHEMES[preprocessing], bands)
    needed_gb = 1.4 * stamps * shape.numel() * torch.float16.itemsize / 1e9
    if needed_gb > (total_gb := psutil.virtual_memory().total / 1e9):
        raise InputError(
            f"Holding {stamps:,} stamps needs {needed_gb:.0f} GB, and this machine has "
            f"{total_gb:.0f} GB. Give a smaller --stamps."
        )


def _save(
    folder: Folder, manifest: Manifest, members: list[nn.Module], dataset: Dataset, device: str
) -> Bundle:
    """Save the members with their held-out scores and, given endless stamps, a screen."""
    log.info("Scoring held-out stamps.")
    bands, recipe, screen = manifest.bands, dataset.recipe, None
    committee = Committee(members, SCHEMES[manifest.preprocessing], device=device)
    # Networks that never met a stamp without some band are judged in all the bands alone.
    band_sets = usual_band_sets(bands) if dataset.lacks_bands() else [bands]
    scores, truth = score_batches(committee, dataset.held_out(device), bands, band_sets)
    held_out = cards.held_out_arrays(scores, truth)
    if isinstance(dataset, SimulatedStamps):
        log.info("Training the screen.")
        source, null = dataset.screen_source(device), held_out[null_key(bands)]
        screen = distillation.distil(committee, source, recipe, null, device=device)
    if screen:
        specs = [
            Network(architecture=d.architecture, options=d.options) for d in distillation.DESIGNS
        ]
        record = ScreenRecord.of(specs, screen.cuts, screen.guards_above)
        manifest = manifest.model_copy(update={"screen": record})
    networks = screen.networks if screen else None
    return save_bundle(folder.url, manifest, committee=members, screen=networks, held_out=held_out)
