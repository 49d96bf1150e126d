"""Divide a run's objects by sky region, into those to train on and those to judge by.

Whole regions are given up to training, whichever of their objects it uses. Setting aside only
those that it used, the brightest and the highest-scoring, would leave too tame a null.
"""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.errors import InputError
from lensfinder.flags import Flag
from lensfinder.selection.known import KnownLenses
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import stored_ranking
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import graded_objects
from lensfinder_core import STAMP_PX
from lensfinder_core.sky import ARCSEC, positions

MOST_OBJECTS = 30_000
HELD_OUT_SHARE = 0.3
REGIONS = 100
SMALLEST_REGION_STAMPS = 3
# Up to this share of a survey's objects can be lenses, so its best are not taken for non-lenses.
PREVALENCE = 1e-3
_COLUMNS = ["id", "ra", "dec", "x", "y", "score", "flags", "row"]


def divide(run: RunFolder, seed: int) -> pa.Table:
    """A sample of whole units, and every graded object, with these columns beside `_COLUMNS`:

    `sampled`: not there only for its grade. `grade`: 1 for a lens, 0 for a non-lens, else NaN.
    `held_out`: in a region kept from training. `null`: held out, and in the survey's null.
    `usable`: outside those regions, and fit to train on. `known`: a known lens.
    """
    objects, area_deg2 = _sample(run, seed)
    if np.isnan(objects["ra"].to_numpy()).any():
        raise InputError(
            f"{run.folder} has images without a WCS. Adapting needs sky positions, to hold out "
            "regions and to keep what it trained on out of later thresholds."
        )
    objects = _with_grades(run, objects)
    points, grade = positions(objects), objects["grade"].to_numpy()
    stamp_arcsec = STAMP_PX * run.record.model.manifest.pixel_scale_arcsec
    side_arcsec = max(3600 * math.sqrt(area_deg2 / REGIONS), SMALLEST_REGION_STAMPS * stamp_arcsec)
    flags, sampled = _flags(run, objects), objects["sampled"].to_numpy()
    held_out = _held_out(points, side_arcsec, seed) & ((flags & Flag.TRAINED_ON) == 0)
    known = (flags & Flag.KNOWN) > 0
    lens = known | (grade == 1)
    scores = objects["score"].to_numpy()
    best = scores > np.quantile(scores[sampled], 1 - PREVALENCE)
    doubtful = lens | (objects["doubtful"].to_numpy() | best) & (grade != 0)
    reach = stamp_arcsec / 2 * ARCSEC
    usable = ~_near(points, held_out, reach)
    usable &= np.isfinite(grade) | ~_near(points, doubtful, reach / 2)
    columns = {"held_out": held_out, "null": held_out & sampled & ~lens, "usable": usable}
    columns["known"] = known
    for name, column in columns.items():
        objects = objects.append_column(name, pa.array(column))
    return objects


def _sample(run: RunFolder, seed: int) -> tuple[pa.Table, float]:
    units = [(name, receipt) for tile, name, receipt in run.finished_units() if tile]
    parts, area_deg2, count = [], 0.0, 0
    for index in np.random.default_rng(seed).permutation(len(units)):
        name, receipt = units[index]
        table = run.unit(name).objects(receipt, _COLUMNS)
        table = table.filter(table["dropped"].is_null()).select(_COLUMNS)
        parts.append(table.append_column("unit", pa.repeat(name, len(table))))
        area_deg2 += receipt.area_deg2
        if (count := count + len(table)) >= MOST_OBJECTS:
            break
    if not count:
        raise InputError(f"{run.folder} has no scored objects to adapt to.")
    return pa.concat_tables(parts), area_deg2


def _with_grades(run: RunFolder, sample: pa.Table) -> pa.Table:
    graded, count = graded_objects(run), len(sample)
    grade, doubtful = np.full(count, np.nan), np.zeros(count, bool)
    if len(graded):
        outside = graded.filter(~np.isin(graded["unit"].to_numpy(), sample["unit"].unique()))
        sample = pa.concat_tables([sample, outside.select(sample.column_names).cast(sample.schema)])
        index = id_positions(sample["id"], [str(name) for name in graded["id"].to_pylist()])
        grade = graded["is_lens"].cast(pa.float64()).take(index).to_numpy()
        doubtful = index.is_valid().to_numpy() & np.isnan(grade)
    columns = {"sampled": np.arange(len(sample)) < count, "grade": grade, "doubtful": doubtful}
    for name, column in columns.items():
        sample = sample.append_column(name, pa.array(column))
    return sample


def _flags(run: RunFolder, objects: pa.Table) -> NDArray[np.int32]:
    if ranking := stored_ranking(run):
        objects = KnownLenses(ranking.known, ranking.settings.match_arcsec).mark(objects)
    return np.asarray(objects["flags"].to_numpy())


def _held_out(points: NDArray[np.float64], side_arcsec: float, seed: int) -> NDArray[np.bool_]:
    """Regions are where the sky passes through the cubes of a lattice, taken in random order."""
    cubes = np.floor(points / (side_arcsec * ARCSEC)).astype(np.int64)
    _, region, sizes = np.unique(cubes, axis=0, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    chosen = order[np.cumsum(sizes[order]) - sizes[order] / 2 < HELD_OUT_SHARE * len(points)]
    return np.isin(region.ravel(), chosen)


def _near(
    points: NDArray[np.float64], chosen: NDArray[np.bool_], reach: float
) -> NDArray[np.bool_]:
    return np.asarray(KDTree(points[chosen]).query(points)[0] <= reach)
