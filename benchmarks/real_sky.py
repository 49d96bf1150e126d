"""The committees on real lenses and real galaxies, and on simulations with impostors.

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.real_sky [--only kids,euclid] [--non-lenses N]
"""

import argparse
import csv
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from astropy.coordinates import SkyCoord

import lensfinder
from lensfinder.bundles.bundle import load_bundle
from lensfinder_core.metrics import Estimate, auc, bootstrap, recall_at_rate
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.populations import Population
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.thresholds import clopper_pearson
from lensfinder_core.training.curriculum import TRAINING_INSTRUMENTS
from lensfinder_core.training.held_out import held_out_metrics, is_clear

MATCH_ARCSEC = 2.0
J1434 = {"ra": 218.727, "dec": 52.4808}
# No shipped model was trained or tuned on this seed.
SEED = 1999


def show(test, measured):
    print(f"| {test} | {measured} |", flush=True)


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def share(passed):
    return Estimate(passed.mean(), *clopper_pearson(int(passed.sum()), len(passed)))


def kids_scores(data, model, scratch):
    """Of the candidates, the field galaxies and the bright ones among those, all in r alone."""
    files = [data / "kids" / row["file"] for row in rows_of(data / "kids/candidates.csv")]
    lenses = np.array(lensfinder.score(files, model=model)["score"])
    galaxies = rows_of(data / "kids/field_galaxies.csv")
    run = lensfinder.search(
        data / "kids/field/field_r.fits.fz",
        scratch / "kids",
        model=model,
        catalog=data / "kids/field_galaxies.csv",
        workers=1,
    )
    scored = pa.concat_tables(run.scored(["id", "score"])).to_pydict()
    score_of = dict(zip(scored["id"], scored["score"], strict=True))
    listed = [row for row in galaxies if int(row["id"]) in score_of]
    field = np.array([score_of[int(row["id"])] for row in listed])
    return lenses, field, field[[row["bright"] == "1" for row in listed]]


def kids(data, models, scratch):
    lenses, field, bright = kids_scores(data, models["ground"], scratch)
    recall = bootstrap(partial(recall_at_rate, rate=0.01), lenses, field)
    show(f"KiDS, {len(lenses)} candidates: recall at 1% of {len(field)} galaxies", recall)
    show(f"KiDS: AUC against {len(bright)} bright galaxies", bootstrap(auc, lenses, bright))


def blind_rank(inputs, out, model, *, ra, dec):
    """The rank of the best candidate at the lens, its score, and that of the best other one."""
    run = lensfinder.search(inputs, out, model=model, top=100, workers=1)
    count = sum(map(len, run.scored(["score"])))
    candidates = run.candidates()
    lens = SkyCoord(float(ra), float(dec), unit="deg")
    apart = SkyCoord(candidates["ra"], candidates["dec"], unit="deg").separation(lens).arcsec
    at_lens, others = candidates[apart < MATCH_ARCSEC], candidates[apart >= MATCH_ARCSEC]
    if not len(at_lens):
        return "not a candidate"
    rival = f"{others['score'][0]:.1f}" if len(others) else "none"
    return (
        f"rank {at_lens['rank'][0]} of {count} "
        f"(score {at_lens['score'][0]:.1f}, best other {rival})"
    )


def euclid(data, models, scratch):
    for number, row in enumerate(rows_of(data / "euclid/labels.csv")):
        path, out = data / "euclid" / row["file"], scratch / f"euclid{number}"
        found = blind_rank(path, out, models["space"], ra=row["ra"], dec=row["dec"])
        show(f"Euclid {path.stem}, blind", found)


def cfhtls(data, models, scratch):
    folder = data / "formats/cfhtls_lens_j1434"
    found = blind_rank(folder, scratch / "cfhtls", models["ground"], **J1434)
    show("CFHTLS J1434, blind", found)


def challenge(data, models, scratch):
    """Each kind of stamp is scored by its own model, and the two are pooled."""
    scores = {True: [], False: []}
    for row in rows_of(data / "bologna/labels.csv"):
        name = row["kind"].removesuffix("_based")
        files = sorted((data / "bologna" / row["kind"]).rglob(f"*-{row['id']}.fits"))
        scale = INSTRUMENTS[name].pixel_scale_arcsec
        (score,) = lensfinder.score(files, model=models[name], pixel_scale=scale)["score"]
        scores[row["is_lens"] == "1"].append(score)
    test = f"Challenge, {len(scores[True])} lenses and {len(scores[False])} non-lenses: AUC"
    show(test, bootstrap(auc, scores[True], scores[False]))


def hst(data, models, scratch):
    """There are no real non-lenses to go with these, so the rates are the simulated null's."""
    files = [data / "hst" / row["file"] for row in rows_of(data / "hst/labels.csv")]
    scores = np.array(lensfinder.score(files, model=models["space"])["score"])
    bundle = load_bundle(models["space"])
    null = bundle.null_scores(bundle.manifest.bands)
    for rate in (1e-2, 1e-3):
        test = f"HST, {len(scores)} lenses: recall at {rate:g} of simulated non-lenses"
        show(test, share(scores > np.quantile(null, 1 - rate)))


def simulated(name, model, non_lenses, device):
    """First the usual instrument, with bands absent at random; then what further bands add."""
    bundle = load_bundle(model)
    exact_above = np.quantile(bundle.null_scores(bundle.manifest.bands), 0.998)
    committee = bundle.committee(device, exact_above)

    usual, bands = INSTRUMENTS[name], bundle.manifest.bands

    def scores_of(instrument, band_sets, lens_fraction, start, count):
        simulator = Simulator(instrument, Population(lens_fraction=lens_fraction), SEED, device)
        parts = []
        for stamps in simulator.batches(count, start=start):
            pixels = stamps.pixels[is_clear(stamps.truth) if lens_fraction else slice(None)]
            parts.append(
                [
                    committee.score(pixels[:, : len(some)], [band in some for band in bands]).score
                    for some in band_sets
                ]
            )
        return np.concatenate(parts, axis=1)

    def measure(label, instrument, band_sets):
        nulls = scores_of(instrument, band_sets, 0, 0, non_lenses)
        found = scores_of(instrument, band_sets, 1, non_lenses, max(200, non_lenses // 60))
        for some, lenses, null in zip(band_sets, found, nulls, strict=True):
            sample = f"{label} {'+'.join(some)}, {len(lenses):,} clear lenses in {len(null):,}"
            for figure, value in held_out_metrics(lenses, null).items():
                show(f"Simulated {name}, {sample}: {figure}", value)

    measure("some of", usual, [usual.bands])
    if bands == TRAINING_INSTRUMENTS[name].bands:
        every = replace(TRAINING_INSTRUMENTS[name], drops_bands=False)
        measure("all of", every, [usual.bands, bands])


REAL = {test.__name__: test for test in (kids, euclid, cfhtls, challenge, hst)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join([*REAL, *INSTRUMENTS]), help="%(default)s")
    parser.add_argument("--non-lenses", type=int, default=300_000)
    parser.add_argument("--space", default="space", help="another model to test")
    parser.add_argument("--ground", default="ground", help="another model to test")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    tests, models = options.only.split(","), {"space": options.space, "ground": options.ground}
    data = os.environ.get("LENSFINDER_REAL_DATA")
    if set(tests) - {*REAL, *INSTRUMENTS}:
        parser.error(f"--only takes some of {parser.get_default('only')}")
    if set(tests) & set(REAL) and not data:
        parser.error("LENSFINDER_REAL_DATA must name the folder of real images")
    print("| test | measured (95% interval) |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for test in tests:
            if test in REAL:
                REAL[test](Path(data), models, Path(scratch))
            else:
                simulated(test, models[test], options.non_lenses, options.device)


if __name__ == "__main__":
    main()
