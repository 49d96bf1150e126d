"""The `completeness` verb: how many simulated lenses a run's search would have found."""

from __future__ import annotations

import functools
import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pydantic import Field

from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import InputError
from lensfinder.execution.clusters import Device, open_runner
from lensfinder.execution.runners import Runner
from lensfinder.faults import storage_faults
from lensfinder.io.files import Location
from lensfinder.records import Options
from lensfinder.reports.completeness import write_completeness
from lensfinder.reports.writing import write_report
from lensfinder.simulation.injecting import Injection, inject
from lensfinder.simulation.observing import median_psfs, no_stars
from lensfinder.simulation.sites import Patch, plan_patches
from lensfinder.storage.injections import write_injections
from lensfinder.storage.lock import locked
from lensfinder.storage.model_copies import copy_model
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import REPORT_FILES, run_outputs
from lensfinder_core.sim.injection import UNSEEN_SEED

if TYPE_CHECKING:
    from astropy.table import Table
    from distributed import Client

# With fewer, starting workers takes longer than the work.
PATCHES_FOR_WORKERS = 24

log = logging.getLogger(__name__)


class _Options(Options):
    count: int = Field(ge=1, le=1_000_000)
    psf_fwhm: float | None = Field(ge=0.02, le=5)
    seed: int = Field(ge=0, lt=UNSEEN_SEED)
    workers: int | None = Field(ge=1)


def completeness(
    run: Location,
    *,
    count: int = 1000,
    psf_fwhm: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    client: Client | None = None,
    overwrite: bool = False,
) -> Table:
    """Inject lenses into the run's tiles, in memory, and return the share found at each threshold.

    It writes `RUN/completeness/` and refreshes the report. The options are those of
    `lensfinder completeness --help`; `client` is a Dask client to use instead of a new cluster.
    """
    _Options.checked(count=count, psf_fwhm=psf_fwhm, seed=seed, workers=workers)
    run = RunFolder.open(run)
    with storage_faults(), locked(run.folder):
        read_selection(run)
        outputs = run_outputs(run.folder, overwrite)
        outputs.check(REPORT_FILES)
        copy = copy_model(run.bundle(), run.folder)
        model = Scorer.of(copy.folder.url, device=device, screen=run.record.screened)
        test = Injection(model, run.record.listed is not None, seed, psf_fwhm)
        patches = list(plan_patches(run, count, seed))
        with open_runner(
            workers=workers,
            device=device,
            scheduler=scheduler,
            client=client,
            tiny=len(patches) < PATCHES_FOR_WORKERS,
        ) as runner:
            lenses = _inject_all(runner, patches, test)
        _log_conditions(lenses)
        write_injections(run, lenses)
        table = write_completeness(run, outputs)
        write_report(run, overwrite=overwrite)
        return table


def _inject_all(runner: Runner, patches: list[Patch], test: Injection) -> pa.Table:
    """Patches with too few stars wait for the others, and take their median PSF."""
    done = list(runner.map(functools.partial(inject, test=test), patches, prefer="gpu"))
    if waiting := [result.patch for result in done if result.lenses is None]:
        if not (fallback := median_psfs([result.psfs for result in done])):
            raise no_stars(min(patch.layout.tile.name for patch in waiting))
        task = functools.partial(inject, test=replace(test, fallback=fallback))
        done += runner.map(task, waiting, prefer="gpu")
    if not (tables := [table for result in done for table in result.lenses or []]):
        raise InputError("Every lens fell on masked pixels. Give a larger --count.")
    return pa.concat_tables(tables).sort_by("number")


def _log_conditions(lenses: pa.Table) -> None:
    fwhm = lenses["psf_fwhm_arcsec"].to_numpy()
    log.info('Injected with a PSF of %.2f" to %.2f" FWHM.', fwhm.min(), fwhm.max())
    if np.isnan(lenses["lens_mag"].to_numpy()).any():
        log.warning(
            "The images have no usable zero point, so lenses are as bright against the noise as "
            "in a survey of typical depth. Search with --zero-point for true magnitudes."
        )
