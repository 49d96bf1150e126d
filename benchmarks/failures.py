"""Disturb a search in every way that it should survive, and compare each resume with a quiet run.

    python -m benchmarks.failures [--kills 20] [--seed 0] [--only TEXT]

The exit code is 1 if any catalog differs, finished work is redone, or a process is left behind.
"""

import argparse
import logging
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import numpy as np

from tests import disturbances as harm
from tests.services import s3_server

# The merged run record, the ranking, the catalog and the report are the last files written.
LAST_FILES = 6


def kill_moments(count, files, rng):
    """While workers start, among the last files, and one in each equal part of the rest."""
    moments = [(0, rng.uniform(0.05, 0.3))]
    moments += [(files - int(back), 0) for back in rng.permutation(LAST_FILES)[: count // 6]]
    edges = np.linspace(1, files - 3 * LAST_FILES, max(1, count - len(moments)) + 1).astype(int)
    # Without a delay, the kill comes between the writing of a file and its renaming.
    for at in rng.integers(edges[:-1], edges[1:]):
        moments.append((int(at), rng.choice([0, rng.uniform(0, 0.03)])))
    return sorted(moments)[:count]


def s3_outage(survey, out, **options):
    with s3_server() as s3:
        whole_tiles = harm.Survey.kept_in(survey.folder, harm.BLOCK_PX)
        return harm.s3_outage(whole_tiles, s3, f"s3://survey/{out.name}", **options)


def crash_in_pixels(survey, out):
    whole_tiles = harm.Survey.kept_in(survey.folder, harm.BLOCK_PX)
    return harm.crashing_tile(whole_tiles, out, poison="/units/tile2")


def trials(files, kills, rng):
    """Each one's name, and a function of the survey and a new run folder."""
    early, late = (int(rng.integers(files * part, files * (part + 0.3))) for part in (0.15, 0.5))
    for at, delay_s in kill_moments(kills, files, rng):
        kill = partial(harm.killed_driver, at=at, delay_s=delay_s)
        yield f"SIGKILL of the driver {delay_s:.3f} s after file {at}", kill
    yield f"SIGKILL of a worker at file {late}", partial(harm.killed_worker, at=late)
    yield "Ctrl-C while workers start", partial(harm.interrupted, at=0, delay_s=0.5)
    yield f"Ctrl-C at file {early}", partial(harm.interrupted, at=early)
    yield f"SIGTERM at file {late}", partial(harm.interrupted, kind="terminate", at=late)
    for at in (early, files - 2):
        yield f"full disk at file {at}", partial(harm.full_disk, at=at)
    yield "S3 refuses connections", partial(s3_outage, after=65, workers=2)
    yield "S3 answers 503", partial(s3_outage, after=61, busy=True)
    yield "crash in a tile's header", partial(harm.crashing_tile, poison="tile2_r.fits")
    yield "crash in a tile's pixels", crash_in_pixels
    for damage in harm.DAMAGES:
        for what, name in (("stamp chunk", harm.STAMP_CHUNK), ("score file", harm.SCORE_FILE)):
            yield f"{damage} {what}", partial(harm.damaged_file, name=name, damage=damage)
        unscored = partial(harm.damaged_before_scoring, damage=damage)
        yield f"{damage} stamp chunk before scoring", unscored


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=20, help="how often to kill the driver")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the trials with this in their name")
    options = parser.parse_args()
    logging.getLogger("lensfinder").setLevel(logging.ERROR)
    passed = []
    with tempfile.TemporaryDirectory() as scratch:
        survey = harm.Survey.kept_in(Path(scratch) / "survey")
        files = harm.nothing(survey, Path(scratch) / "quiet")
        print(f"Two workers give the catalog of an inline search, in {files} files.", flush=True)
        for name, trial in trials(files, options.kills, np.random.default_rng(options.seed)):
            if options.only in name:
                passed.append(attempt(name, trial, survey, Path(scratch) / f"run{len(passed)}"))
    print(f"{sum(passed)} of {len(passed)} trials gave the undisturbed catalog.")
    return 0 if passed and all(passed) else 1


def attempt(name, trial, survey, out):
    try:
        kept = trial(survey, out)
    except Exception:  # noqa: BLE001
        print(f"FAILED  {name}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"ok      {name}" + ("" if kept is None else f"; {kept} units kept"), flush=True)
    return True


if __name__ == "__main__":
    sys.exit(main())
