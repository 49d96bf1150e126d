"""The presets challenge-space and challenge-ground against the challenge's label tables.

python -m benchmarks.challenge [--lenses 4000]

LENSFINDER_REAL_DATA must hold bologna/space_based and bologna/ground_based.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.stats import ks_2samp, spearmanr

from lensfinder_core.sim.challenge import ChallengeSimulator
from lensfinder_core.sim.challenge_presets import PRESETS

FOLDERS = {"challenge-space": "space_based", "challenge-ground": "ground_based"}
COLUMNS = ("theta_e_arcsec", "lensed_pixels", "lensed_flux_sigma")
PERCENTILES = (5, 25, 50, 75, 95)


def challenge_lenses(real_data, name):
    table = Table.read(Path(real_data) / "bologna" / FOLDERS[name] / "classifications.csv")
    table = table[table["is_lens"] == 1]
    radius = np.degrees(np.sqrt(table["Einstein_area"] / np.pi)) * 3600
    values = radius, table["numb_pix_lensed_image"], table["flux_lensed_image_in_sigma"]
    return dict(zip(COLUMNS, map(np.asarray, values), strict=True))


def simulated_lenses(name, count):
    simulator = ChallengeSimulator(replace(PRESETS[name], lens_fraction=1.0), seed=5)
    truths = [stamps.truth for stamps in simulator.batches(count, size=32)]
    return {column: np.concatenate([truth[column] for truth in truths]) for column in COLUMNS}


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
