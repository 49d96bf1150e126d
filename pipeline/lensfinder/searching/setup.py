"""Settle what a search will do, from the names of its files and the headers of one tile."""

import logging
import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from lensfinder.bundles.bundle import SHIPPED, Bundle, canonical, load_bundle
from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import InputError, redact, redact_values
from lensfinder.execution.local_cluster import local_cores
from lensfinder.io.files import Folder, fingerprint, safe_name
from lensfinder.searching import BLOCK_PX
from lensfinder.searching.planning import Planner, bands_for, describe_choice, first_usable
from lensfinder.searching.settings import SearchSettings
from lensfinder.searching.sizing import SearchSize
from lensfinder.searching.tasks import SearchJob
from lensfinder.selection.nulls import DEFAULT_RATES, check_inputs
from lensfinder.storage.records import RUN_RECORD, ModelRecord, RunRecord
from lensfinder.storage.remembered import RankSettings, recall
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.stamp_store import COMPACT_SHARE
from lensfinder.surveys.areas.cuts import AreaCuts
from lensfinder.surveys.images.file_names import FITS_SUFFIX
from lensfinder.surveys.images.tiles import FileGroup, Tile
from lensfinder.surveys.survey import Survey, load_survey

# At looser rates than the screen is cut for, it would stop objects that should pass.
LOOSEST_SCREENED_RATE = max(DEFAULT_RATES)
LIBRARIES = ("lensfinder", "torch", "numpy", "astropy", "sep", "zarr")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchSetup:
    survey: Survey
    planner: Planner
    job: SearchJob
    record: RunRecord
    ranking: RankSettings
    size: SearchSize
    tiny: bool
    area_files: dict[str, bytes]
    """What the run must hold for `--mask` and `--within`."""

    def disk_bytes(self, objects: int | None = None) -> float:
        """What the stamps will take, for this many objects or for those likely to be detected."""
        share = {"all": 1.0, "compact": COMPACT_SHARE}.get(self.job.keep, self.job.keep_fraction)
        tile = self.size.of_tile(objects)
        if objects is not None:
            return share * tile.disk_bytes
        # Cuts remove most detections, by an amount that no header tells.
        options = self.survey.options
        share *= 0.1 if options.cuts_on_mag or options.cuts_on_size else 1.0
        return share * tile.disk_bytes * self.size.tiles


def set_up(settings: SearchSettings, asked: RankSettings, *, local: bool = False) -> SearchSetup:
    """The job's model is still where it was found, and not yet the run's copy."""
    if settings.until == "stamps" and settings.keep == "candidates":
        raise InputError("--until stamps leaves nothing unless it keeps them: use --keep all.")
    folder = Folder(settings.out)
    earlier = RunFolder.open(folder.url) if folder.exists(RUN_RECORD) else None
    ranking = recall(folder, asked)
    survey = load_survey(
        settings.inputs, survey=settings.survey, catalog=settings.catalog, **settings.reading
    )
    group, tile, origin, bundle = _first_and_model(survey, settings.model, earlier)
    if earlier and not settings.model:
        settings = settings.model_copy(update={"model": earlier.record.settings.get("model")})
    size = SearchSize(survey, group, tile, bands_for(tile, bundle.manifest))
    tiny, inline = size.is_tiny(), size.needs_no_workers()
    block_px = settings.block_px or (earlier and earlier.record.settings.get("block_px"))
    if not block_px and local and not (earlier or inline):
        block_px = size.block_px(settings.workers or local_cores())
    block_px = block_px or BLOCK_PX
    device = size.device() if local and settings.device == "auto" else settings.device
    settings = settings.model_copy(update={"block_px": block_px, "device": device})
    loosest = max(ranking.fpr or DEFAULT_RATES)
    # A looser rate that `rank` was given does not make a resumed search score everything again.
    as_before = earlier is not None and earlier.record.screened and not asked.fpr
    screen = settings.screen and not tiny and (loosest <= LOOSEST_SCREENED_RATE or as_before)
    model = Scorer.of(bundle.folder.url, device=settings.device, exact=tiny, screen=screen)
    screening = filter(None, [model.screen_fingerprint])
    areas, area_files = AreaCuts.read(survey.masks, survey.regions)
    planner = Planner(survey.options, bundle.manifest, block_px, survey.catalog_fingerprint, areas)
    job = SearchJob(
        run=folder,
        model=model,
        scoring=fingerprint(
            model.fingerprint, bundle.manifest.checksums.get("trained_on"), *screening
        ),
        score=settings.until != "stamps",
        keep=settings.keep,
        # Twice the loosest rate, because candidates are not spread evenly over the units.
        keep_fraction=min(1.0, 2 * loosest),
    )
    record = RunRecord(
        versions={name: version(name) for name in LIBRARIES}
        | {"python": platform.python_version()},
        settings=_recorded(settings, ranking, survey),
        model=ModelRecord(
            location=redact(canonical(origin)),
            fingerprint=model.fingerprint,
            manifest=bundle.manifest,
        ),
        bands=tuple(size.choice.used),
        notes=describe_choice(bundle.manifest, size.choice) + _ignored(survey),
        groups={safe_name(group.name): planner.fingerprint(group) for group in survey.groups},
        scoring=job.scoring,
        screened=bool(model.screen_fingerprint),
    )
    check_inputs(ranking, record)
    if earlier and earlier.record.model.fingerprint != model.fingerprint:
        log.warning("Other weights scored %s before, so all its objects are scored again.", folder)
    return SearchSetup(survey, planner, job, record, ranking, size, inline, area_files)


def _first_and_model(
    survey: Survey, named: str | None, earlier: RunFolder | None
) -> tuple[FileGroup, Tile, str, Bundle]:
    """A run keeps its model, unless another is named or it chose one for images of another kind."""
    if named or not earlier:
        return first_usable(survey, named)
    origin = earlier.record.model.location
    if not earlier.record.settings.get("model"):
        chosen = first_usable(survey, None)
        if chosen[2] != origin:
            return chosen
    if origin in SHIPPED:
        bundle = earlier.find_bundle() or load_bundle(origin)
        if bundle.fingerprint() != load_bundle(origin).fingerprint():
            log.info("The run keeps its earlier %s. `--model %s` rescores it.", origin, origin)
    else:
        bundle = earlier.bundle()
    group, tile, _, bundle = first_usable(survey, bundle.folder.url)
    return group, tile, origin, bundle


def _ignored(survey: Survey) -> tuple[str, ...]:
    files = [file for file in survey.ignored if FITS_SUFFIX.search(file.url)]
    if not files:
        return ()
    return (
        f"FITS files left out: {len(files):,}, such as {redact(files[0].url)} ({files[0].reason}). "
        "`lensfinder inspect` lists them.",
    )


def _recorded(settings: SearchSettings, ranking: RankSettings, survey: Survey) -> dict[str, Any]:
    """The settings as they were resolved, without credentials."""
    resolved = {
        "inputs": survey.sources.inputs,
        "catalog": ", ".join(map(redact, survey.sources.catalog)) or None,
        "reading": survey.options.model_dump(mode="json", exclude_none=True),
    } | {key: urls for key, urls in (("mask", survey.masks), ("within", survey.regions)) if urls}
    everything = (
        settings.model_dump(mode="json") | ranking.stored().model_dump(mode="json") | resolved
    )
    return dict(redact_values(everything))
