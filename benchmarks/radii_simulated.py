"""The shipped radius networks on fresh simulated lenses, by their true radius.

python -m benchmarks.radii_simulated [--lenses 3000]
"""

import argparse
from itertools import pairwise

import numpy as np

from lensfinder.bundles.bundle import SHIPPED, load_bundle
from lensfinder.training.regressors import load_estimator, simulated_instrument
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

SEED = 850_000


def measure(name, population, count):
    """Rows of true radius, radius, error, and the two flags."""
    bundle = load_bundle(name)
    estimator, parts = load_estimator(bundle), []
    for stamps in Simulator(simulated_instrument(bundle), population, SEED).batches(count):
        parts.append(
            [stamps.truth["theta_e_arcsec"], *vars(estimator.estimate(stamps.pixels)).values()]
        )
    return np.concatenate(parts, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lenses", type=int, default=3000)
    count = parser.parse_args().lenses
    print("| model | true radius | lenses | error | 1 sigma | 2 sigma | outside | unlike |")
    for name in SHIPPED:
        low, high = load_estimator(load_bundle(name)).calibration.range_arcsec
        truth, radius, sigma, outside, unlike = measure(name, Population(lens_fraction=1), count)
        edges = [low, 1, 2, high, np.inf]
        for least, most in [(0, np.inf), *pairwise(edges)]:
            rows = (truth >= least) & (truth < most)
            error = np.abs(radius - truth)[rows]
            shares = [error <= sigma[rows], error <= 2 * sigma[rows], outside[rows], unlike[rows]]
            median = np.median(error / truth[rows])
            print(
                f'| {name} | {least}-{most}" | {rows.sum()} | {median:.1%} |',
                " | ".join(f"{share.mean():.1%}" for share in shares),
                "|",
            )
        _, radius, sigma, _, _ = measure(name, Population(lens_fraction=0), count // 6)
        sure = np.mean(sigma < 0.1 * radius)
        print(
            f"{name} non-lenses: median sigma {np.median(sigma / radius):.0%}, {sure:.0%} under 10%"
        )


if __name__ == "__main__":
    main()
