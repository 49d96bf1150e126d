"""How `ground` takes turns, shifts and saturation of real stamps, and what its prior costs.

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.robustness [--model MODEL]
"""

import argparse
import os
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from scipy import ndimage

import lensfinder
from benchmarks.real_sky import SEED
from lensfinder.bundles.bundle import load_bundle
from lensfinder.surveys.cutouts.files import find_cutouts
from lensfinder.surveys.cutouts.reading import read_cutouts
from lensfinder.surveys.measuring import arrange_bands
from lensfinder_core.committee import Committee
from lensfinder_core.preprocessing.background import sigmas
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.held_out import is_clear

# Like KiDS in r.
SURVEY = replace(
    INSTRUMENTS["ground"], bands=("r",), shallower_mag=(0.0,), psf_fwhm_arcsec=(0.7, 0.8),
    depth_mag=(29.5, 29.5), small_field_chance=0.0,
)  # fmt: skip
MAGNITUDES = (16, 19, 20, 21, 22, 25)
CLIP_SIGMA = 150


def shifted(pixels):
    """By half a pixel along both axes, in Fourier space so that the noise stays as it is."""
    spectrum = ndimage.fourier_shift(np.fft.fft2(np.nan_to_num(pixels)), (0, 0, 0.5, 0.5))
    return np.fft.ifft2(spectrum).real.astype(np.float32)


def turned(pixels):
    return ndimage.rotate(np.nan_to_num(pixels), 30, (2, 3), reshape=False, order=5, mode="reflect")


def real_stamps(data, model):
    """The KiDS candidates and the detections of the KiDS field, in r."""
    files = find_cutouts(data / "kids/candidates")
    how = {"pixel_scale_arcsec": 0.2, "pixel_scale_range_arcsec": (0.1, 0.45)}
    lenses = np.concatenate([b.pixels for b in read_cutouts(files, model_bands=("r",), **how)])
    with tempfile.TemporaryDirectory() as scratch:
        tile = data / "kids/field/field_r.fits.fz"
        run = lensfinder.search(tile, f"{scratch}/run", model=model, workers=1)
        field = run.stamps(pa.concat_tables(run.scored())).pixels
    return lenses, arrange_bands(field, load_bundle(model).manifest.bands, ("r",))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ground")
    model = parser.parse_args().model
    bundle, members = load_bundle(model), load_bundle(model).networks()
    for member in members:
        member.prior = None
    with_prior, without = bundle.committee(), Committee(members, bundle.scheme())

    def score(pixels, committee=with_prior):
        return committee.score(pixels, [band == "r" for band in bundle.manifest.bands]).score

    lenses, field = real_stamps(Path(os.environ["LENSFINDER_REAL_DATA"]), model)
    usual = score(lenses)
    print(f"The scores of {len(lenses)} candidates scatter by {usual.std():.2f}.")
    for change in (turned, shifted):
        moved = np.quantile(np.abs(score(change(lenses)) - usual), [0.5, 1]).round(2)
        print(f"{change.__name__}: the median and the largest change are {moved}")

    in_sigmas = sigmas(torch.from_numpy(field)).numpy()
    clipped = in_sigmas[..., 48:53, 48:53].max(axis=(1, 2, 3)) > 2 * CLIP_SIGMA
    best = np.argsort(-score(in_sigmas.clip(max=CLIP_SIGMA)))[:8]
    print(
        f"{clipped.sum()} of {len(field)} detections clipped; {clipped[best].sum()} of the best 8"
    )

    stamps = list(Simulator(SURVEY, Population(lens_fraction=1), SEED).batches(3000))
    pixels = torch.cat([s.pixels[is_clear(s.truth)] for s in stamps]).numpy()
    apart = np.hypot(*np.ogrid[-50:51, -50:51]) * SURVEY.pixel_scale_arcsec
    mag = 25 - 2.5 * np.log10(np.nansum(pixels[:, 0, apart < 1], axis=1).clip(min=1e-3))
    found = [
        score(pixels, committee) > np.quantile(score(field, committee), 0.995)
        for committee in (without, with_prior)
    ]
    print('| r within 1" | lenses | found without the prior | with it |')
    for low, high in pairwise(MAGNITUDES):
        rows = (mag >= low) & (mag < high)
        shares = " | ".join(f"{each[rows].mean():.2f}" for each in found)
        print(f"| {low} to {high} | {rows.sum()} | {shares} |")


if __name__ == "__main__":
    main()
