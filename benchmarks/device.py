"""The work on a block, on this machine's GPU and on its cores. It needs only torch and numpy.

python -m benchmarks.device [--seconds 3] [--workers 1 4 8]

Each process sends a simulated block to its device again and again, and cuts, screens and scores
it with the shipped `ground` model. No file is read or written: for whole searches, use
`python -m benchmarks.peers --only gpu`.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from lensfinder_core import nets
from lensfinder_core.blocks import DeviceBlock
from lensfinder_core.committee import Committee
from lensfinder_core.cutting import Placement
from lensfinder_core.schemes import SCHEMES
from lensfinder_core.screening import Screen

MODEL = Path(__file__).parents[1] / "pipeline/lensfinder/shipped/ground"
# As many sources as KiDS has in a block of the usual size.
SIDE_PX, OBJECTS = 4096, 4500
# The bands, the stamps' pixel size in those of the image, and the share of stamps brought back.
CASES = {
    "r, keep candidates": ("r", 1.0, 0.02),
    "r, keep all": ("r", 1.0, 1.0),
    "ugri resampled, keep candidates": ("ugri", 0.93, 0.02),
}
# As a search's workers have them.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**24),
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


def arrays(name):
    """A safetensors file is the length of a JSON header, that header, and the arrays."""
    data = (MODEL / f"{name}.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        key: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])], f"<f{int(entry['dtype'][1:]) // 8}"
        ).reshape(entry["shape"])
        for key, entry in json.loads(data[8:start]).items()
        if entry["dtype"].startswith("F")
    }


def networks(name, specs):
    weights, built = arrays(name), [nets.build(s["architecture"], **s["options"]) for s in specs]
    for number, network in enumerate(built):
        own = {key: torch.tensor(weights[f"{number}.{key}"]) for key in network.state_dict()}
        network.eval().load_state_dict(own)
    return built


def model(device):
    manifest = json.loads((MODEL / "manifest.json").read_text())
    record, null = manifest["screen"], arrays("held_out")["null/" + "+".join(manifest["bands"])]
    stages = [record, record["middle"]]
    committee = Committee(
        networks("committee", manifest["committee"]),
        SCHEMES[manifest["preprocessing"]],
        device=device,
        exact_above=float(np.quantile(null, 0.98)),
    )
    cuts = [*(stage["cut"] for stage in stages), record["early_cut"]]
    screen = Screen(networks("screen", [s["network"] for s in stages]), cuts, device=device)
    return manifest["bands"], screen, committee


def sky():
    """Noise, and elliptical galaxies of which most are faint."""
    rng = np.random.default_rng(0)
    image = rng.standard_normal((SIDE_PX, SIDE_PX), np.float32)
    x, y = rng.integers(30, SIDE_PX - 30, (2, OBJECTS))
    dy, dx = np.mgrid[-30:31, -30:31]
    for column, row in zip(x, y, strict=True):
        radius = np.hypot(np.hypot(dx / rng.uniform(1, 3), dy / rng.uniform(1, 3)), 1)
        image[row + dy, column + dx] += 8 * (1 + rng.pareto(0.8)) * np.exp(-radius)
    return image, x.astype(float), y.astype(float)


def search(device, models, where, bands, step, kept):
    """One block. Returns the share of its objects that the screen passed."""
    (known, screen, committee), (image, x, y) = models, where
    matrices = np.broadcast_to(np.eye(2) * step, (len(x), 2, 2))
    placements = [Placement(image, x, y, matrices, (step, step))] * len(bands)
    block = DeviceBlock(placements, np.ones((len(x), 2, 101), bool), device)

    def batches():
        for start in range(0, len(x), block.batch_size):
            rows = np.arange(start, min(start + block.batch_size, len(x)))
            measured = block.measured(rows) if kept == 1 else block.skimmed(rows)
            if kept == 1:
                measured.pixels.cpu()
            yield measured

    present = [band in bands for band in known]
    scores, stopped, _ = screen.sift(batches(), lambda s, cuts: committee.score(s, present, cuts))
    if kept < 1:
        block.measured(np.argsort(-scores.score)[: int(kept * len(x))]).pixels.cpu()
    return 1 - stopped.mean()


def work(device, seconds, together):
    """The seconds until one block is done, peak GPU memory, and each case's rate and passes."""
    where, results = sky(), []
    together.wait()
    start = time.perf_counter()
    models = model(device)
    for case in CASES.values():
        passed = search(device, models, where, *case)
        if not results:
            first_s = time.perf_counter() - start
        together.wait()
        start, blocks = time.perf_counter(), 0
        while not blocks or time.perf_counter() - start < seconds:
            search(device, models, where, *case)
            blocks += 1
        results.append((blocks * OBJECTS / (time.perf_counter() - start), passed))
    return first_s, torch.cuda.max_memory_reserved() if device == "cuda" else 0, results


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=3, help="for each case")
    parser.add_argument("--workers", type=int, nargs="+", default=[8, 1, 4], help="on the GPU")
    options, context = parser.parse_args(), multiprocessing.get_context("spawn")
    os.environ.update(ENVIRONMENT)
    trials = [("cuda", count) for count in options.workers if torch.cuda.is_available()]
    for device, count in [*trials, ("cpu", len(os.sched_getaffinity(0)))]:
        with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
            arguments = device, options.seconds, manager.Barrier(count, timeout=120)
            futures = [pool.submit(work, *arguments) for _ in range(count)]
            first_s, peaks, results = zip(*(future.result() for future in futures), strict=True)
        print(
            f"{count} processes on {device}: the first block is done after {max(first_s):.1f} s; "
            f"{max(peaks) / 1e9:.1f} GB of GPU memory each"
        )
        for name, (rate, passed) in zip(CASES, np.sum(results, axis=0), strict=True):
            print(f"  {name:34}{rate:10,.0f} objects/s; {passed / count:.0%} pass", flush=True)


if __name__ == "__main__":
    main()
