"""Einstein radii from `lensfinder score` against the published ones of real HST lenses.

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.radii_hst [--model space]
"""

import argparse
import os
from pathlib import Path

import numpy as np

from lensfinder.flags import Flag
from lensfinder_core.thresholds import clopper_pearson
from tests.experiments.hst_radii import measure

GUESS_ARCSEC = 1.15


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    table = measure(Path(os.environ["LENSFINDER_REAL_DATA"]) / "hst", parser.parse_args().model)
    truth, radius, sigma = (
        np.asarray(table[name]) for name in ("published", "theta_e_arcsec", "theta_e_err_arcsec")
    )
    error, pulls = radius / truth - 1, np.abs(radius - truth) / sigma
    resampled = np.random.default_rng(0).choice(np.abs(error), (2000, len(error)))
    low, high = np.percentile(np.median(resampled, axis=1), [2.5, 97.5])
    print(f"{len(table)} lenses; 95% intervals in brackets")
    print(f"median error {np.median(np.abs(error)):.1%} ({low:.1%} to {high:.1%})")
    print(f'  always guessing {GUESS_ARCSEC}": {np.median(np.abs(GUESS_ARCSEC / truth - 1)):.1%}')
    print(f"median bias {np.median(error):+.1%}, median sigma {np.median(sigma / radius):.1%}")
    for width in (1, 2, 3):
        inside = int((pulls <= width).sum())
        low, high = clopper_pearson(inside, len(table))
        print(
            f"within {width} sigma: {inside}, {inside / len(table):.1%} ({low:.0%} to {high:.0%})"
        )
    flagged = table["flags"] & (Flag.RADIUS_OUT_OF_RANGE | Flag.UNLIKE_TRAINING)
    print(f"flagged: {np.count_nonzero(flagged)}")
    for row in table[pulls > 2]:
        print(
            f"  {Path(row['file']).name}: {row['theta_e_arcsec']:.3f} +- "
            f"{row['theta_e_err_arcsec']:.3f}, published {row['published']:.3f}"
        )


if __name__ == "__main__":
    main()
