"""Einstein radii, errors and flags for survey stamps."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import nn

from lensfinder_core.cutting import Floats, Pixels, without_blank_bands
from lensfinder_core.devices import taking_turns
from lensfinder_core.nets.regressor import Regressor
from lensfinder_core.radii.calibration import Calibration, summarise
from lensfinder_core.radii.prediction import (
    RADIUS_BATCH,
    StampPixels,
    halved,
    predict,
    stamp_features,
)

# Errors, as shares of the radius: under the first a ring is beyond doubt, over the second unseen.
_SURE, _SEEN = 0.04, 0.25
# The error that the networks give a galaxy with no ring, and the least that counts as such.
_GUESS, _VAGUE = 0.5, 0.35
# A smooth galaxy's shoulder can pass for a full ring with these networks, but not with a committee.
_LEAST_LENS_CHANCE = 0.15


@dataclass(frozen=True)
class Radii:
    """One value for each stamp. A stamp with no usable pixel has NaN and is unlike the training."""

    theta_e_arcsec: NDArray[np.float32]
    theta_e_err_arcsec: NDArray[np.float32]
    out_of_range: NDArray[np.bool_]
    unlike_training: NDArray[np.bool_]
    no_ring: NDArray[np.bool_]


class RadiusEstimator:
    """A calibrated ensemble. It runs in float32, and each result depends on its own stamp alone."""

    def __init__(
        self, networks: Sequence[nn.Module], calibration: Mapping[str, Any], device: str = "cpu"
    ) -> None:
        self.networks = [cast(Regressor, copy.deepcopy(net).to(device).eval()) for net in networks]
        self.calibration = Calibration.from_json(calibration)
        self.device = device

    def estimate(self, pixels: StampPixels, lens_chance: ArrayLike = 1.0) -> Radii:
        """Measure (N, bands, 101, 101) stamps in any flux unit, with NaN for invalid pixels.

        `lens_chance` is a classifier's opinion of each stamp's shape, if there is one.
        """
        count = len(pixels)
        values, flags = np.empty((2, count), np.float32), np.empty((3, count), bool)
        for start in range(0, count, RADIUS_BATCH):
            rows = slice(start, start + RADIUS_BATCH)
            # cuDNN's default of TF32 would make a GPU disagree with a CPU.
            exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
            with taking_turns(self.device), exact:
                values[:, rows], flags[:, rows] = self._batch(np.asarray(pixels[rows], np.float32))
        (radius, error), doubted = values, np.less(lens_chance, _LEAST_LENS_CHANCE)
        error = np.where(doubted, np.maximum(error, _GUESS * radius), error)
        return Radii(radius, error, flags[0], flags[1], flags[2] | doubted)

    def _batch(self, pixels: Pixels) -> tuple[Any, Any]:
        pixels, present = without_blank_bands(pixels)
        calibration = self.calibration
        features = stamp_features(self.networks[0], pixels, present=present)
        found = predict(self.networks, features, self.device)
        radius, sigma = found.theta_e_arcsec.clip(min=0), calibration.errors.sigma_arcsec(found)
        low, high = calibration.range_arcsec

        # A ring too wide for the polar grid shows on the stamp at half its size.
        (unsure,) = (sigma > _SURE * radius).nonzero()
        if len(unsure):
            far_radius, far_sigma = self._from_afar(pixels[unsure], present)
            clearer = far_sigma * radius[unsure] < sigma[unsure] * far_radius
            wide = (far_radius > high) & clearer & (far_sigma < _SEEN * far_radius)
            radius[unsure[wide]], sigma[unsure[wide]] = far_radius[wide], far_sigma[wide]

        empty = ~features.flatten(1).any(dim=1).numpy()
        outside = ((radius < low) | (radius > high)) & ~empty
        unlike = calibration.is_unfamiliar(summarise(features, found)) | empty
        vague = (sigma > _VAGUE * radius) | empty
        error = np.hypot(sigma, calibration.model_error * radius)
        # The calibration does not vouch for a flagged stamp: it may have nearly any radius.
        error = np.where(outside | unlike, np.maximum(2 * error, (high - low) / 4), error)
        return np.where(empty, np.nan, [radius, error]), [outside, unlike, vague]

    def _from_afar(self, pixels: Pixels, present: list[bool] | None) -> tuple[Floats, Floats]:
        features = stamp_features(self.networks[0], halved(pixels), present=present)
        found = predict(self.networks[:1], features, self.device)
        return 2 * found.theta_e_arcsec, 2 * self.calibration.errors.sigma_arcsec(found)
