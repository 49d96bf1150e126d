"""How many of the demo's top ten candidates are planted lenses, seed by seed.

python -m benchmarks.demo_seeds [--seeds 5] [--model FOLDER]
"""

import argparse
import tempfile
import time

import lensfinder
from lensfinder.reports.truth import SURVEY
from lensfinder.simulation.truth import lenses_among, planted_lenses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--model")
    options = parser.parse_args()
    print("| seed | objects | planted | in the top ten | among all candidates | seconds |")
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            run = lensfinder.demo(folder, seed=seed, model=options.model)
            seconds = time.perf_counter() - start
            candidates, lenses = run.candidates(), planted_lenses(f"{folder}/{SURVEY}")
            print(
                f"| {seed} | {run.status()['scored']:,} | {len(lenses)} "
                f"| {lenses_among(candidates[:10], lenses)} "
                f"| {lenses_among(candidates, lenses)} of {len(candidates)} | {seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
