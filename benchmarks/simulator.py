"""The simulator's ray tracing against lenstronomy's, in speed and accuracy, and whole stamps.

python -m benchmarks.simulator [--count 1024] [--device cuda]
"""

import argparse
import time

import numpy as np
import torch

from lensfinder_core.sim.arcs import RAYS_ACROSS
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import BATCH, Simulator
from tests import reference_lenses as lenses

# About as many lenses as one batch of the simulator holds.
COMPARED = 48
REFERENCE_SUPERSAMPLING = 9


def rate(work, count, calls):
    """Items a second, where each call makes `count`."""
    work()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return calls * count / (time.perf_counter() - start)


def compare(name, count, device):
    canvas = INSTRUMENTS[name].canvas(101)
    drawn = lenses.draw_lenses(COMPARED, device=device)
    arguments = lenses.all_arguments(*drawn)
    reference = lenses.their_images(lenses.their_model(REFERENCE_SUPERSAMPLING, canvas), arguments)
    renderers = {
        f"lensfinder, {n} rays across": lambda n=n: (
            lenses.our_images(*drawn, canvas, n).cpu().numpy()
        )
        for n in (RAYS_ACROSS, 128, 192)
    }
    for factor in (1, 2, 3):
        model = lenses.their_model(factor, canvas)
        renderers[f"lenstronomy, {factor}x"] = lambda m=model: lenses.their_images(m, arguments)
    for label, render in renderers.items():
        error = np.median(lenses.errors(render(), reference))
        speed = rate(render, COMPARED, max(1, count // COMPARED))
        print(f'| {canvas.pixel_scale_arcsec}" | {label} | {error:.2%} | {speed:,.0f} |')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1024)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| pixels | lensed source drawn by | median error | images/s |\n|---|---|---|---|")
    for name in INSTRUMENTS:
        compare(name, options.count, options.device)
    for name, instrument in INSTRUMENTS.items():
        simulator = Simulator(instrument, device=options.device)
        calls = max(1, options.count // BATCH)
        speed = rate(lambda s=simulator: s.draw(range(BATCH)), BATCH, calls)
        print(f"Whole {name} stamps, with impostors, PSF, noise and artefacts: {speed:,.0f}/s")


if __name__ == "__main__":
    main()
