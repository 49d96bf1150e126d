"""What MMD adaptation and its guard do with good and bad samples of candidates.

python -m benchmarks.radii_adaptation [--candidates 400]

The survey has a wider PSF than any that the `space` model was trained on.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from lensfinder.bundles.bundle import load_bundle
from lensfinder.training.regressors import adapt_regressors, load_estimator, simulated_instrument
from lensfinder_core.radii.metrics import radius_metrics
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

SAMPLES = {
    "lenses": Population(lens_fraction=1),
    "lenses of 0.6 to 0.8 arcsec": Population(lens_fraction=1, theta_e_range_arcsec=(0.6, 0.8)),
    "80% non-lenses": Population(lens_fraction=0.2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=400)
    count = parser.parse_args().candidates
    bundle = load_bundle("space")
    survey = replace(simulated_instrument(bundle), psf_fwhm_arcsec=(0.35, 0.45))
    test = Simulator(survey, SAMPLES["lenses"], 860_000).draw(np.arange(1000))

    def report(name, estimator):
        radii, truth = estimator.estimate(test.pixels), test.truth["theta_e_arcsec"]
        found = radius_metrics(
            truth=truth, estimate=radii.theta_e_arcsec, sigma=radii.theta_e_err_arcsec
        )
        print(name, {key: round(value, 4) for key, value in found.items()}, flush=True)

    report("unadapted", load_estimator(bundle))
    for name, population in SAMPLES.items():
        candidates = Simulator(survey, population, 860_001).draw(np.arange(count)).pixels.numpy()
        start = time.process_time()
        result = adapt_regressors(bundle, candidates)
        print(f"{name}: {result.reason} ({time.process_time() - start:.0f} s of CPU)")
        print({key: round(value, 4) for key, value in result.figures.items()})
        if result.accepted:
            report(name, result.estimator)


if __name__ == "__main__":
    main()
