"""Train and calibrate an ensemble of radius networks for an instrument, on simulations alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lensfinder_core.nets.regressor import Regressor
from lensfinder_core.nets.regressor_rings import RingNet
from lensfinder_core.radii.calibration import calibrate
from lensfinder_core.radii.estimator import RadiusEstimator
from lensfinder_core.radii.examples import example_features, radius_examples
from lensfinder_core.radii.prediction import predict
from lensfinder_core.radii.training import LabelledFeatures, RadiusSchedule, train_network
from lensfinder_core.sim.instruments import Instrument

RADIUS_ARCHITECTURE = "rings"
# Each use of simulations has its own stream, far from the seeds that people type.
TRAINING_STREAM, CALIBRATION_STREAM = 810_000, 820_000
ADAPTATION_STREAM, EVALUATION_STREAM = 830_000, 840_000


@dataclass(frozen=True)
class RadiusRecipe:
    """Each of the `members` takes `steps` batches of 64 from the same `stamps` simulations."""

    members: int = 3
    stamps: int = 100_000
    steps: int = 6000
    held_out: int = 6000
    seed: int = 0


def network_options(instrument: Instrument) -> dict[str, Any]:
    """A polar grid to suit the PSF: one that is over two pixels wide needs fewer cells."""
    scale = instrument.pixel_scale_arcsec
    shared = {
        "bands": len(instrument.bands),
        "pixel_scale_arcsec": scale,
        "reach_px": min(12, max(3, round(0.9 / scale))),
    }
    if instrument.psf_fwhm_arcsec[0] > 2 * scale:
        return {**shared, "rings": 38, "step_px": 1.25, "angles": 32}
    return {**shared, "rings": 40, "step_px": 1.0, "angles": 64}


def trained_range_arcsec(instrument: Instrument) -> tuple[float, float]:
    """The outer image of a wider lens often lies beyond the polar grid.

    Simulated radii go past both ends, so that a radius outside the range is seen to be.
    """
    options = network_options(instrument)
    outermost = options["rings"] * options["step_px"] * instrument.pixel_scale_arcsec
    return max(0.45, 1.2 * instrument.psf_fwhm_arcsec[0]), round(0.7 * outermost, 2)


def train_ensemble(
    instrument: Instrument,
    recipe: RadiusRecipe,
    *,
    device: str = "cpu",
    log: Callable[[str], None] = lambda line: None,
) -> RadiusEstimator:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        networks = [RingNet(**network_options(instrument)) for _ in range(recipe.members)]
    spare = max(1, min(1000, recipe.stamps // 10))
    seed = TRAINING_STREAM + 2 * recipe.seed
    examples = _guess_for_non_lenses(
        simulated_features(networks[0], instrument, recipe.stamps, seed, device)
    )
    log(f"simulated {len(examples):,} stamps for the radius networks")
    for index, network in enumerate(networks):
        schedule = RadiusSchedule(
            recipe.steps, 64, 4e-3, 0.05, beta=0.0, checkpoints=2, seed=seed + index
        )
        loss = train_network(network, examples[spare:], examples[:spare], schedule, device=device)
        log(f"radius network {index + 1} of {len(networks)}: validation NLL {loss:.3f}")
    del examples
    return calibrated(networks, instrument, recipe, device)


def calibrated(
    networks: Sequence[Regressor], instrument: Instrument, recipe: RadiusRecipe, device: str = "cpu"
) -> RadiusEstimator:
    seed = CALIBRATION_STREAM + 2 * recipe.seed
    held_out = simulated_features(networks[0], instrument, recipe.held_out, seed, device)
    truth = held_out.theta_e_arcsec.double().numpy()
    features = held_out.features.cpu()
    found = predict(networks, features)
    calibration = calibrate(features, found, truth, trained_range_arcsec(instrument))
    return RadiusEstimator(networks, calibration.to_json())


def simulated_features(
    network: Regressor, instrument: Instrument, count: int, seed: int, device: str = "cpu"
) -> LabelledFeatures:
    batches = radius_examples(instrument, count, seed=seed, device=device)
    return example_features(network, batches, count)


def _guess_for_non_lenses(examples: LabelledFeatures) -> LabelledFeatures:
    """Give each non-lens some lens's radius: where there is no ring, any radius is as likely."""
    radii = examples.theta_e_arcsec.clone()
    known, unknown = radii[radii.isfinite()], radii.isnan()
    radii[unknown] = known[torch.arange(int(unknown.sum())) % len(known)]
    return LabelledFeatures(examples.features, radii)
