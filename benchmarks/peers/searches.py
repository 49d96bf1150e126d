"""Whole searches of a catalog."""

import os
from argparse import Namespace
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

import lensfinder
from benchmarks import mocks
from benchmarks.peers.turns import emptied, in_turns, ratio, search, shares_of
from benchmarks.processes import module, timed
from lensfinder.bundles.bundle import load_bundle
from lensfinder.execution.local_cluster import ONE_THREAD, may_have_gpus
from lensfinder.storage.rankings import stored_ranking
from lensfinder_core.thresholds import null_size_needed, points_at_rates

BANDS = {"space": "vis", "ground": "u,g,r,i", "real": "r", "real-ugri": "u,g,r,i"}
REAL_COPIES = 32
RATE = 1e-3
GPU_OBJECTS_PER_CORE = {"candidates": 125_000, "all": 15_000}


def one_band_sky():
    return "real" if os.environ.get("LENSFINDER_REAL_DATA") else "space"


def listed(options, instrument):
    """The catalog of a mock, and a function that times our search of it."""
    if instrument.startswith("real"):
        mock = mocks.real_field(options.scratch, REAL_COPIES, BANDS[instrument].replace(",", ""))
    else:
        mock = mocks.survey_of(options.scratch, instrument, options.distinct)
    rows = mocks.catalog(mock, options.objects)
    file = mocks.saved(rows.select(["id", "ra", "dec"]), options.scratch / "catalog.parquet")

    def ours(**settings):
        cost = search(options, mock / "tiles", catalog=file, **{"keep": options.keep} | settings)
        status = lensfinder.Run.open(options.scratch / "run").status()
        if sum(status["dropped"].values()) > len(rows) / 100:
            raise SystemExit(f"The search left too much undone to be compared: {status}")
        return cost

    return rows, ours


def plain(options, rows, instrument, batch, model=None):
    """The cost of one process on each core, and what each of them saved."""
    commands, outs = [], []
    for number, share in enumerate(shares_of(rows, options.cores)):
        catalog = mocks.saved(share, options.scratch / f"share{number}.parquet")
        outs.append(options.scratch / f"share{number}.npz")
        arguments = [catalog, BANDS[instrument], batch, outs[-1], *([model] if model else [])]
        commands.append(module("benchmarks.peers.plain", *arguments))
    return timed(*commands, **ONE_THREAD), [dict(np.load(out)) for out in outs]


def against_plain(options, instrument, target):
    rows, ours = listed(options, instrument)
    # Neighbours in the order of the tiles, so that it opens no more files for each row than in all.
    subset = rows.sort_by("tile")[: options.plain_objects]
    batch = int(plain(options, subset, instrument, 0)[1][0]["batch"])

    def theirs():
        cost, saved = plain(options, subset, instrument, batch)
        loops_s, more = [float(each["seconds"]) for each in saved], len(rows) / len(subset) - 1
        return replace(
            cost,
            seconds=cost.seconds + more * np.mean(loops_s),
            cpu_seconds=cost.cpu_seconds + more * sum(loops_s),
        )

    print(
        f"  {len(rows):,} objects in {BANDS[instrument]}. The plain pipeline, with batches of "
        f"{batch}, is timed on {len(subset):,}: its loop is scaled up, and its start counted once."
    )
    costs = in_turns({"lensfinder": ours, "plain pipeline": theirs}, options.repeats)
    ratio(*costs, target, len(rows))
    screen = stored_ranking(lensfinder.Run.open(options.scratch / "run")).screen
    print(f"  the screen stopped {screen.stopped / len(rows) if screen else 0:.0%}")
    if not instrument.startswith("real"):
        compare_recall(options, rows.filter(rows["first"]), instrument, batch)
    emptied(options.scratch / "run")


def compare_recall(options, rows, instrument, batch):
    """Of the planted lenses, with each threshold set on the mock's distinct non-lenses."""
    is_lens = rows["is_lens"].to_numpy()
    if (~is_lens).sum() < null_size_needed(RATE):
        print(f"  recall skipped: a rate of {RATE:g} needs a larger --distinct")
        return
    run = lensfinder.Run.open(options.scratch / "run")
    scores = {"lensfinder": [pa.concat_tables(run.scored(["id", "score"]))]}
    for model in options.baselines:
        if len(load_bundle(model).manifest.bands) == len(BANDS[instrument].split(",")):
            scores["plain pipeline"] = plain(options, rows, instrument, batch, model)[1]
    for name, parts in scores.items():
        by_id = np.full(options.objects, -np.inf, np.float32)
        for part in parts:
            by_id[np.asarray(part["id"])] = np.asarray(part["score"])
        lenses, null = (by_id[rows["id"].to_numpy()[which]] for which in (is_lens, ~is_lens))
        found = (lenses >= points_at_rates([null], len(null), [RATE])[0].threshold).sum()
        print(
            f"  {name}: recall at {RATE:g} is {found / len(lenses):.1%}, {found} of "
            f"{len(lenses)} lenses among {len(null):,} non-lenses"
        )
    if len(scores) == 1:
        print("  the plain pipeline's recall needs a model with these bands in --baselines")


def one_band(options):
    against_plain(options, "space", "50, then 100")


def real_sky(options):
    if os.environ.get("LENSFINDER_REAL_DATA"):
        against_plain(options, "real", "70 for 100,000 objects, 100 for a million")
    else:
        print("  skipped: LENSFINDER_REAL_DATA does not name the folder of real images")


def four_bands(options):
    against_plain(options, "real-ugri" if one_band_sky() == "real" else "ground", "40")


def workers(options):
    rows, ours = listed(options, one_band_sky())
    contenders = {"two workers": lambda: ours(workers=2), "one worker": lambda: ours(workers=1)}
    ratio(*in_turns(contenders, options.repeats), "1.8", len(rows))
    emptied(options.scratch / "run")


def on_a_gpu(options):
    """Single runs, sized by the number of cores so that all take about four minutes."""
    if not may_have_gpus("auto"):
        print("  skipped: this machine has no NVIDIA GPU")
        return
    for keep, per_core in GPU_OBJECTS_PER_CORE.items():
        sized = Namespace(**vars(options) | {"objects": per_core * options.cores, "distinct": 3000})
        rows, ours = listed(sized, one_band_sky())
        print(f"  {len(rows):,} listed objects, --keep {keep}")
        contenders = {name: partial(ours, keep=keep, device=name) for name in ("cuda", "cpu")}
        ratio(*in_turns(contenders, 1), "10" if keep == "candidates" else "1", len(rows))
    tiles = mocks.copies(options.scratch, 2 * options.cores, "gri", mocks.PATCH_PX, "compressed")
    print(f"  detection in {2 * options.cores} compressed tiles of three bands, by default")
    contenders = {name: partial(search, options, tiles, device=name) for name in ("auto", "cpu")}
    ratio(*in_turns(contenders, 1), "1")
    emptied(options.scratch / "run")
