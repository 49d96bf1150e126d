"""Table 4 of Agarwal et al. (2024) on our simulation of its two domains, with our network added.

python -m benchmarks.radii_table4 [--lenses 30000] [--steps 1500] [--plots DIR]
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from astropy.table import Table

from lensfinder.evaluation.plots import plot_radii
from lensfinder.io.files import write_file
from lensfinder_core.radii.metrics import radius_metrics
from lensfinder_core.radii.training import LabelledFeatures, RadiusSchedule
from lensfinder_core.sim.agarwal import simulate_domains
from tests.experiments.radius_domains import BATCH, MODELS, experiment

SEEDS = (56, 11, 31, 6, 63)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lenses", type=int, default=30_000, help="the paper has 100,000")
    parser.add_argument("--steps", type=int, default=1500, help=f"of {BATCH} source stamps")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--plots", type=Path, help="a folder for the first seed's plots")
    args = parser.parse_args()

    stamps, radii = simulate_domains(args.lenses)
    source, target = (LabelledFeatures(each, radii) for each in stamps)
    rows = []
    for name, seed in itertools.product(args.models, args.seeds):
        samples = experiment(name, source, target, RadiusSchedule(args.steps, BATCH, seed=seed))
        for domain, (truth, estimate, sigma, _) in samples.items():
            metrics = radius_metrics(truth=truth, estimate=estimate, sigma=sigma)
            rows.append({"model": name, "domain": domain, **metrics})
            print(name, domain, seed, *(f"{value:.4f}" for value in metrics.values()), flush=True)
        if args.plots and seed == args.seeds[0]:
            write_file(args.plots / f"{name}.png", plot_radii(samples))
    means = Table(rows).group_by(["model", "domain"]).groups.aggregate(np.mean)
    means.round(4)
    means.pprint_all()
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
