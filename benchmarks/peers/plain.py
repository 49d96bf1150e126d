"""The plain pipeline, on one core: `Cutout2D`, then five `baseline` networks in eager float32.

python -m benchmarks.peers.plain CATALOG BANDS BATCH OUT.npz [MODEL]

It stores no stamp. Without a model the weights are random, which takes the same time. A BATCH of 0
tries several, and saves the best.
"""

import sys
import time

import numpy as np
import pyarrow.parquet as pq
import torch
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.wcs import WCS

from lensfinder_core import STAMP_PX, nets
from lensfinder_core.preprocessing.square import full_field

BATCHES = (2, 4, 8, 16, 32, 64)


def committee(bands, model):
    if model is None:
        members = [nets.build("baseline", channels=len(bands)).eval() for _ in range(5)]
        return members, full_field
    from lensfinder.bundles.bundle import load_bundle

    bundle = load_bundle(model)
    return bundle.networks(), bundle.scheme()


@torch.inference_mode()
def score(stamps, members, prepare):
    images = prepare(torch.from_numpy(np.array(stamps, np.float32)))
    return torch.stack([member.once(images) for member in members]).mean(0).numpy()


def stamps_of(rows, bands):
    """`rows` are in the order of their tiles."""
    tiles, ra, dec = (rows[name].to_numpy() for name in ("tile", "ra", "dec"))
    for tile in dict.fromkeys(tiles):
        files = [f"{tile}_{band}.fits" for band in bands]
        images, wcs = [fits.getdata(file) for file in files], WCS(fits.getheader(files[0]))
        for at in zip(
            *wcs.world_to_pixel_values(ra[tiles == tile], dec[tiles == tile]), strict=True
        ):
            yield [Cutout2D(image, at, STAMP_PX, mode="partial").data for image in images]


def best_batch(stamps, *scorer):
    seconds = dict.fromkeys(BATCHES, np.inf)
    for size in BATCHES * 2:
        start = time.process_time()
        for first in range(0, len(stamps), size):
            score(stamps[first : first + size], *scorer)
        seconds[size] = min(seconds[size], time.process_time() - start)
    return min(seconds, key=seconds.get)


def main(catalog, bands, batch, out, model=None):
    torch.set_num_threads(1)
    rows, bands, batch = pq.read_table(catalog), bands.split(","), int(batch)
    scorer, stamps = committee(bands, model), stamps_of(rows, bands)
    if not batch:
        np.savez(out, batch=best_batch([next(stamps)] * max(BATCHES), *scorer))
        return
    start, scores = time.perf_counter(), []
    while some := [stamp for _, stamp in zip(range(batch), stamps, strict=False)]:
        scores.append(score(some, *scorer))
    seconds = time.perf_counter() - start
    np.savez(out, id=rows["id"], score=np.concatenate(scores), seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
