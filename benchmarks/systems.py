"""Whole searches: is each lens one row, on its deflector, whatever lies beside it?

python -m benchmarks.systems [--only mocks|star|kids]

`star` and `kids` need LENSFINDER_REAL_DATA.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy.spatial import KDTree

import lensfinder
from benchmarks.real_sky import rows_of
from lensfinder.io.tables import read_table
from lensfinder.reports.truth import planted
from lensfinder.simulation.truth import planted_lenses
from lensfinder_core.sky import ARCSEC, positions, separation_deg, vectors
from lensfinder_core.thresholds import clopper_pearson

CENTRED_ARCSEC, SYSTEM_ARCSEC = 0.3, 4.0
# One published position is 2.4 arcsec from its galaxy, and every star is further from both.
LISTED_ARCSEC = 2.5
KIDS_SCALE_ARCSEC = 0.214


def mocks(scratch):
    """The lenses are given as known, so that the other objects alone set the threshold."""
    for instrument, bands, tiles in (("ground", "g,r,i", 4), ("space", "vis", 8)):
        survey, options = scratch / instrument, {"lens_fraction": 0.2, "tile_px": 2700, "seed": 9}
        lensfinder.simulate(
            survey, kind="survey", instrument=instrument, bands=bands, tiles=tiles, **options
        )
        lenses, known = planted_lenses(survey), survey / "lenses.csv"
        run = lensfinder.search(
            survey / "tiles",
            scratch / f"{instrument}-run",
            known=known,
            keep="candidates",
            workers=1,
        )
        for rate in (1e-2, 1e-3):
            rows = lensfinder.export(run, fpr=rate)
            lens = planted(rows, lenses)
            rows, lens = rows[lens >= 0], lens[lens >= 0]
            apart = 3600 * separation_deg(
                rows["ra"], rows["dec"], *lenses[lens]["ra", "dec"].values()
            )
            centred = int((apart <= CENTRED_ARCSEC).sum())
            low, high = clopper_pearson(centred, len(rows))
            print(
                f"{instrument}, rate {rate:g}: {len({*lens})} of {len(lenses)} lenses in "
                f"{len(rows)} rows; centred {centred / len(rows):.1%} ({low:.1%} to {high:.1%})"
            )


def with_star(pixels, angle):
    """A Moffat star 5 arcsec from the middle, 3 mag brighter than the light within 2 arcsec."""
    y, x = (np.indices(pixels.shape) - len(pixels) // 2) * KIDS_SCALE_ARCSEC
    flux = (pixels - np.nanmedian(pixels))[np.hypot(x, y) < 2].sum()
    star = (1 + ((x - 5 * np.cos(angle)) ** 2 + (y - 5 * np.sin(angle)) ** 2) / 0.69**2) ** -3
    return (pixels + 10**1.2 * flux * star / star.sum()).astype(np.float32)


def star(scratch):
    """The grade A candidates, at the rate 1e-2 of the KiDS field in r."""
    data = Path(os.environ["LENSFINDER_REAL_DATA"]) / "kids"
    lenses = [row for row in rows_of(data / "candidates.csv") if row["grade"] == "A"]
    places = vectors(*([float(row[key]) for row in lenses] for key in ("ra", "dec")))
    null = lensfinder.search(data / "field/field_r.fits.fz", scratch / "null", workers=1)
    for degrees in (None, 0, 135, 250):
        (folder := scratch / f"star{degrees}").mkdir()
        for row in lenses:
            pixels, header = fits.getdata(data / row["file"], header=True)
            pixels = pixels if degrees is None else with_star(pixels, np.radians(degrees))
            fits.writeto(folder / Path(row["file"]).name, pixels, header)
        run = lensfinder.search(folder, f"{folder}-run", null=null, workers=1)
        detected, listed = (
            (KDTree(positions(rows)).query(places)[0] < LISTED_ARCSEC * ARCSEC).sum()
            for rows in (lensfinder.export(run, all=True), run.candidates())
        )
        where = "no star" if degrees is None else f"star at {degrees} degrees"
        print(f"{where}: of {len(lenses)}, {detected} are detected and {listed} are candidates")


def kids(scratch):
    data = Path(os.environ["LENSFINDER_REAL_DATA"]) / "kids"
    inputs, known = [data / "field", data / "candidates"], data / "candidates.csv"
    rows = lensfinder.search(inputs, scratch / "kids", known=known, workers=1).candidates()
    apart, lens = KDTree(positions(read_table(known))).query(positions(rows))
    near = apart < SYSTEM_ARCSEC * ARCSEC
    print(
        f"KiDS: {len(rows)} candidates, with {near.sum()} rows for {len({*lens[near]})} known "
        f"lenses; {(rows['known'][near] == '').sum()} of those rows are unmarked"
    )


def main():
    cases = {case.__name__: case for case in (mocks, star, kids)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=cases)
    only = parser.parse_args().only
    for name in [only] if only else cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))


if __name__ == "__main__":
    main()
