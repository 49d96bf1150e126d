"""`ground` on real lenses, at thresholds that real detections set.

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.real_recall [--model MODEL]
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import lensfinder
from benchmarks.real_sky import kids_scores, rows_of, show
from lensfinder_core.metrics import auc, bootstrap, recall_at_rate


def detections(files, out, model):
    """Unscreened scores of everything detected."""
    run = lensfinder.search(files, out, model=model, screen=False, workers=1)
    return pa.concat_tables(run.scored(["score"]))["score"].to_numpy()


def stack_scores(path, model, bands, pixel_scale):
    table = lensfinder.score(path, model=model, bands=bands, pixel_scale=pixel_scale)
    return np.nan_to_num(np.ma.filled(table["score"], np.nan), nan=-np.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ground")
    model, data = parser.parse_args().model, Path(os.environ["LENSFINDER_REAL_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        kids, field, bright = kids_scores(data, model, Path(scratch))
        legacy = detections(data / "legacy", f"{scratch}/legacy", model)
        in_colour = detections(data / "kids/field", f"{scratch}/ugri", model)
    null = np.concatenate([legacy, field])
    warps = stack_scores(data / "spacewarps/stamps.npy", model, "g,r,i", 0.2)
    grades = np.array([float(r["expert_grade"]) for r in rows_of(data / "spacewarps/labels.csv")])
    quasars = stack_scores(data / "ps1_quasars/stamps.npy", model, "g,r,i,z,y", 0.25)
    lenses = {"KiDS candidates": kids, "Space Warps": warps[grades >= 2], "quasars": quasars}

    print("| test | measured (95% interval) |\n|---|---|")
    for name, scores in lenses.items():
        recall = bootstrap(partial(recall_at_rate, rate=1e-3), scores, null)
        show(f"{len(scores)} {name}: recall at 1e-3 of {len(null):,} detections", recall)
    show(f"KiDS: AUC against {len(bright)} bright galaxies", bootstrap(auc, kids, bright))
    poor = warps[grades < 1]
    sure = lenses["Space Warps"]
    show(f"Space Warps: AUC against {len(poor)} graded under 1", bootstrap(auc, sure, poor))
    # The null above has one band, and these lenses have several.
    for name in ("Space Warps", "quasars"):
        recall = bootstrap(partial(recall_at_rate, rate=1e-2), lenses[name], in_colour)
        show(f"{name}: recall at 1e-2 of {len(in_colour):,} KiDS detections in ugri", recall)


if __name__ == "__main__":
    main()
