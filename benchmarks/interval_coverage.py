"""How often a threshold's 95% interval covers its true false-positive rate.

python -m benchmarks.interval_coverage [--trials 200]
"""

import argparse

from tests.experiments.interval_coverage import DISTRIBUTIONS, coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--size", type=int, default=30_000, help="non-lenses in each trial")
    options = parser.parse_args()
    rates = [1e-2, 1e-3, 1e-4]
    print("| scores | " + " | ".join(f"rate {rate:g}" for rate in rates) + " |")
    for name in DISTRIBUTIONS:
        covered = coverage(name, size=options.size, rates=rates, trials=options.trials)
        print(f"| {name} | " + " | ".join(f"{n / options.trials:.1%}" for n in covered) + " |")


if __name__ == "__main__":
    main()
