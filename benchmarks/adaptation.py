"""What `adapt` gains on a mock survey with a PSF, noise and galaxies unlike training.

python -m benchmarks.adaptation [--instrument space] [--tiles 12] [--test-tiles 24] [--folder DIR]

The model is adapted on one survey, which has a realistic few lenses and no labels. Both models
then search a second survey from another seed: its non-lenses set each one's thresholds, and a
planted lens that is not detected counts as missed. With --folder, a second call reuses the images.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import lensfinder
from benchmarks.mock_truth import split_scores
from lensfinder.adaptation.validation import ScoredLenses, compare

UNFAMILIAR = {
    "kind": "survey",
    "population": "unfamiliar",
    "psf_axis_ratio": 0.7,
    "noise_correlation": 1.0,
}
INSTRUMENTS = {
    "ground": {"bands": "g,r,i", "tile_px": 1750, "psf_fwhm": 1.1},
    "space": {"tile_px": 3000, "psf_fwhm": 0.22},
}


def survey(folder, instrument, **options):
    sky = Path(folder, f"{instrument}-seed{options['seed']}-tiles{options['tiles']}")
    if not (sky / "lenses.csv").exists():
        lensfinder.simulate(
            sky, instrument=instrument, **UNFAMILIAR | INSTRUMENTS[instrument] | options
        )
    return sky


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instrument", choices=INSTRUMENTS, default="ground")
    parser.add_argument("--tiles", type=int, default=12)
    parser.add_argument("--test-tiles", type=int, default=24)
    parser.add_argument("--examples", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--folder")
    parser.add_argument("--model")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    effort = {name: n for name in ("examples", "steps") if (n := getattr(options, name))}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.folder or scratch)
        home = survey(folder, options.instrument, seed=61, tiles=options.tiles, lens_fraction=0.003)
        test = survey(
            folder, options.instrument, seed=62, tiles=options.test_tiles, lens_fraction=0.1
        )

        def search(sky, name, model):
            how = {"model": model, "keep": "candidates", "workers": options.workers}
            return lensfinder.search(sky / "tiles", folder / f"{sky.name}-{name}", top=10, **how)

        run, adapted = search(home, "before", options.model), folder / "adapted"
        shutil.rmtree(adapted, ignore_errors=True)
        start = time.perf_counter()
        own = lensfinder.adapt(run, adapted, **effort)
        print(
            f"Adapted to {run.status()['scored']:,} objects in {time.perf_counter() - start:.0f} s."
        )
        print(f"Its own verdict: {own.meta['verdict']}", *own.pformat(max_width=-1), sep="\n")
        models = {"before": options.model, "after": adapted}
        scores = [split_scores(search(test, name, model), test) for name, model in models.items()]
    lenses, null = (np.column_stack(pair) for pair in zip(*scores, strict=True))
    planted = ScoredLenses(np.nan_to_num(lenses, nan=-np.inf), np.arange(len(lenses)))
    print(f"\n{len(lenses):,} planted lenses, {np.isnan(lenses[:, 0]).mean():.1%} not detected;")
    print(f"{len(null):,} non-lenses.")
    print("| rate | missed before | missed after | change, 95% interval | after / before |")
    for row in compare(null, {"planted": planted}, seed=0):
        before, after = row["missed_before"], row["missed_after"]
        change = f"{row['change_low']:+.3f} to {row['change_high']:+.3f}"
        print(f"| {row['rate']:g} | {before:.3f} | {after:.3f} | {change} | {after / before:.2f} |")


if __name__ == "__main__":
    main()
