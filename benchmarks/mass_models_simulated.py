"""`lensfinder fit` on simulated lenses and plain galaxies, and the calibration of its errors.

python -m benchmarks.mass_models_simulated [--count 100] [--seed 2] [--calibrate]

`--calibrate` prints the weights for `lensfinder_core/modelling/trust.py`. Those there come from
`--seed 1 --count 220`. `--cache FILE` keeps the fits for another call.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

import lensfinder
from lensfinder_core.modelling import trust
from lensfinder_core.modelling.fitter import find_model
from lensfinder_core.modelling.frames import Exposure
from lensfinder_core.psf_kernels import moffat
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

GALAXIES = Population(lens_fraction=0.75, wide_fraction=0.05, impostor_shares={"elliptical": 1})
SETS = {
    # A stamp of these pixels is 6" wide, and holds only the smaller rings.
    "sharp": (
        replace(INSTRUMENTS["space"], pixel_scale_arcsec=0.06, psf_fwhm_arcsec=(0.09, 0.15)),
        replace(GALAXIES, theta_e_range_arcsec=(0.5, 1.6)),
    ),
    "space": (INSTRUMENTS["space"], GALAXIES),
    "ground": (INSTRUMENTS["ground"], GALAXIES),
}
GROSS = 0.15


def fitted(name, count, seed):
    """Every other stamp of a single band is given its PSF's width. The others guess it."""
    instrument, population = SETS[name]
    stamps = Simulator(instrument, population, seed=seed + 7000).draw(np.arange(count))
    pixels, truth, scale = stamps.pixels.numpy(), stamps.truth, instrument.pixel_scale_arcsec
    first = lensfinder.score(pixels, bands=instrument.bands, pixel_scale=scale)
    for index, row in enumerate(first):
        bands = [band for band in pixels[index] if np.isfinite(band).any()]
        psf = moffat(truth["psf_fwhm_arcsec"][index] / scale) if len(bands) == index % 2 else None
        exposures = [Exposure(band, np.diag([-scale, scale]), (50, 50), psf) for band in bands]
        guess = float(row["theta_e_arcsec"]), float(row["theta_e_err_arcsec"])
        found = find_model(exposures, *guess)
        if truth["is_lens"][index] or truth["kind"][index] == "elliptical":
            yield {
                "set": "quasars" if truth["kind"][index] == "lensed_quasar" else name,
                "truth": float(truth["theta_e_arcsec"][index]),
                "network": guess[0],
                "radius": found.best.scene.mass[0],
                "signs": [float(value) for value in trust.signs(found).values()],
            }


def calibrated(signs, error):
    """Logistic regression for lensed light, and the scale of a Student-t for the error."""
    is_lens, spread = np.isfinite(error), np.append(1, signs[:, 1:].std(axis=0))
    scaled = signs / spread
    seen = LogisticRegression(alpha=3.3, max_iter=5000).fit(scaled[:, 1:], is_lens)
    odds = np.append(seen.intercept_, seen.coef_)
    kept = is_lens & (scaled @ odds > 0)

    def cost(weights):
        log_scale = scaled[kept] @ weights
        misses = np.log1p((error[kept] / np.exp(log_scale)) ** 2 / 3)
        return np.sum(log_scale + 2 * misses) + 20 * np.sum(weights[1:] ** 2)

    weights = minimize(cost, np.append(-3, np.zeros(len(spread) - 1))).x
    weights[0] += np.log(np.percentile(abs(error[kept]) / np.exp(scaled[kept] @ weights), 68.3))
    return np.transpose([odds, weights]) / spread[:, None]


def describe(name, rows, weights):
    signs, radius, network, truth = (
        np.array([row[key] for row in rows]) for key in ("signs", "radius", "network", "truth")
    )
    lit, error = trust.judge(signs, weights)
    is_lens, off = np.isfinite(truth), abs(radius / truth - 1)
    seen, ok = is_lens & lit, lit & (error <= trust.RELIABLE)
    good, covered = ok & is_lens, abs(radius - truth) <= radius * error
    print(
        f"{name}: {is_lens.sum()} lenses, {seen.sum()} seen, median error "
        f"{np.median(off[seen]):.1%} (network {np.median(abs(network / truth - 1)[seen]):.1%}), "
        f"within one sigma {covered[seen].mean():.0%}; {good.sum()} ok, of which "
        f"{np.sum(off[good] > GROSS)} are {GROSS:.0%} off; {np.sum(~is_lens)} plain galaxies, "
        f"{np.sum(~is_lens & ~lit)} without lensed light, {np.sum(~is_lens & ok)} ok"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--calibrate", action="store_true")
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        rows = json.loads(options.cache.read_text())
    else:
        rows = [row for name in SETS for row in fitted(name, options.count, options.seed)]
        if options.cache:
            options.cache.write_text(json.dumps(rows))
    weights = np.array([*trust.WEIGHTS.values()])
    if options.calibrate:
        error = np.array([row["truth"] / row["radius"] - 1 for row in rows])
        weights = calibrated(np.array([row["signs"] for row in rows]), error)
        for name, (odds, log_error) in zip(trust.WEIGHTS, weights, strict=True):
            print(f'    "{name}": ({odds:.3f}, {log_error:.3f}),')
    for name in [*SETS, "quasars"]:
        describe(name, [row for row in rows if row["set"] == name], weights)
    describe("all", rows, weights)


if __name__ == "__main__":
    main()
