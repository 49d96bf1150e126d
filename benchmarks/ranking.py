"""Time and peak memory of `lensfinder rank` on a run of made-up scores.

python -m benchmarks.ranking [--rows 10e6] [--known 30000]

The run takes about 80 bytes a row on disk. It has no stamps, so no Einstein radius is measured.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.processes import command_line, timed
from tests.scored_runs import TILE_DEG, TILES_IN_A_ROW, make_run, objects


def write_known(path, count, tiles):
    """Positions all over the sky, and one in each tile."""
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    inside = np.arange(min(tiles, count))
    ra[inside] = 150 + TILE_DEG * (inside % TILES_IN_A_ROW + rng.random(len(inside)))
    dec[inside] = TILE_DEG * (inside // TILES_IN_A_ROW + rng.random(len(inside)))
    np.savetxt(path, np.column_stack([ra, dec]), "%.6f", ",", header="ra,dec", comments="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=10e6)
    parser.add_argument("--unit-rows", type=int, default=10_000, help="objects in each unit")
    parser.add_argument("--known", type=int, default=0, help="match this many known lenses")
    parser.add_argument("--export", metavar="NAME", help="then time `export --all` to this file")
    parser.add_argument("--scratch", help="where to put the run; default: the temporary folder")
    options = parser.parse_args()
    tiles = int(options.rows // options.unit_rows)
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        run, known = Path(scratch, "run"), None
        make_run(run, (objects(options.unit_rows, tile=tile) for tile in range(tiles)))
        if options.known:
            write_known(known := f"{scratch}/known.csv", options.known, tiles)
        code = f"from lensfinder.operations.rank import rank; rank({str(run)!r}, known={known!r})"
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        seconds = time.perf_counter() - start
        with (run / "candidates.csv").open() as lines:
            candidates = sum(1 for _ in lines) - 1
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        if options.export:
            out = Path(scratch, options.export)
            print("export --all:", timed(command_line("export", run, all=True, out=out)))
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(
        f"{tiles * options.unit_rows:,} rows in {tiles:,} units, {candidates:,} candidates: "
        f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), peak {peak_gb:.2f} GB"
    )


if __name__ == "__main__":
    main()
