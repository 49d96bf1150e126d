"""Adapt an ensemble to unlabelled candidates with MMD, and refuse the result if it is worse.

MMD makes the candidates' embeddings look like those of the simulations, whatever the candidates
are. If they are not lenses, or have other radii, it bends the network until they seem to be and
to have the simulated radii. Each step below closes one way to that failure.
"""

import copy
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from lensfinder_core.cutting import Floats
from lensfinder_core.nets.regressor import Regressor
from lensfinder_core.radii.calibration import calibrate
from lensfinder_core.radii.estimator import RadiusEstimator
from lensfinder_core.radii.metrics import radius_metrics
from lensfinder_core.radii.prediction import Prediction, predict
from lensfinder_core.radii.training import LabelledFeatures, RadiusSchedule, train_network

FEWEST_RINGS = 32
SCHEDULE = RadiusSchedule(120, 32, 1e-4, beta=0.0, checkpoints=1, freeze_statistics=True)
# A stamp shows a ring if the ensemble places it to within this share of its radius.
_RING_WIDTH = 0.1
# What the guard lets pass: a relative rise in the error on simulations, which a gain on the survey
# may cost; a rise in the share of outliers; and a shift of radii that nothing vouches for.
_ERROR_GROWTH = 0.05
_OUTLIER_GROWTH = 0.005
_SHIFT = 0.02


@dataclass(frozen=True)
class Adaptation:
    """`estimator` is the adapted one if `accepted`, and otherwise the one that was given."""

    accepted: bool
    reason: str
    estimator: RadiusEstimator
    figures: dict[str, float] = field(default_factory=dict)


def adapt_radii(
    estimator: RadiusEstimator,
    candidates: Tensor,
    source: LabelledFeatures,
    held_out: LabelledFeatures,
    *,
    painted: LabelledFeatures | None = None,
    schedule: RadiusSchedule = SCHEDULE,
) -> Adaptation:
    """All images are given as their `stamp_features`.

    `source` holds simulated lenses in the candidates' bands, and `held_out` others, drawn as in
    training. `painted` holds lenses of known radius on the survey's own pixels, for the guard only.
    """
    networks, device = estimator.networks, estimator.device
    before, simulated = (predict(networks, x, device) for x in (candidates, source.features))
    rings = _shows_a_ring(before, estimator)
    share, expected = float(rings.mean()), float(_shows_a_ring(simulated, estimator).mean())
    figures = {"ring_share": share, "simulated_ring_share": expected}
    if rings.sum() < FEWEST_RINGS or share < expected / 2:
        reason = (
            f"only {rings.sum()} of {len(rings)} candidates show a ring; adapting needs "
            f"{FEWEST_RINGS}, and half the share ({expected:.0%}) of simulated lenses that do"
        )
        return Adaptation(False, reason, estimator, figures)

    weights = _matching_weights(simulated, before.theta_e_arcsec[rings], estimator)
    rng = np.random.default_rng(schedule.seed)
    matched = source[torch.from_numpy(rng.choice(len(source), len(source), p=weights))]
    adapted = _tuned(estimator, matched, candidates[torch.from_numpy(rings)], held_out, schedule)

    after = predict(adapted.networks, candidates, device)
    shift = np.median(after.theta_e_arcsec[rings] / before.theta_e_arcsec[rings]) - 1
    figures["radius_shift"] = float(shift)
    for name, known in (("simulated", held_out), ("painted", painted)):
        if known is not None:
            for when, each in (("before", estimator), ("after", adapted)):
                figures |= {f"{name}_{k}_{when}": v for k, v in _quality(each, known).items()}
    if objection := _objection(figures):
        return Adaptation(False, objection, estimator, figures)
    return Adaptation(True, f"adapted to {rings.sum()} candidates with a ring", adapted, figures)


def _shows_a_ring(found: Prediction, estimator: RadiusEstimator) -> np.ndarray:
    low, high = estimator.calibration.range_arcsec
    radius = found.theta_e_arcsec
    return np.asarray((found.core_arcsec < _RING_WIDTH * radius) & (radius > low) & (radius < high))


def _matching_weights(simulated: Prediction, radii: Floats, estimator: RadiusEstimator) -> Floats:
    """Chances that give the simulations the candidates' spread of predicted radii."""
    edges = np.geomspace(*estimator.calibration.range_arcsec, 9)[1:-1]
    bins = np.digitize(simulated.theta_e_arcsec, edges)
    rings = _shows_a_ring(simulated, estimator)
    wanted = np.bincount(np.digitize(radii, edges), minlength=8)
    weights = rings * (wanted / np.bincount(bins[rings], minlength=8).clip(min=1))[bins] + 1e-9
    return np.asarray(weights / weights.sum())


def _tuned(
    estimator: RadiusEstimator,
    source: LabelledFeatures,
    target: Tensor,
    held_out: LabelledFeatures,
    plan: RadiusSchedule,
) -> RadiusEstimator:
    networks: list[Regressor] = copy.deepcopy(estimator.networks)
    for index, network in enumerate(networks):
        own = replace(plan, seed=plan.seed + index)
        train_network(
            network, source, source[: plan.batch], own, target=target, device=estimator.device
        )
    truth = held_out.theta_e_arcsec.double().numpy()
    found = predict(networks, held_out.features)
    calibration = calibrate(held_out.features, found, truth, estimator.calibration.range_arcsec)
    return RadiusEstimator(networks, calibration.to_json(), estimator.device)


def _quality(estimator: RadiusEstimator, known: LabelledFeatures) -> dict[str, float]:
    """The mean relative error, capped to be steady; the fraction beyond three sigma; the NLL."""
    truth = known.theta_e_arcsec.numpy()
    found, lenses = predict(estimator.networks, known.features, estimator.device), truth > 0
    miss, sigma = (
        np.abs(found.theta_e_arcsec - truth),
        estimator.calibration.errors.sigma_arcsec(found),
    )
    return {
        "error": float(np.minimum(miss / truth, 0.15)[lenses].mean()),
        "outliers": float((miss > 3 * sigma)[lenses].mean()),
        "nll": radius_metrics(
            truth=truth[lenses], estimate=found.theta_e_arcsec[lenses], sigma=sigma[lenses]
        )["nll"],
    }


def _objection(figures: dict[str, float]) -> str | None:
    painted = "painted_error_before" in figures
    if not painted and not abs(figures["radius_shift"]) <= _SHIFT:
        return (
            f"the candidates' radii would move by {figures['radius_shift']:+.1%}, "
            "and there are no lenses of known radius to show that this is right"
        )
    for lenses, growth in [("painted", 0.0)] * painted + [("simulated", _ERROR_GROWTH)]:
        for name, words, factor, slack in (
            ("error", "error", 1 + growth, 0.0),
            ("outliers", "share beyond three sigma", 1.0, _OUTLIER_GROWTH),
        ):
            before, after = (figures[f"{lenses}_{name}_{when}"] for when in ("before", "after"))
            if not after <= before * factor + slack:
                return f"the {words} of {lenses} lenses would rise from {before:.2%} to {after:.2%}"
    # The survey's own pixels decide, where there are lenses on them.
    lenses = "painted" if painted else "simulated"
    before, after = (figures[f"{lenses}_nll_{when}"] for when in ("before", "after"))
    if not after <= before:
        return f"the NLL of {lenses} lenses would rise from {before:.2f} to {after:.2f}"
    return None
