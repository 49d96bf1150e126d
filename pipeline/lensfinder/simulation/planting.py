"""Stamps of lenses injected into a run's own sky, to be planted among those that people grade."""

import numpy as np

from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import InputError
from lensfinder.execution.runners import InlineRunner
from lensfinder.simulation.completeness import inject_all
from lensfinder.simulation.injecting import Injection
from lensfinder.simulation.sites import plan_patches
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.measuring import SurveyStamps, measure_noise
from lensfinder_core import STAMP_PX

TRIES_PER_LENS = 2


def plant(
    run: RunFolder, count: int, threshold: float, *, seed: int, psf_fwhm: float | None
) -> tuple[SurveyStamps, list[str]]:
    """The stamps and their tiles. Like the lenses among candidates, they pass `threshold`.

    If too few do, the best of the others make up the number.
    """
    model = Scorer.of(run.bundle().folder.url, device="cpu", exact=True)
    test = Injection(model, run.record.listed is not None, seed, psf_fwhm, keep_stamps=True)
    patches = list(plan_patches(run, TRIES_PER_LENS * count + 4, seed))
    lenses = inject_all(InlineRunner(), patches, test)
    lenses = lenses.filter(np.isfinite(lenses["score"].to_numpy()))
    if not len(lenses):
        raise InputError(f"No lens injected into {run.folder} was detected. Leave out --planted.")
    lenses = lenses.take(np.random.default_rng(seed).permutation(len(lenses)))
    shortfall = (threshold - lenses["score"].to_numpy()).clip(min=0)
    lenses = lenses.take(np.argsort(shortfall, kind="stable")[:count])
    pixels, wcs = (np.stack(lenses[name].to_numpy()) for name in ("pixels", "wcs"))
    pixels = pixels.reshape(len(lenses), -1, STAMP_PX, STAMP_PX)
    return SurveyStamps(pixels, measure_noise(pixels)[0], wcs), lenses["tile"].to_pylist()
