"""The odds that an object of a given brightness is a lens, before its shape is looked at."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from lensfinder_core.polar import ANGLES, ring_radii_px

_APERTURE_PX = 17.0
_FAINTEST_SIGMA = 50.0


class BrightnessPrior(nn.Module):
    """From a polar image to a term for its logit: about 0 if it is bright, and less if it is faint.

    Nearly half of all training stamps are lenses, while on the sky faint detections outnumber
    lenses by 10,000 or more. Below `flux_sigma` the odds fall as the flux to the power `slope`. All
    light near the centre counts, so bright arcs make up for a faint deflector.
    """

    terms: Tensor
    areas: Tensor

    def __init__(self, flux_sigma: float, slope: float) -> None:
        super().__init__()
        radii = ring_radii_px()
        areas = (2 * math.pi * radii * np.gradient(radii) / ANGLES)[radii < _APERTURE_PX]
        # Among the weights, so that a model's fingerprint covers them.
        self.register_buffer("terms", torch.tensor([flux_sigma, slope]))
        self.register_buffer("areas", torch.tensor(areas, dtype=torch.float32), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        # The first channel is asinh(sigmas / 2) / 2.
        growth = (2 * inputs[:, 0, :, : len(self.areas)].float().contiguous()).exp_()
        flux = ((growth - 1 / growth) * self.areas).sum((1, 2)).clamp(min=_FAINTEST_SIGMA)
        return -self.terms[1] * (self.terms[0] / flux).log1p()
