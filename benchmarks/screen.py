"""What the screen and the quick pass cost in lenses, against the whole committee in float32.

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.screen [--lenses 4000] [--non-lenses 20000]

Simulated lenses are judged at the thresholds of the bundle's own null. Real ones are judged at
those too, and at the score that 1% of all the detections in the KiDS field exceed.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import lensfinder
from lensfinder.bundles.bundle import SHIPPED
from lensfinder.bundles.scorer import Scorer
from lensfinder.flags import Flag
from lensfinder.selection.nulls import DEFAULT_RATES
from lensfinder.surveys.cutouts.files import find_cutouts
from lensfinder.surveys.cutouts.reading import read_cutouts
from lensfinder_core.screening import MIDDLE, WHOLE, Screen
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator

SEED = 2999
REAL_LENSES = {
    "space": {"hst/*.fits": {}},
    "ground": {
        "kids/candidates/*.fits": {},
        "spacewarps/stamps.npy": {"bands": "g,r,i", "pixel_scale": 0.2},
        "ps1_quasars/stamps.npy": {"bands": "g,r,i,z,y", "pixel_scale": 0.25},
    },
}


def both_ways(name, batches, bands=None):
    """The committee's float32 scores, a default search's scores, and which stamps it stopped."""
    exact, usual = Scorer.of(name, exact=True), Scorer.of(name, screen=True)
    pairs = [(exact.score([pixels], bands), usual.score([pixels], bands)) for pixels in batches]
    truth, found = (pa.concat_tables(column) for column in zip(*pairs, strict=True))
    stopped = found["flags"].to_numpy() & Flag.SCREENED > 0
    return truth["score"].to_numpy(), found["score"].to_numpy(), stopped


def simulated(name, lens_fraction, count):
    simulator = Simulator(INSTRUMENTS[name], Population(lens_fraction=lens_fraction), SEED)
    batches = (stamps.pixels.numpy() for stamps in simulator.batches(count, size=512))
    return both_ways(name, batches, simulator.instrument.bands)


def real_lenses(name, files, reading):
    manifest = Scorer.of(name).bundle.manifest
    batches = read_cutouts(
        find_cutouts(files, **reading),
        model_bands=manifest.bands,
        pixel_scale_arcsec=manifest.pixel_scale_arcsec,
        pixel_scale_range_arcsec=manifest.pixel_scale_range_arcsec,
    )
    return both_ways(name, (batch.pixels for batch in batches))


def detections(name, tiles):
    with tempfile.TemporaryDirectory() as folder:
        if tiles is None:
            lensfinder.simulate(f"{folder}/mock", kind="survey", instrument=name, tiles=2)
        run = lensfinder.search(tiles or f"{folder}/mock/tiles", f"{folder}/run", model=name)
        return run.stamps(pa.concat_tables(run.scored())).pixels


def steps(label, name, pixels):
    """The share that is left after each step of the screen."""
    bundle = Scorer.of(name).bundle
    cuts, scores = bundle.manifest.screen.cuts, bundle.committee().score(pixels)
    screen = Screen(bundle.networks("screen"), cuts)
    margins = [*(screen.margins(pixels, n) for n in (MIDDLE, WHOLE)), scores.early - cuts[-1]]
    left = np.logical_and.accumulate(np.array(margins) >= 0)
    lost = ~left[-1] & (scores.score >= np.quantile(scores.score, 0.99))
    shares = ", ".join(f"{share:.1%}" for share in left.mean(axis=1))
    print(f"  {label}: of {len(pixels):,}, {shares} are left; {lost.sum()} of the best 1% are not")


def losses(label, lenses, thresholds):
    scores, _, stopped = lenses
    counts = [
        f"{stopped[scores >= level].sum()} of {(scores >= level).sum():,} at {rate}"
        for rate, level in thresholds.items()
    ]
    print(f"  {label}, stopped of those that pass: {'; '.join(counts)}", flush=True)


def agreement(label, sample, top):
    exact, found, stopped = sample
    shared = np.intersect1d(np.argsort(-exact)[:top], np.argsort(-found)[:top])
    print(
        f"  {label}: {stopped.mean():.1%} of {len(exact):,} stopped, "
        f"{np.mean(exact == found):.1%} scored again in float32, the other scores off by "
        f"{np.std((found - exact)[~stopped & (exact != found)]):.2f}; "
        f"{len(shared):,} of the top {top:,} shared"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(SHIPPED))
    parser.add_argument("--lenses", type=int, default=4000)
    parser.add_argument("--non-lenses", type=int, default=20_000)
    options = parser.parse_args()
    data = os.environ.get("LENSFINDER_REAL_DATA")
    for name in options.only.split(","):
        bundle = Scorer.of(name).bundle
        null = bundle.null_scores(bundle.manifest.bands)
        thresholds = {f"{rate:g}": np.quantile(null, 1 - rate) for rate in DEFAULT_RATES}
        print(f"{name}: guards scores from {bundle.manifest.screen.guards_above:.1f}")
        losses("simulated lenses", simulated(name, 1, options.lenses), thresholds)
        agreement("simulated survey", simulated(name, 0.005, options.non_lenses), 1000)
        if name == "space":
            steps("mock survey", name, detections(name, None))
        elif data:
            kids = detections(name, Path(data, "kids/field/field_r.fits.fz"))
            steps("KiDS", name, kids)
            steps("Legacy", name, detections(name, Path(data, "legacy")))
            field = both_ways(name, [kids])
            agreement("real KiDS field", field, len(field[0]) // 100)
            level = np.quantile(field[0], 0.99)
            thresholds[f"the field's 0.01 (score {level:.1f})"] = level
        for pattern, reading in REAL_LENSES[name].items() if data else ():
            found = real_lenses(name, sorted(Path(data).glob(pattern)), reading)
            losses(f"real lenses in {pattern}", found, thresholds)


if __name__ == "__main__":
    main()
