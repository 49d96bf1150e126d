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
from benchmarks.peers.searches import BANDS, listed, one_band_sky
from benchmarks.peers.turns import emptied, in_turns, ratio, search, shares_of
from benchmarks.processes import LENSFINDER, Cost, command_line, module, timed
from lensfinder.execution.local_cluster import ONE_THREAD
from lensfinder_core import STAMP_PX

SAME_SOURCE_PX = 5
CONVNEXT, CONVNEXT_STAMPS = "benchmarks.peers.with_convnext", 48


def _cutana(options, rows, band, then=lambda folders: Cost(0, 0, 0)):
    """A function that times Cutana on `rows`, and whatever is `then` done with its folders."""
    out, script = options.scratch / "cutana", Path(__file__).with_name("with_cutana.py")
    python = options.peers.absolute() / "bin/python"
    # Cutana leaves one core unused, so each core gets a Cutana of its own.
    commands = [
        [python, script, mocks.saved(_for_cutana(share, band), f"{out}{n}.parquet"), out / str(n)]
        for n, share in enumerate(shares_of(rows, options.cores))
    ]
    timed([python, "-c", "import cutana"])

    def theirs():
        emptied(options.scratch / "run")
        cost = timed(*commands)
        cut = sum(zarr.open(path, mode="r")["images"].shape[0] for path in out.rglob("*.zarr"))
        if cut < 0.99 * len(rows):
            raise SystemExit(f"Cutana cut only {cut:,} of {len(rows):,} stamps.")
        more = then([command[-1] for command in commands])
        emptied(out)
        peak_gb = max(cost.peak_gb, more.peak_gb)
        return Cost(cost.seconds + more.seconds, cost.cpu_seconds + more.cpu_seconds, peak_gb)

    return theirs


def cutting(options):
    if options.peers is None:
        print("  skipped: Cutana needs --peers or --install-peers")
        return
    rows, ours = listed(options, one_band_sky())
    theirs = _cutana(options, rows, BANDS[one_band_sky()])
    contenders = {"lensfinder": lambda: ours(until="stamps"), "Cutana": theirs}
    ratio(*in_turns(contenders, options.repeats), "5", len(rows))


def zoobot_size(options):
    """Cutana cuts every stamp. The network is timed on a few, and scaled up to them all."""
    if options.peers is None:
        print("  skipped: Cutana needs --peers or --install-peers")
        return
    rows, ours = listed(options, one_band_sky())

    def network(folders):
        outs = [folder / "seconds.npz" for folder in folders]
        commands = (module(CONVNEXT, out.parent, CONVNEXT_STAMPS, out) for out in outs)
        cost, saved = timed(*commands, **ONE_THREAD), [np.load(out) for out in outs]
        more = [each["each"] * len(rows) / len(outs) - each["tried"] for each in saved]
        print(f"  the network alone: {sum(1 / each['each'] for each in saved):,.0f} stamps/s")
        return Cost(cost.seconds + np.mean(more), cost.cpu_seconds + sum(more), cost.peak_gb)

    theirs = _cutana(options, rows, BANDS[one_band_sky()], network)
    contenders = {"lensfinder": ours, "Cutana and ConvNeXt-Nano": theirs}
    ratio(*in_turns(contenders, options.repeats), "100", len(rows))


def _for_cutana(rows, band):
    return pa.table(
        {
            "SourceID": rows["id"].cast(pa.string()),
            "RA": rows["ra"],
            "Dec": rows["dec"],
            "diameter_pixel": pa.repeat(STAMP_PX, len(rows)),
            "fits_file_paths": [f"['{tile}_{band}.fits']" for tile in rows["tile"].to_pylist()],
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
