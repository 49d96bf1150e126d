"""Time and memory from the start of a search with `--where` and a mask to its first task.

python -m benchmarks.catalog_matching [--rows 10000000] [--tiles 1000] [--format parquet|csv|hats]
"""

import argparse
import math
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import hpgeom
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from lensfinder.searching.catalog_partition import CatalogPartition
from lensfinder.searching.settings import SearchSettings
from lensfinder.searching.setup import set_up
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from tests.fits_files import empty_image, wcs_cards

SPACING_DEG, SIDE_PX, SCALE_ARCSEC = 0.5, 9500, 0.2
WHERE, STARS, HATS_ORDER = "Z_B > 0.9 and MASK == 0", 100_000, 5


def write_inputs(folder, rows, tiles, form):
    side, rng = math.ceil(math.sqrt(tiles)), np.random.default_rng(0)
    (folder / "tiles").mkdir()
    for index in range(tiles):
        centre = (index % side * SPACING_DEG - 5) % 360, index // side * SPACING_DEG - 20
        cards = wcs_cards((SIDE_PX, SIDE_PX), scale=SCALE_ARCSEC, centre=centre)
        empty_image(folder / f"tiles/tile{index}_r.fits", (SIDE_PX, SIDE_PX), cards)

    def places(count):
        ra, dec = rng.uniform(0, side * SPACING_DEG, (2, count)) - [[5.25], [20.25]]
        return ra % 360, dec

    stars = (f'circle({ra:.6f},{dec:.6f},20")' for ra, dec in zip(*places(STARS), strict=True))
    (folder / "stars.reg").write_text("\n".join(["icrs", *stars]))
    writers = {}
    for start in range(0, rows, 2_000_000):
        ids = np.arange(start, min(start + 2_000_000, rows)) * 7919 % (2**31 - 1) + 2**60
        ra, dec = places(len(ids))
        cuts = {"Z_B": rng.random(len(ids), "f4"), "MASK": rng.integers(0, 2, len(ids), "i2")}
        table = pa.table({"id": ids, "ra": ra, "dec": dec} | cuts)
        cells = hpgeom.angle_to_pixel(2**HATS_ORDER, ra, dec) * (form == "hats")
        for cell in np.unique(cells):
            if cell not in writers:
                part = (
                    f"/dataset/Norder={HATS_ORDER}/Dir={cell // 10**4 * 10**4}/Npix={cell}.parquet"
                )
                path = folder / f"catalog.{form}{part * (form == 'hats')}"
                path.parent.mkdir(parents=True, exist_ok=True)
                kind = csv.CSVWriter if form == "csv" else pq.ParquetWriter
                writers[cell] = kind(path, table.schema)
            writers[cell].write_table(table.filter(cells == cell))
    for writer in writers.values():
        writer.close()
    if form == "hats":
        properties = f"dataproduct_type=object\nhats_nrows={rows}\n"
        (folder / "catalog.hats/hats.properties").write_text(properties)


def match(folder, form):
    start = time.process_time()
    settings = SearchSettings(
        inputs=folder / "tiles",
        out=folder / "run",
        catalog=folder / f"catalog.{form}",
        reading={"where": WHERE, "mask": folder / "stars.reg", "keep_columns": "Z_B"},
        keep="candidates",
        device="cpu",
    )
    prepared = set_up(settings, RankSettings(fpr=1e-4))
    plans = prepared.planner.read_headers(prepared.survey.groups)
    described = time.process_time()
    partition = CatalogPartition(RunFolder(prepared.job.run, prepared.record).save(), prepared)
    next(partition.divide(plans))
    print(f"the mask and the headers of {len(plans):,} tiles: {described - start:.1f} s of CPU")
    print(f"the catalog: {time.process_time() - described:.1f} s of CPU")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    print(f"dropped: {partition.run.status()['dropped']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--tiles", type=int, default=1000)
    parser.add_argument("--format", choices=["parquet", "csv", "hats"], default="parquet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # The files are made in another process, so that the peak memory is the matching's own.
        arguments = Path(name), options.rows, options.tiles, options.format
        writer = multiprocessing.get_context("spawn").Process(target=write_inputs, args=arguments)
        writer.start()
        writer.join()
        match(Path(name), options.format)


if __name__ == "__main__":
    main()
