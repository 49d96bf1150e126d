"""How often a lens becomes one source, centred on its galaxy: this detector against `sep.extract`.

python -m benchmarks.detection [--stamps 3000]

Real lenses and galaxies are added if LENSFINDER_REAL_DATA is set.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import sep

from lensfinder.io.tables import read_table
from lensfinder.surveys.cutouts.files import find_cutouts
from lensfinder.surveys.cutouts.reading import read_cutouts
from lensfinder_core.detection import detect
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import Simulator

CENTRED_ARCSEC = {"space": 0.7, "ground": 1.0}


def ours(image, scale):
    sources = detect(image, pixel_scale_arcsec=scale)
    return sources.x, sources.y


def with_sep(deblend_cont):
    def find(image, scale):
        invalid = np.isnan(image)
        data = np.nan_to_num(image / np.nanstd(image))
        sky = sep.Background(data, mask=invalid, bw=101, bh=101)
        found = sep.extract(
            data - sky, 1.5, err=sky.globalrms, mask=invalid, deblend_cont=deblend_cont
        )
        return found["x"], found["y"]

    return find


METHODS = {"lensfinder": ours, "sep, default": with_sep(0.005), "sep, no deblending": with_sep(1.0)}


def report(label, kind, images, theta_e_arcsec):
    scale, tolerance = INSTRUMENTS[kind].pixel_scale_arcsec, CENTRED_ARCSEC[kind]
    for name, find in METHODS.items():
        outcomes = []
        for image, theta_e in zip(images, theta_e_arcsec, strict=True):
            distance = np.hypot(*(np.array(find(np.ascontiguousarray(image), scale)) - 50)) * scale
            centred, within = (distance < tolerance).any(), distance < 1.4 * theta_e + tolerance
            outcomes.append([within.any(), centred, centred and within.sum() == 1])
        shares = "".join(f"{share:10.1%}" for share in np.mean(outcomes, axis=0))
        print(f"{label:26} {len(images):5} {name:20}{shares}")


def simulated(kind, count):
    instrument = INSTRUMENTS[kind]
    band = instrument.bands.index("r") if "r" in instrument.bands else 0
    images, radii = [], []
    for stamps in Simulator(instrument, seed=424242).batches(count):
        pixels = stamps.pixels[:, band].numpy()
        wanted = stamps.truth["is_lens"] & (np.isnan(pixels).mean(axis=(1, 2)) < 0.05)
        images += list(pixels[wanted])
        radii += list(stamps.truth["theta_e_arcsec"][wanted])
    return images, radii


def real(paths, kind):
    batches = read_cutouts(
        find_cutouts(paths),
        model_bands=["r"],
        pixel_scale_arcsec=INSTRUMENTS[kind].pixel_scale_arcsec,
        pixel_scale_range_arcsec=(0.01, 1),
    )
    return {
        Path(file).name: pixels[0]
        for batch in batches
        for file, pixels in zip(batch.rows["file"].to_pylist(), batch.pixels, strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stamps", type=int, default=3000, help="about a third are lenses")
    count = parser.parse_args().stamps
    print(f"{'sample':26} {'count':>5} {'method':20}    listed   centred and alone")
    for kind in INSTRUMENTS:
        report(f"simulated, {kind}", kind, *simulated(kind, count))
    if folder := os.environ.get("LENSFINDER_REAL_DATA"):
        hst, labels = real(f"{folder}/hst", "space"), read_table(f"{folder}/hst/labels.csv")
        images = [hst[name] for name in labels["file"].to_pylist()]
        report("real, HST lenses", "space", images, labels["theta_e_arcsec"].to_pylist())
        kids = list(real(f"{folder}/kids/candidates", "ground").values())
        # Their radii are not known; most published candidates have about this one.
        report("real, KiDS candidates", "ground", kids, [2.0] * len(kids))


if __name__ == "__main__":
    main()
