"""`lensfinder fit` against the published radii of real HST lenses, and against lenstronomy's cost.

LENSFINDER_REAL_DATA=FOLDER OMP_NUM_THREADS=1 python -m benchmarks.mass_models_hst [--peer 2]

`--peer N` has lenstronomy's particle swarm fit the first N lenses: the same model, pixels and PSF,
from the same first radius. Its swarm needs tqdm.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import lensfinder
from lensfinder_core.modelling.frames import Exposure
from lensfinder_core.modelling.model import Fit
from lensfinder_core.thresholds import clopper_pearson

PARTICLES, ITERATIONS = 50, 100


def timed(work, *args, **options):
    start = time.process_time()
    return work(*args, **options), time.process_time() - start


def accuracy(files, published):
    lensfinder.fit(files[0])
    # So few at a time are fitted in this process, whose clock is read.
    parts = [timed(lensfinder.fit, files[n : n + 18]) for n in range(0, len(files), 18)]
    table = {name: np.hstack([part[name] for part, _ in parts]) for name in parts[0][0].colnames}
    truth = np.array([published[Path(file).name] for file in table["file"]])
    print(f"{len(truth)} lenses, {sum(s for _, s in parts) / len(truth):.2f} s of CPU each")
    for prefix in "fit_", "":
        radius, sigma = table[f"{prefix}theta_e_arcsec"], table[f"{prefix}theta_e_err_arcsec"]
        # A lens without a radius counts as a miss.
        error = np.nan_to_num(abs(radius / truth - 1), nan=np.inf)
        resampled = np.median(np.random.default_rng(0).choice(error, (2000, len(error))), axis=1)
        low, high = np.percentile(resampled, [2.5, 97.5])
        print(
            f"{prefix}theta_e_arcsec: median error {np.median(error):.2%} ({low:.1%} to {high:.1%})"
        )
        print(f"  median stated error {np.nanmedian(sigma / radius):.1%}")
        for name, hits in ("5%", error < 0.05), ("one sigma", abs(radius - truth) <= sigma):
            low, high = clopper_pearson(int(hits.sum()), len(hits))
            print(f"  within {name}: {hits.sum()}, {hits.mean():.0%} ({low:.0%} to {high:.0%})")
    error, ok = abs(table["fit_theta_e_arcsec"] / truth - 1), table["fit_ok"]
    print(f"fit_ok: {ok.sum()}, of which {np.sum(error[ok] < 0.05)} are within 5%")
    for index in np.flatnonzero(~(error < 0.05)):
        print(
            f"  {Path(table['file'][index]).stem}: {table['fit_theta_e_arcsec'][index]:.2f} +- "
            f"{table['fit_theta_e_err_arcsec'][index]:.2f}, network {radius[index]:.2f}, published "
            f"{truth[index]:.2f}; {table['fit_note'][index] or 'ok'}"
        )


def swarm(fit, guess):
    """Its Einstein radius. It is told our centre, and how many parts our light and source have."""
    from lenstronomy.Workflow.fitting_sequence import FittingSequence

    (exposure,), scene = fit.exposures.values(), fit.model.scene
    x, y = scene.shapes[0, :2]
    east, north = -exposure.matrix @ exposure.origin
    grid = exposure.positions(*(np.arange(side) for side in exposure.pixels.shape[::-1]))
    mask = (np.hypot(grid[0] - x, grid[1] - y) < fit.field_arcsec).reshape(exposure.pixels.shape)
    data = {"image_data": exposure.pixels, "ra_at_xy_0": east, "dec_at_xy_0": north}
    data["noise_map"] = np.hypot(exposure.noise[0], 0.02 * exposure.pixels)
    data["transform_pix2angle"] = exposure.matrix
    band = [data, {"psf_type": "PIXEL", "kernel_point_source": exposure.psf}, {}]

    def part(fixed, **free):
        """From (start, width) of each free parameter: starts, widths, fixed, lows and highs."""
        low, high = ({k: at + n * width for k, (at, width) in free.items()} for n in (-4, 4))
        starts, widths = ({k: pair[n] for k, pair in free.items()} for n in (0, 1))
        return starts | fixed, widths, fixed, low, high

    def placed(x, y, width):
        return {"center_x": (x, width), "center_y": (y, width), "e1": (0, 0.1), "e2": (0, 0.1)}

    def gaussians(index, *place):
        return part({"sigma": scene.widths(index)}, **placed(*place))

    light = [gaussians(n, *scene.shapes[n, :2], 0.05) for n in range(scene.unlensed)]
    source = [gaussians(n, x, y, 0.2) for n in range(scene.unlensed, len(scene.sigmas))]
    mass = [
        part({}, theta_E=(guess, 0.1 * guess), **placed(x, y, 0.03)),
        part({"ra_0": x, "dec_0": y}, gamma1=(0, 0.05), gamma2=(0, 0.05)),
    ]
    models = {
        "lens_model_list": ["SIE", "SHEAR"],
        "lens_light_model_list": ["MULTI_GAUSSIAN_ELLIPSE"] * len(light) + ["UNIFORM"],
        "source_light_model_list": ["MULTI_GAUSSIAN_ELLIPSE"] * len(source),
    }
    parts = {"lens_model": mass, "lens_light_model": [*light, part({})], "source_model": source}
    sequence = FittingSequence(
        {"multi_band_list": [band], "multi_band_type": "multi-linear"},
        models,
        {},
        {"image_likelihood_mask_list": [mask]},
        {name: [list(each) for each in zip(*own, strict=True)] for name, own in parts.items()},
        verbose=False,
    )
    steps = {"sigma_scale": 1.0, "n_particles": PARTICLES, "n_iterations": ITERATIONS}
    sequence.fit_sequence([["PSO", steps]])
    return sequence.best_fit()["kwargs_lens"][0]["theta_E"]


def side_by_side(file, published):
    (first,), (pixels, header) = lensfinder.score(file), fits.getdata(file, header=True)
    middle = (np.array(pixels.shape[::-1]) - 1) / 2
    exposure = Exposure(pixels.astype("f4"), 3600 * WCS(header).pixel_scale_matrix, tuple(middle))
    guess = float(first["theta_e_arcsec"]), float(first["theta_e_err_arcsec"])
    fit, ours = timed(Fit.of, {"band": exposure}, *guess)
    radius, theirs = timed(swarm, fit, guess[0])
    print(
        f'{file.stem}, published {published[file.name]:.2f}": {fit.model.scene.mass[0]:.2f}" in '
        f'{ours:.2f} s; lenstronomy {radius:.2f}" in {theirs:.0f} s, {theirs / ours:.0f} times'
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=int, default=0)
    folder, count = Path(os.environ["LENSFINDER_REAL_DATA"]) / "hst", parser.parse_args().peer
    published = {row["file"]: row["theta_e_arcsec"] for row in Table.read(folder / "labels.csv")}
    files = sorted(folder.glob("*.fits"))
    for file in files[:count]:
        side_by_side(file, published)
    if not count:
        accuracy(files, published)


if __name__ == "__main__":
    main()
