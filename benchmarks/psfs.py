"""How well the PSF that `export` stacks from stars matches the truth, and itself on real sky.

python -m benchmarks.psfs

Mock surveys have a known PSF. Real images have none, so the PSF of each quarter of an image is
compared with that of the whole: a quarter has few stars, and is where galaxies may pass for them.
"""

import itertools
import os
import tempfile
from pathlib import Path

import numpy as np

import lensfinder
from lensfinder.simulation.settings import SimulationSettings
from lensfinder.surveys.images.band_pixels import read_band
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.images.stars import MOST_STARS, find_stars, psf_of_stars
from lensfinder.surveys.images.tiles import Box
from lensfinder.surveys.survey import load_survey
from lensfinder_core.psf_kernels import fwhm_px
from lensfinder_core.sim.optics import star_image

MOCKS = [
    {"instrument": "ground", "bands": "r", "psf_fwhm": 0.6},
    {"instrument": "ground", "bands": "r", "psf_fwhm": 1.2, "psf_axis_ratio": 0.7},
    {"instrument": "space", "bands": "VIS", "psf_fwhm": 0.18, "tile_px": 2500},
]


def images_in(folder):
    survey = load_survey(folder)
    tiles = (tile for group in survey.groups for tile in read_tiles(group, survey.options)[0])
    return [image for tile in tiles for image in tile.images]


def stacked(image, column=0, row=0, parts=1):
    width, height = image.grid.width // parts, image.grid.height // parts
    box = Box(x0=column * width, x1=(column + 1) * width, y0=row * height, y1=(row + 1) * height)
    band = read_band(image, box, keep_rms=True)
    x, y = find_stars(band, image.grid.pixel_scale_arcsec, strict=True)
    if not len(x):
        return None
    ra, dec = band.to_sky(x=x[:MOST_STARS], y=y[:MOST_STARS])
    return psf_of_stars(band, ra=ra, dec=dec)


def mocks():
    for options in MOCKS:
        options = options | {"kind": "survey", "tiles": 1, "seed": 1}
        with tempfile.TemporaryDirectory() as folder:
            lensfinder.simulate(folder, **options)
            (image,) = images_in(f"{folder}/tiles")
            psf = stacked(image)
        if psf is None:
            print(options, "no PSF")
            continue
        (known,) = SimulationSettings.checked(**options).sky().psfs
        cut = (101 - len(psf.kernel)) // 2
        truth = star_image(known, image.grid.pixel_scale_arcsec, 101)[cut:-cut, cut:-cut]
        held, truth = truth.sum(), truth / truth.sum()
        print(
            f"{options}: {psf.detail}; width / true {fwhm_px(psf.kernel) / fwhm_px(truth):.3f}; "
            f"worst pixel {np.abs(psf.kernel - truth).max() / truth.max():.1%} of the peak; "
            f"{held:.1%} of the light inside the kernel"
        )


def real(data):
    errors, tried = [], 0
    for image in images_in([data / "legacy", data / "kids/field"]):
        if whole := stacked(image):
            quarters = [stacked(image, *at, parts=2) for at in itertools.product((0, 1), repeat=2)]
            errors += [abs(fwhm_px(q.kernel) / fwhm_px(whole.kernel) - 1) for q in quarters if q]
            tried += 4
    print(
        f"{len(errors)} of {tried} quarters give a PSF. Its width differs from the whole's by "
        f"{np.median(errors):.1%} in the median, by over 10% in {np.sum(np.array(errors) > 0.1)}, "
        f"and by {max(errors):.0%} at most."
    )


if __name__ == "__main__":
    mocks()
    if data := os.environ.get("LENSFINDER_REAL_DATA"):
        real(Path(data))
