"""Do the stated false-positive rates hold on a survey unlike the training data?

python -m benchmarks.survey_rates [--tiles 64] [--folder DIR]

One mock survey, with lenses, sets the thresholds. A second, twice as large, from another seed and
without lenses, shows their real rates. With --folder, a second call reuses the images.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import lensfinder
from lensfinder.selection.ranking import Selector
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.verdicts import Verdicts
from lensfinder_core.thresholds import clopper_pearson

UNFAMILIAR = {
    "kind": "survey",
    "bands": "g,r,i",
    "population": "unfamiliar",
    "psf_axis_ratio": 0.7,
    "noise_correlation": 1.0,
}


def searched(folder, options, **survey):
    folder = Path(folder, f"seed{survey['seed']}-tiles{survey['tiles']}")
    if not (folder / "survey/lenses.csv").exists():
        lensfinder.simulate(folder / "survey", **UNFAMILIAR, **survey)
    how = {"model": options.model, "workers": options.workers, "keep": "candidates"}
    return lensfinder.search(folder / "survey/tiles", folder / "run", **how)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=64)
    parser.add_argument("--folder")
    parser.add_argument("--model")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or scratch
        run = searched(folder, options, seed=41, tiles=options.tiles, lens_fraction=0.001)
        blank = searched(folder, options, seed=42, tiles=2 * options.tiles, lens_fraction=0)
        scores = np.concatenate([part["score"].to_numpy() for part in blank.scored(["score"])])
        rankings = [
            Selector(run, RankSettings(null=n), Verdicts.read(run)).select().ranking
            for n in ("survey", "simulated")
        ]
        warnings = json.loads(run.folder.read("report.json"))["unlike_training"]
    print(f"{rankings[0].scored:,} objects set the thresholds and {len(scores):,} test them.")
    print("| null | rate | stated interval | real rate | its interval | real / stated |")
    for ranking in rankings:
        for cut in ranking.thresholds:
            passing = int((scores >= np.float32(cut.threshold)).sum())
            (low, high), real = clopper_pearson(passing, len(scores)), passing / len(scores)
            print(
                f"| {ranking.null.label} | {cut.rate:g} | {cut.rate_low:.2g} to {cut.rate_high:.2g}"
                f" | {real:.2g} | {low:.2g} to {high:.2g} | {real / cut.rate:.1f} |"
            )
    print("The report calls it unlike the training data:", *(warnings or ["no"]))


if __name__ == "__main__":
    main()
