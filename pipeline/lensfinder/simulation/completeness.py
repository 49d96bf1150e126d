"""Inject lenses into all the chosen patches of a run."""

import functools
import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.execution.runners import Runner
from lensfinder.simulation.injecting import Injection, inject
from lensfinder.simulation.observing import median_psfs, no_stars
from lensfinder.simulation.sites import Patch

log = logging.getLogger(__name__)


def inject_all(runner: Runner, patches: list[Patch], test: Injection) -> pa.Table:
    """Patches with too few stars wait for the others, and take their median PSF."""
    done = list(runner.map(functools.partial(inject, test=test), patches, prefer="gpu"))
    if waiting := [result.patch for result in done if result.lenses is None]:
        if not (fallback := median_psfs([result.psfs for result in done])):
            raise no_stars(min(patch.layout.tile.name for patch in waiting))
        task = functools.partial(inject, test=replace(test, fallback=fallback))
        done += runner.map(task, waiting, prefer="gpu")
    if not (tables := [table for result in done for table in result.lenses or []]):
        raise InputError("Every lens fell on masked pixels. Give a larger --count.")
    lenses = pa.concat_tables(tables).sort_by("number")
    _log_conditions(lenses)
    return lenses


def _log_conditions(lenses: pa.Table) -> None:
    fwhm = lenses["psf_fwhm_arcsec"].to_numpy()
    log.info('Injected with a PSF of %.2f" to %.2f" FWHM.', fwhm.min(), fwhm.max())
    if np.isnan(lenses["lens_mag"].to_numpy()).any():
        log.warning(
            "The images have no usable zero point, so lenses are as bright against the noise as "
            "in a survey of typical depth. Search with --zero-point for true magnitudes."
        )
