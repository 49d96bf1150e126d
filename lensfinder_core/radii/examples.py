"""The simulated stamps that radius networks learn from.

They are the committee's lenses, plus what people bring to have a radius measured: deep cutouts of
a few arcseconds, padded and off centre, in which the galaxy far outshines the arcs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.nets.regressor import Regressor
from lensfinder_core.radii.prediction import stamp_features
from lensfinder_core.radii.training import LabelledFeatures
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.instruments import Instrument
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

_BLOCK, _GPU_BLOCKS = 128, 8
_OFF_CENTRE_ARCSEC = 0.6


def radius_examples(
    instrument: Instrument, count: int, *, seed: int, device: str = "cpu"
) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of stamps, and their radii in arcsec, which are NaN for non-lenses."""
    mix = _mix(instrument)
    # A GPU is quick only in large batches, so it takes several blocks of one kind at once.
    together = len(mix) * _BLOCK * (1 if device == "cpu" else _GPU_BLOCKS)
    for start in range(0, count, together):
        numbers = np.arange(start, min(start + together, count))
        for turn, kind in enumerate(mix):
            if len(indices := numbers[numbers // _BLOCK % len(mix) == turn]):
                stamps = Simulator(*kind, seed, device).draw(indices)
                pixels = _roughened(Draws(seed + 1, indices, device), stamps.pixels, instrument)
                yield pixels, torch.from_numpy(stamps.truth["theta_e_arcsec"])


def example_features(
    network: Regressor, batches: Iterator[tuple[Tensor, Tensor]], count: int
) -> LabelledFeatures:
    """The features of up to `count` stamps, in float16 and in place, as they fill the memory."""
    features, radii, start = torch.empty(0), torch.empty(count), 0
    for pixels, theta_e in batches:
        part = stamp_features(network, pixels, torch.float16)
        if not start:
            features = part.new_empty(count, *part.shape[1:])
        rows = slice(start, start + len(part))
        features[rows], radii[rows], start = part, theta_e, rows.stop
    return LabelledFeatures(features[:start], radii[:start])


def _mix(survey: Instrument) -> list[tuple[Instrument, Population]]:
    """Blocks of stamps take these in turn. One stamp in twenty has no lens."""
    shallow, deep = survey.depth_mag
    sharpest, softest = survey.psf_fwhm_arcsec
    cutout = replace(
        survey,
        depth_mag=((shallow + deep) / 2 + 0.3, deep + 1.0),
        psf_fwhm_arcsec=(sharpest, (sharpest + softest) / 2),
        small_field_chance=min(0.8, 4 * survey.small_field_chance),
    )
    # Arcs too faint to prove a lens still give its radius, once it is known to be one.
    usual = Population(lens_fraction=1.0, least_contrast=0.03)
    return [
        (survey, replace(usual, wide_fraction=0.3, theta_e_median_arcsec=1.4)),
        (cutout, replace(usual, source_r_eff_arcsec=0.12, source_mag=25.2)),
        (survey, replace(usual, lens_fraction=0.8, source_mag=24.0, theta_e_median_arcsec=1.0)),
        (cutout, replace(usual, clump_flux_fraction=0.45, source_mag=24.8)),
    ]


def _roughened(draws: Draws, pixels: Tensor, instrument: Instrument) -> Tensor:
    """Ripple the light by a few percent, as dust and tidal debris do, and move some off centre.

    Without the ripples a network would take every flaw of a bright galaxy for a lensed image.
    """
    size = pixels.shape[-1]
    for sheet, most in ((4, 0.015), (6, 0.04)):
        ripple = draws.field(torch.full((len(draws),), sheet, device=draws.device), size)
        pixels = pixels * ripple.mul_(most * draws.uniform() ** 2).add_(1)
    reach = round(_OFF_CENTRE_ARCSEC / instrument.pixel_scale_arcsec)
    dx, dy = draws.offset(draws.uniform(0.0, reach) * draws.chance(0.3))
    columns, rows = ((reach + step).round().long().flatten() for step in (dx, dy))
    padded = functional.pad(pixels, [reach] * 4, value=torch.nan)
    each = torch.arange(len(pixels), device=draws.device)
    return padded.unfold(2, size, 1).unfold(3, size, 1)[each, :, rows, columns]
