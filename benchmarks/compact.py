"""What `--keep compact` saves and what it changes, on the real KiDS field in r.

LENSFINDER_REAL_DATA=FOLDER python -m benchmarks.compact
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import lensfinder
from lensfinder.bundles.scorer import Scorer

BEST = 100


def main():
    file = Path(os.environ["LENSFINDER_REAL_DATA"], "kids/field/field_r.fits.fz")
    model, sizes, stamps = Scorer.of("ground", exact=True), [], []
    with tempfile.TemporaryDirectory() as folder:
        for keep in ("all", "compact"):
            run = lensfinder.search(file, f"{folder}/{keep}", keep=keep)
            objects = pa.concat_tables(run.scored()).sort_by([("score", "descending")])
            files = Path(folder, keep).glob("units/*/stamps.zarr/*/*")
            sizes.append(sum(path.stat().st_size for path in files) / len(objects))
            stamps.append(run.stamps(objects[:BEST]))
    exact, compact = stamps
    errors = (compact.pixels - exact.pixels) / exact.noise[..., None, None]
    print(f"{sizes[0] / 1e3:.1f} kB a stamp, and {sizes[1] / 1e3:.1f} kB compact. The best {BEST}:")
    print(f"  pixels move by {np.nanstd(errors):.3f} sigma, {np.nanmax(abs(errors)):.3f} at most")
    for name, measure in {
        "score": lambda p: model.score([p]),
        "theta_e_arcsec": model.radii,
    }.items():
        change = abs(np.subtract(*(measure(each.pixels)[name].to_numpy() for each in stamps)))
        print(
            f"  {name} moves by {np.median(change):.4f} in the median, {change.max():.3f} at most"
        )


if __name__ == "__main__":
    main()
