"""Inputs for the timings. Each is made once in a folder, and found there afterwards."""

import functools
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.wcs import WCS
from pyarrow import csv

import lensfinder
from benchmarks.processes import command_line, timed

TILE_PX, PATCH_PX = 4096, 2400
# About how many objects the simulator puts on a tile.
OBJECTS_IN_A_TILE = {"space": 310, "ground": 1350}


def kept(make):
    """Have `make(folder, ...)` fill a folder named after its arguments, unless it has done so."""

    @functools.wraps(make)
    def found(scratch, *arguments):
        folder = scratch / "inputs" / "-".join(map(str, [make.__name__, *arguments]))
        if not (folder / "made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder, *arguments)
            (folder / "made").touch()
        return folder

    return found


@kept
def survey(folder, instrument, tiles, tile_px):
    """`tiles/` and `truth.csv`, with all the instrument's bands and 3% of lenses."""
    options = {"instrument": instrument, "tiles": tiles, "tile_px": tile_px, "overlap_px": 0}
    timed(command_line("simulate", out=folder, kind="survey", **options))


def survey_of(scratch, instrument, objects):
    tiles = math.ceil(objects / OBJECTS_IN_A_TILE[instrument])
    return survey(scratch, instrument, tiles, TILE_PX)


@kept
def real_field(folder, copies, bands, across=1):
    """The real KiDS field at several places on the sky, and all that is detected in it.

    Each tile holds the field `across` times along x, and as many times along y.
    """
    field = Path(os.environ["LENSFINDER_REAL_DATA"], "kids/field")
    timed(command_line("search", field / "field_r.fits.fz", out=folder / "run"))
    found = pa.concat_tables(lensfinder.Run.open(folder / "run").scored(["x", "y"]))
    (folder / "tiles").mkdir()
    for band in bands:
        (pixels, header), places = fits.getdata(field / f"field_{band}.fits.fz", header=True), []
        down, along = (np.mgrid[:across, :across].reshape(2, -1).T * pixels.shape).T[..., None]
        x, y = (along + found["x"].to_numpy()).ravel(), (down + found["y"].to_numpy()).ravel()
        pixels = np.tile(pixels, (across, across))
        for number in range(copies):
            header["CRVAL1"] += 0.5 * across
            fits.writeto(folder / f"tiles/field{number}_{band}.fits", pixels, header)
            places.append(WCS(header).pixel_to_world_values(x, y))
    ra, dec = np.hstack(places)
    truth = pa.table({"ra": ra, "dec": dec, "is_lens": np.zeros(len(ra), bool)})
    csv.write_csv(truth, folder / "truth.csv")


def catalog(mock, rows):
    """The mock's objects, and then its non-lenses again under new ids, until there are `rows`.

    The simulator draws only galaxies bright enough to be lenses, so it takes this to reach a real
    catalog's rows for each pixel. `tile`, for the peers, is the start of its files' names.
    """
    truth = csv.read_csv(mock / "truth.csv").select(["ra", "dec", "is_lens"])
    ra, dec, tile = truth["ra"].to_numpy(), truth["dec"].to_numpy(), np.full(len(truth), "", object)
    for name, file in {str(f).rpartition("_")[0]: f for f in mock.glob("tiles/*")}.items():
        header = fits.getheader(file)
        pixel = np.array(WCS(header).world_to_pixel_values(ra, dec))
        tile[
            ((pixel > 0) & (pixel < [[header["NAXIS1"] - 1], [header["NAXIS2"] - 1]])).all(axis=0)
        ] = name
    truth = truth.append_column("tile", pa.array(tile)).filter(tile != "")
    others = np.flatnonzero(pc.invert(truth["is_lens"]))
    table = truth.take(np.r_[np.arange(len(truth)), np.resize(others, rows)][:rows])
    table = table.append_column("id", pa.array(np.arange(rows)))
    return table.append_column("first", pa.array(np.arange(rows) < len(truth)))


def saved(table, path):
    pq.write_table(table, path)
    return path


def patch(scratch, band):
    """The pixels and header of one ground-based tile."""
    (file,) = survey(scratch, "ground", 1, PATCH_PX).glob(f"tiles/*_{band}.fits")
    return fits.getdata(file, header=True)


def repeated(pixels, side):
    return np.tile(pixels, [math.ceil(side / length) for length in pixels.shape])[:side, :side]


@kept
def huge_tile(folder, side, bands):
    for band in bands:
        pixels, header = patch(folder.parents[1], band)
        fits.writeto(folder / f"huge_{band}.fits", repeated(pixels, side), header)


@kept
def copies(folder, count, bands, side=PATCH_PX, form="plain"):
    """Tiles along a parallel. `form` may be "compressed", or "resampled" for unlike pixel sizes."""
    for number, band in enumerate(bands):
        pixels, header = patch(folder.parents[1], band)
        if form == "resampled":
            for key in ("CDELT1", "CDELT2"):
                header[key] *= 1.15 + 0.05 * number
        for index in range(count):
            header["CRVAL1"], header["CRVAL2"] = index % 1000 * 0.3, index // 1000
            start = index * side % (PATCH_PX - side + 1)
            part = pixels[start : start + side, start : start + side]
            hdu = (fits.CompImageHDU if form == "compressed" else fits.PrimaryHDU)(part, header)
            hdu.writeto(folder / f"t{index}_{band}.fits")
