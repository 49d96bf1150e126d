"""Time and memory to share out a long catalog among many tiles.

python -m benchmarks.catalog_matching [--rows 10000000] [--tiles 1000] [--format parquet|csv]
"""

import argparse
import math
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from lensfinder.surveys.catalogs.matching import match_catalog
from lensfinder.surveys.images.headers import read_tiles
from lensfinder.surveys.survey import load_survey
from tests.fits_files import empty_image, wcs_cards

SPACING_DEG, SIDE_PX, SCALE_ARCSEC = 0.5, 9500, 0.2


def write_inputs(folder, rows, tiles, form):
    side = math.ceil(math.sqrt(tiles))
    for index in range(tiles):
        centre = (index % side * SPACING_DEG - 5) % 360, index // side * SPACING_DEG - 20
        cards = wcs_cards((SIDE_PX, SIDE_PX), scale=SCALE_ARCSEC, centre=centre)
        empty_image(folder / f"tile{index}_r.fits", (SIDE_PX, SIDE_PX), cards)
    rng = np.random.default_rng(0)
    schema = pa.schema({"id": pa.int64(), "ra": pa.float64(), "dec": pa.float64()})
    writer = pq.ParquetWriter if form == "parquet" else csv.CSVWriter
    with writer(folder / f"catalog.{form}", schema) as sink:
        for start in range(0, rows, 500_000):
            ids = np.arange(start, min(start + 500_000, rows)) * 7919 % (2**31 - 1) + 2**60
            ra, dec = rng.uniform(0, side * SPACING_DEG, (2, len(ids))) - [[5.25], [20.25]]
            sink.write_table(pa.table([ids, ra % 360, dec], schema=schema))


def match(folder, form):
    start = time.perf_counter()
    survey = load_survey(folder, catalog=folder / f"catalog.{form}")
    tiles = [tile for group in survey.groups for tile in read_tiles(group, survey.options)[0]]
    described = time.perf_counter()
    counts = Counter()
    for name, rows in match_catalog(survey, tiles):
        counts["in tiles, with copies in overlaps" if name else "dropped"] += len(rows)
    print(f"headers of {len(tiles):,} tiles: {described - start:.1f} s")
    print(f"matching: {time.perf_counter() - described:.1f} s; rows: {dict(counts)}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--tiles", type=int, default=1000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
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
