"""What held-out simulations say of an ensemble: the size of its errors, and what it knows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from scipy import linalg, special
from torch import Tensor

from lensfinder_core.cutting import Floats
from lensfinder_core.preprocessing.radius_input import CHANNELS_PER_BAND
from lensfinder_core.radii.prediction import RADIUS_BATCH, Prediction

# Real lenses are not the isothermal ellipsoids that we simulate, and no simulation shows how much
# that matters. This share of the radius is an allowance for it, chosen and not fitted.
MODEL_ERROR = 0.02
# Where zones meet, as shares of the outermost ring. The small core tells a galaxy from a star.
_ZONE_EDGES = np.array([0.08, 0.25, 0.55])
_EMBEDDING_GROUPS = 8
_FAMILIAR_SHARE = 0.995
_ONE_SIGMA, _TWO_SIGMA = special.erf(np.array([1, 2]) / np.sqrt(2))


@dataclass(frozen=True)
class ErrorScale:
    """sigma = scale * core^(1 - tail_share) * tail^tail_share; see `Prediction` for the widths."""

    scale: float = 1.0
    tail_share: float = 0.0

    def sigma_arcsec(self, prediction: Prediction) -> Floats:
        ratio = prediction.tail_arcsec / prediction.core_arcsec
        return self.scale * prediction.core_arcsec * ratio**self.tail_share


def fit_error_scale(held_out: Prediction, truth_arcsec: Floats) -> ErrorScale:
    """Put 68.3% of held-out lenses within one sigma, and as near 95.4% as may be within two."""
    options = []
    for share in np.linspace(0, 1, 5):
        width = ErrorScale(1.0, share).sigma_arcsec(held_out)
        pulls = np.abs(held_out.theta_e_arcsec - truth_arcsec) / width
        scale = np.quantile(pulls, _ONE_SIGMA)
        options.append((abs(np.mean(pulls <= 2 * scale) - _TWO_SIGMA), float(share), float(scale)))
    _, best_share, best_scale = min(options)
    return ErrorScale(best_scale, best_share)


@dataclass(frozen=True)
class Calibration:
    """`typical` and `covariance` describe `summarise` of held-out stamps.

    A stamp further from them than `distance_limit` (Mahalanobis) is unlike the training data.
    """

    errors: ErrorScale
    model_error: float
    range_arcsec: tuple[float, float]
    typical: list[float]
    covariance: list[list[float]]
    distance_limit: float

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Calibration:
        low, high = stored["range_arcsec"]
        parsed = {"errors": ErrorScale(**stored["errors"]), "range_arcsec": (low, high)}
        return cls(**{**stored, **parsed})

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "range_arcsec": list(self.range_arcsec)}

    def is_unfamiliar(self, summary: Floats) -> Any:
        return _distance(summary, self.typical, self.covariance) > self.distance_limit


def calibrate(
    features: Tensor, held_out: Prediction, truth_arcsec: Floats, range_arcsec: tuple[float, float]
) -> Calibration:
    """Fit to simulations that the networks were not trained on. NaN marks a stamp with no lens."""
    low, high = range_arcsec
    # Chosen by the estimate, as a user's sample is: nobody knows which true radii are in range.
    radius = held_out.theta_e_arcsec
    usable = np.isfinite(truth_arcsec) & (radius >= low) & (radius <= high)
    errors = fit_error_scale(Prediction(*(part[usable] for part in held_out)), truth_arcsec[usable])
    summary = summarise(features, held_out)
    typical = summary.mean(axis=0).round(5).tolist()
    covariance = (np.cov(summary.T) + 1e-3 * np.eye(summary.shape[1])).round(6).tolist()
    limit = np.quantile(_distance(summary, typical, covariance), _FAMILIAR_SHARE)
    return Calibration(errors, MODEL_ERROR, range_arcsec, typical, covariance, float(limit))


def summarise(features: Tensor, prediction: Prediction) -> Floats:
    """A few numbers for each stamp: how it looks, and what the first network makes of it."""
    looks = np.concatenate([_looks(batch.float()) for batch in features.split(RADIUS_BATCH)])
    groups = prediction.embeddings[:, 0].reshape(len(looks), _EMBEDDING_GROUPS, -1).mean(axis=2)
    return np.concatenate([looks, groups], axis=1)


def _looks(features: Tensor) -> Any:
    """The mean of each feature over the bands and valid cells of four zones of radius.

    Departures from the galaxy count by their size, as their sign averages out.
    """
    channels = features.unflatten(1, (CHANNELS_PER_BAND, -1))
    channels = torch.cat([channels[:, :1], channels[:, 1:].abs()], dim=1)
    rings = channels.sum(dim=(2, 4)).cpu().numpy()
    starts = [0, *np.round(_ZONE_EDGES * rings.shape[2]).astype(int)]
    zones = np.add.reduceat(rings, starts, axis=2)
    return (zones[:, :-1] / zones[:, -1:].clip(min=1)).reshape(len(features), -1)


def _distance(summary: Floats, typical: list[float], covariance: list[list[float]]) -> Any:
    root = linalg.cholesky(covariance, lower=True)
    return np.linalg.norm(linalg.solve_triangular(root, (summary - typical).T, lower=True), axis=0)
