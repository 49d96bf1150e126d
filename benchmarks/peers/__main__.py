import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

from benchmarks import peers
from benchmarks.peers import searches, stages
from benchmarks.processes import scratch_folder

PEERS = ["cutana==0.4.0"]
ROWS = {
    "search": searches.one_band,
    "real-sky": searches.real_sky,
    "four-bands": searches.four_bands,
    "workers": searches.workers,
    "cutting": stages.cutting,
    "zoobot-size": stages.zoobot_size,
    "detection": stages.detection,
    "start-up": stages.start_up,
    "networks": stages.networks,
    "gpu": searches.on_a_gpu,
}


def parsed():
    parser = argparse.ArgumentParser(
        description=peers.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=ROWS, default=list(ROWS))
    add("--repeats", type=int, default=3)
    add("--objects", type=int, default=100_000, help="rows of the catalog")
    add("--distinct", type=int, default=10_000, help="how many of them are simulated")
    add("--plain-objects", type=int, default=1500, help="rows that the plain pipeline is timed on")
    add("--side", type=int, default=19_200, help="of the tile for detection, in pixels")
    add("--baselines", nargs="+", default=[], metavar="MODEL", help="trained ones, for recall")
    add("--peers", type=Path, metavar="FOLDER", help="an environment that has Cutana")
    add("--install-peers", type=Path, metavar="FOLDER", help="make that environment, and use it")
    add("--peers-python", default="python3.13", help="for that environment: 3.11 to 3.13")
    add("--keep", default="all", help="which stamps our searches store")
    add("--scratch", metavar="FOLDER", help="the disk to use; inputs stay there for the next time")
    return parser.parse_args()


def main():
    options = parsed()
    if folder := options.install_peers:
        subprocess.run([options.peers_python, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *PEERS], check=True)
        options.peers = folder
    options.cores = len(os.sched_getaffinity(0))
    print(f"{options.cores} cores, {platform.machine()}; medians of {options.repeats}, in turns.")
    with scratch_folder(options.scratch) as scratch:
        options.scratch = Path(scratch)
        for name in options.only:
            print(f"\n{name}", flush=True)
            ROWS[name](options)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
