"""Settle what a search will do, from the names of its files and the headers of one tile."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from lensfinder.errors import InputError, redact, redact_values
from lensfinder.execution.models import Model
from lensfinder.execution.planning import Planner, bands_for, describe_choice, first_usable
from lensfinder.execution.settings import SearchSettings
from lensfinder.execution.tasks import Job
from lensfinder.selection.nulls import DEFAULT_RATES, check_inputs
from lensfinder.storage.bundles import canonical
from lensfinder.storage.files import Folder, fingerprint, resolve, safe_name
from lensfinder.storage.rankings import RankSettings
from lensfinder.storage.records import ModelRecord, RunRecord
from lensfinder.surveys import BandChoice, FileGroup, Survey, Tile, estimate, load_survey
from lensfinder.surveys.images.file_names import FITS_SUFFIX

# Below these, starting workers takes longer than the work.
TINY_PIXELS = 20e6
TINY_CATALOG_BYTES = 200e3
TINY_GROUPS = 50
# At looser rates than the screen is cut for, it would stop objects that should pass.
LOOSEST_SCREENED_RATE = max(DEFAULT_RATES)
LIBRARIES = ("lensfinder", "torch", "numpy", "astropy", "sep", "zarr")


@dataclass(frozen=True)
class Prepared:
    survey: Survey
    planner: Planner
    job: Job
    record: RunRecord
    first: _FirstTile
    tiny: bool

    def disk_bytes(self, objects: int | None = None) -> float:
        """What the stamps will take, for this many objects or for those likely to be detected."""
        share = 1.0 if self.job.keep == "all" else self.job.keep_fraction
        tile = estimate(self.first.tile, self.first.choice, objects=objects)
        if objects is not None:
            return share * tile.disk_bytes
        # Cuts remove most detections, by an amount that no header tells.
        options = self.survey.options
        share *= 0.1 if options.cuts_on_mag or options.cuts_on_size else 1.0
        return share * tile.disk_bytes * self.first.times_in(self.survey)


@dataclass(frozen=True)
class _FirstTile:
    group: FileGroup
    tile: Tile
    choice: BandChoice

    def times_in(self, survey: Survey) -> float:
        """How many such tiles the survey comes to. A nearly empty one may compress to nothing."""
        by_size = sum(group.size_bytes for group in survey.groups) / max(self.group.size_bytes, 1)
        return min(by_size, len(survey.groups))


def prepare(settings: SearchSettings, ranking: RankSettings) -> Prepared:
    if settings.until == "stamps" and settings.keep != "all":
        raise InputError("--until stamps leaves nothing unless it keeps them: use --keep all.")
    check_inputs(ranking)
    if settings.model and redact(settings.model) != settings.model:
        raise InputError(
            f"--model {redact(settings.model)} has credentials in its URL. A run needs its model "
            "again, and stores none. Put the password in ~/.netrc, or copy the model."
        )
    survey = load_survey(
        settings.inputs, survey=settings.survey, catalog=settings.catalog, **settings.reading
    )
    group, tile, location, bundle = first_usable(survey, settings.model)
    first = _FirstTile(group, tile, bands_for(tile, bundle.manifest))
    tiny = _is_tiny(survey, first)
    loosest = max(ranking.fpr or DEFAULT_RATES)
    screen = settings.screen and not tiny and loosest <= LOOSEST_SCREENED_RATE
    model = Model.of(canonical(location), device=settings.device, exact=tiny, screen=screen)
    screening = filter(None, [model.screen_fingerprint])
    planner = Planner(
        survey.options, bundle.manifest, settings.block_px, survey.catalog_fingerprint
    )
    job = Job(
        run=Folder(settings.out),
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
            location=redact(model.location), fingerprint=model.fingerprint, manifest=bundle.manifest
        ),
        bands=tuple(first.choice.used),
        notes=describe_choice(bundle.manifest, first.choice) + _ignored(survey),
        groups={safe_name(group.name): planner.fingerprint(group) for group in survey.groups},
        scoring=job.scoring,
        screened=bool(model.screen_fingerprint),
    )
    return Prepared(survey, planner, job, record, first, tiny and len(survey.groups) <= TINY_GROUPS)


def _ignored(survey: Survey) -> tuple[str, ...]:
    files = [file for file in survey.ignored if FITS_SUFFIX.search(file.url)]
    if not files:
        return ()
    return (
        f"FITS files left out: {len(files):,}, such as {redact(files[0].url)} ({files[0].reason}). "
        "`lensfinder inspect` lists them.",
    )


def _is_tiny(survey: Survey, first: _FirstTile) -> bool:
    pixels = estimate(first.tile, first.choice).pixels * first.times_in(survey)
    if max(pixels, sum(group.size_bytes for group in survey.groups) / 8) > TINY_PIXELS:
        return False
    catalog_bytes = sum(fs.size(path) or 0 for fs, path in map(resolve, survey.catalogs))
    return bool(catalog_bytes <= TINY_CATALOG_BYTES)


def _recorded(settings: SearchSettings, ranking: RankSettings, survey: Survey) -> dict[str, Any]:
    """The settings as they were resolved, without credentials."""
    resolved = {
        "inputs": survey.sources.inputs,
        "catalog": ", ".join(map(redact, survey.sources.catalog)) or None,
        "reading": survey.options.model_dump(mode="json", exclude_none=True),
    }
    everything = settings.model_dump(mode="json") | ranking.model_dump(mode="json") | resolved
    return dict(redact_values(everything))
