"""The presets challenge-space and challenge-ground against the challenge's label tables.

python -m benchmarks.challenge [--lenses 4000]

LENSFINDER_REAL_DATA must hold bologna/space_based and bologna/ground_based.
"""

import argparse
import os

import numpy as np
from scipy.stats import ks_2samp, spearmanr

from lensfinder_core.sim.challenge_presets import PRESETS
from tests.experiments.challenge_lenses import COLUMNS, challenge_lenses, simulated_lenses

PERCENTILES = (5, 25, 50, 75, 95)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lenses", type=int, default=4000)
    count = parser.parse_args().lenses
    print(f"| preset | quantity | challenge, percentiles {PERCENTILES} | ours | KS distance |")
    print("|---|---|---|---|---|")
    for name in PRESETS:
        both = (
            challenge_lenses(os.environ["LENSFINDER_REAL_DATA"], name),
            simulated_lenses(name, count),
        )
        for column in COLUMNS:
            samples = [each[column] for each in both]
            digits = 2 if column == "theta_e_arcsec" else 0
            cells = [
                ", ".join(f"{v:.{digits}f}" for v in np.percentile(s, PERCENTILES)) for s in samples
            ]
            print(
                f"| {name} | {column} | {' | '.join(cells)} | {ks_2samp(*samples).statistic:.3f} |"
            )
        unseen = [f"{np.mean(each['lensed_pixels'] == 0):.1%}" for each in both]
        print(f"| {name} | no pixel over the noise | {' | '.join(unseen)} | |")
        rank = [f"{spearmanr(each[COLUMNS[0]], each[COLUMNS[1]])[0]:.2f}" for each in both]
        print(f"| {name} | rank correlation of radius and pixels | {' | '.join(rank)} | |")


if __name__ == "__main__":
    main()
