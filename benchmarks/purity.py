"""Are the stated numbers of lenses right?

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.purity [--only scores,learn] [--folder DIR]

With --folder, a second call reuses the mock surveys, and scores them with the present model.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

import lensfinder
from lensfinder.reports.truth import planted
from lensfinder.selection.features import best_systems
from lensfinder.simulation.truth import lenses_among, planted_lenses
from lensfinder.storage.rankings import read_selection
from tests.experiments.campaigns import coverage

UNFAMILIAR = {"kind": "survey", "bands": "g,r,i", "population": "unfamiliar", "seed": 7}
UNFAMILIAR |= {"psf_axis_ratio": 0.7, "noise_correlation": 1.0, "lens_fraction": 0.05, "tiles": 25}
GRADED = 200
CAMPAIGNS = {
    "1 to 6 graders, 20 planted": {},
    "1 grader, none planted": {"graders": 1, "planted": 0},
    "5% of impostors fool all": {"fooled": 0.05},
}


def searched(inputs, out, options, **more):
    return lensfinder.search(inputs, out, model=options.model, workers=options.workers, **more)


def unfamiliar(folder, options):
    if not (folder / "mock/lenses.csv").exists():
        lensfinder.simulate(folder / "mock", **UNFAMILIAR)
    run = searched(folder / "mock/tiles", folder / "unfamiliar", options)
    return run, planted_lenses(folder / "mock")


def scores(folder, options):
    def show(name, run, lenses=None, truth="presumably 0"):
        point = read_selection(run).ranking.thresholds[0]
        truth = truth if lenses is None else lenses_among(run.candidates(), lenses)
        stated = f"{point.lenses:.0f} ({point.lenses_low:.0f} to {point.lenses_high:.0f})"
        print(f"| {name} | {point.candidates} | {truth} | {stated} |", flush=True)

    print("| Survey | Candidates | Lenses among them | Estimate |\n|---|---|---|---|")
    for seed in range(options.seeds):
        run = lensfinder.demo(demo := folder / f"demo{seed}", seed=seed, model=options.model)
        show(f"The demo, seed {seed}", run, planted_lenses(demo / "survey"))
    if data := os.environ.get("LENSFINDER_REAL_DATA"):
        for name, path in {"Legacy Surveys": "legacy", "KiDS": "kids/field"}.items():
            show(f"{name}, real sky", searched(f"{data}/{path}", folder / path, options))
        inputs, listed = f"{data}/kids/candidates", f"{data}/kids/candidates.csv"
        run = searched(inputs, folder / "kids/candidates", options, catalog=listed)
        show("54 published KiDS candidates, real sky", run, truth="presumably most")
    show("An unfamiliar mock", *unfamiliar(folder, options))


def learn(folder, options):
    """The best 200 are graded by the truth. Which lenses do the next 200 places then hold?"""
    run, lenses = unfamiliar(folder, options)
    with tempfile.TemporaryDirectory() as scratch:
        run = shutil.copytree(run, f"{scratch}/run")
        before = lensfinder.rank(run, top=2 * GRADED)
        sheet = before["ra", "dec"][:GRADED]
        sheet["grade"] = np.where(planted(sheet, lenses) >= 0, "A", "N")
        sheet.write(f"{scratch}/grades.csv")
        lensfinder.grade(run, import_=f"{scratch}/grades.csv", grader="truth")
        after = lensfinder.rank(run, top=2 * GRADED, learn=True)
        opened = lensfinder.Run.open(run)
        ranking = read_selection(opened).ranking
        rows = before[:GRADED], before[GRADED:], after[after["grade"] == ""][:GRADED]
        rows += (best_systems(opened, ranking), lensfinder.export(run, all=True))
    seen, old, new, pooled, scored = ({*planted(each, lenses).tolist()} - {-1} for each in rows)
    print(ranking.notes[-1])
    print(
        f"Of {len(scored)} scored lenses, {len(seen)} were graded. The next {GRADED} places hold "
        f"{len(old - seen)} by score and {len(new - seen)} with --learn, which finds "
        f"{len(new - old - seen)} of the {len(scored - old - seen)} that they would have missed; "
        f"{len(pooled - old - seen)} of those are among the objects that it reorders."
    )


def campaigns(folder, options):
    print("| Campaign | Figure | Interval holds the truth | Estimate (interval) / truth |")
    for name, design in CAMPAIGNS.items():
        summary, rows = coverage(options.trials, **design)
        for figure, (held, value, low, high) in summary.items():
            print(f"| {name} | {figure} | {held:.1%} | {value:.2f} ({low:.2f} to {high:.2f}) |")
        bins = np.digitize(rows[0], [0.03, 0.1, 0.3, 0.5, 0.7, 0.9])
        means = (rows[:, bins == each].mean(1).round(2).tolist() for each in np.unique(bins))
        print("Mean p_lens and share of lenses:", *means, flush=True)


def main():
    parts = {part.__name__: part for part in (scores, learn, campaigns)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(parts), help="%(default)s")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--folder")
    parser.add_argument("--model", default="ground")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only.split(","):
            parts[name](Path(options.folder or scratch), options)


if __name__ == "__main__":
    main()
