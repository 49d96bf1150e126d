"""Give a bundle its Einstein-radius networks, and adapt them to a survey."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from torch import Tensor

from lensfinder.bundles.bundle import Bundle, Network, save_bundle
from lensfinder.errors import InputError
from lensfinder.io.files import Location
from lensfinder_core.radii import RadiusEstimator, recipe
from lensfinder_core.radii.adaptation import FEWEST_RINGS, SCHEDULE, Adaptation, adapt_radii
from lensfinder_core.radii.examples import example_features, radius_examples
from lensfinder_core.radii.prediction import stamp_features
from lensfinder_core.radii.recipe import RadiusRecipe
from lensfinder_core.radii.training import LabelledFeatures
from lensfinder_core.sim.instruments import Instrument

SHIPPED_RECIPES = {
    "space": RadiusRecipe(members=3, stamps=80_000, steps=4000, held_out=6000),
    "ground": RadiusRecipe(members=3, stamps=60_000, steps=3500, held_out=5000),
}
MOST_CANDIDATES = 2000


def add_regressors(
    bundle: Bundle,
    instrument: Instrument,
    plan: RadiusRecipe,
    *,
    out: Location | None = None,
    device: str = "cpu",
    log: Callable[[str], None] = lambda line: None,
) -> Bundle:
    """Train radius networks on simulations of `instrument`, and store them beside the committee."""
    manifest = bundle.manifest
    simulated = (instrument.bands, instrument.pixel_scale_arcsec)
    if simulated != (manifest.bands[: len(instrument.bands)], manifest.pixel_scale_arcsec):
        raise InputError(
            f"{bundle.folder} has the bands and pixel scale "
            f"{(manifest.bands, manifest.pixel_scale_arcsec)}, and the simulation {simulated}."
        )
    estimator = recipe.train_ensemble(instrument, plan, device=device, log=log)
    return store_regressors(bundle, estimator, instrument, plan, out=out)


def store_regressors(
    bundle: Bundle,
    estimator: RadiusEstimator,
    instrument: Instrument,
    plan: RadiusRecipe,
    *,
    out: Location | None = None,
) -> Bundle:
    spec = Network(
        architecture=recipe.RADIUS_ARCHITECTURE, options=recipe.network_options(instrument)
    )
    made_by = {"regressors": {**asdict(plan), "instrument": asdict(instrument)}}
    update = {
        "regressors": (spec,) * len(estimator.networks),
        "radius_calibration": estimator.calibration.to_json(),
        "recipe": bundle.manifest.recipe | made_by,
    }
    manifest = bundle.manifest.model_copy(update=update)
    location = bundle.folder.url if out is None else out
    return save_bundle(location, manifest, regressors=estimator.networks, base=bundle)


def load_estimator(bundle: Bundle, device: str = "cpu") -> RadiusEstimator:
    if not bundle.manifest.regressors:
        raise InputError(f"The model {bundle.folder} has no Einstein-radius networks.")
    calibration = bundle.manifest.radius_calibration
    return RadiusEstimator(bundle.networks("regressors"), calibration, device)


def simulated_instrument(bundle: Bundle) -> Instrument:
    """The conditions that the bundle's radius networks were trained on."""
    stored = bundle.manifest.recipe["regressors"]["instrument"]
    return TypeAdapter(Instrument).validate_python(stored)


def adapt_regressors(
    bundle: Bundle,
    candidates: NDArray[np.float32],
    *,
    painted: tuple[NDArray[np.float32], NDArray[np.floating]] | None = None,
    simulations: int = 2000,
    steps: int = SCHEDULE.steps,
    seed: int = 0,
    device: str = "cpu",
) -> Adaptation:
    """Adapt to the first `MOST_CANDIDATES` unlabelled stamps, which are in the model's bands.

    `painted` holds stamps of lenses painted onto the survey, and their radii in arcsec. They are
    not trained on, but let the guard judge the result on the survey's own pixels.
    """
    estimator = load_estimator(bundle, device)
    if len(candidates) < FEWEST_RINGS:
        reason = f"there are {len(candidates)} candidates, and adapting needs {FEWEST_RINGS}"
        return Adaptation(False, reason, estimator)
    network, instrument = estimator.networks[0], simulated_instrument(bundle)
    candidates = candidates[:MOST_CANDIDATES]
    stream = recipe.ADAPTATION_STREAM + 4 * seed
    source = lenses_in_the_bands_of(candidates, instrument, simulations, stream)
    known = None
    if painted is not None and len(painted[0]):
        known = LabelledFeatures(
            stamp_features(network, painted[0]), torch.tensor(painted[1]).float()
        )
    return adapt_radii(
        estimator,
        stamp_features(network, candidates, torch.float16),
        example_features(network, source, simulations),
        recipe.simulated_features(network, instrument, simulations, stream + 2),
        painted=known,
        schedule=replace(SCHEDULE, steps=steps, seed=seed),
    )


def lenses_in_the_bands_of(
    stamps: NDArray[np.float32], instrument: Instrument, count: int, seed: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """The lenses among `count` simulations that lack the same bands as `stamps` do.

    Otherwise the two sets would differ in that more than in anything else.
    """
    absent, rng = np.isnan(stamps).all(axis=(2, 3)), np.random.default_rng(seed)
    last = len(instrument.bands) - 1
    absent = np.column_stack([absent[:, :last], absent[:, last:].all(axis=1)])
    for pixels, radii in radius_examples(replace(instrument, drops_bands=False), count, seed=seed):
        pixels[torch.from_numpy(rng.choice(absent, len(pixels)))] = torch.nan
        yield pixels[radii.isfinite()], radii[radii.isfinite()]
