"""Single stages: cutting, detection, start-up and the networks."""

import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import zarr
from astropy.io import fits
from scipy.spatial import KDTree

import lensfinder
from benchmarks import mocks
from benchmarks.peers.searches import listed
from benchmarks.peers.turns import emptied, in_turns, ratio, search, shares_of
from benchmarks.processes import LENSFINDER, command_line, module, timed
from lensfinder_core import STAMP_PX

SAME_SOURCE_PX = 5


def cutting(options):
    if options.peers is None:
        print("  skipped: Cutana needs --peers or --install-peers")
        return
    rows, ours = listed(options, "space")
    out, script = options.scratch / "cutana", Path(__file__).with_name("with_cutana.py")
    python = options.peers.absolute() / "bin/python"
    # Cutana leaves one core unused, so each core gets a Cutana of its own.
    commands = [
        [python, script, mocks.saved(_for_cutana(share), f"{out}{n}.parquet"), out / str(n)]
        for n, share in enumerate(shares_of(rows, options.cores))
    ]
    timed([python, "-c", "import cutana"])

    def theirs():
        emptied(options.scratch / "run")
        cost = timed(*commands)
        cut = sum(zarr.open(path, mode="r")["images"].shape[0] for path in out.rglob("*.zarr"))
        emptied(out)
        if cut < 0.99 * len(rows):
            raise SystemExit(f"Cutana cut only {cut:,} of {len(rows):,} stamps.")
        return cost

    contenders = {"lensfinder": lambda: ours(until="stamps"), "Cutana": theirs}
    ratio(*in_turns(contenders, options.repeats), "5", len(rows))


def _for_cutana(rows):
    return pa.table(
        {
            "SourceID": rows["id"].cast(pa.string()),
            "RA": rows["ra"],
            "Dec": rows["dec"],
            "diameter_pixel": pa.repeat(STAMP_PX, len(rows)),
            "fits_file_paths": [f"['{tile}_vis.fits']" for tile in rows["tile"].to_pylist()],
        }
    )


def detection(options):
    """Ours is a search that finds every source too small to cut."""
    file = mocks.huge_tile(options.scratch, options.side, "r") / "huge_r.fits"
    out = options.scratch / "sep.npy"
    contenders = {
        "lensfinder": lambda: search(options, file, until="stamps", min_size=1000),
        "sep": lambda: timed(module("benchmarks.peers.with_sep", file, out)),
    }
    ratio(*in_turns(contenders, options.repeats), "2")
    run = lensfinder.Run.open(options.scratch / "run")
    units = [(run.unit(unit.name), unit.receipt) for tile in run.tiles() for unit in tile.units]
    found = pa.concat_tables(unit.read_table(receipt, "objects") for unit, receipt in units)
    ours, theirs = np.column_stack([found["x"], found["y"]]), np.load(out)
    places, bright = np.column_stack([theirs["x"], theirs["y"]]), theirs["snr"] > 20
    in_ours = KDTree(ours).query(places)[0] <= SAME_SOURCE_PX
    in_theirs = KDTree(places).query(ours)[0] <= SAME_SOURCE_PX
    print(
        f"  Within 1 arcsec, sep has {in_theirs.mean():.1%} of our {len(ours):,} sources. We have "
        f"{in_ours.mean():.1%} of its {len(theirs):,}, and {in_ours[bright].mean():.1%} of the "
        f"{bright.sum():,} with a signal-to-noise over 20."
    )
    emptied(options.scratch / "run")


def start_up(options):
    pixels, header = mocks.patch(options.scratch, "r")
    cutout, out = options.scratch / "cutout.fits", options.scratch / "score.csv"
    fits.writeto(cutout, pixels[:STAMP_PX, :STAMP_PX], header, overwrite=True)
    contenders = {
        "--help (target 0.3 s)": lambda: timed([*LENSFINDER, "--help"]),
        "score one (target 3 s)": lambda: timed(command_line("score", cutout, out=out)),
    }
    in_turns(contenders, options.repeats)


def networks(options):
    """Scoring alone, and a training step."""
    subprocess.run(module("benchmarks.scoring"), check=True)
